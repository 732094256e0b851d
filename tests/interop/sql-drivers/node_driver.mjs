// @clickhouse/client, with and without compression.

import assert from "node:assert/strict";
import { test } from "node:test";

import { ClickHouseLogLevel, createClient } from "@clickhouse/client";

const { SQL_ADDRESS, SQL_PASSWORD, REQUESTS } = process.env;

for (const compressed of [false, true]) {
  test(`compressed: ${compressed}`, async () => {
    const client = createClient({
      url: `http://${SQL_ADDRESS}`,
      username: "reader",
      password: SQL_PASSWORD,
      compression: { request: compressed, response: compressed },
      log: { level: ClickHouseLogLevel.OFF },
    });
    assert.ok((await client.ping()).success);
    const name = "it's \\ 项目\t";
    const answer = await client.query({
      query: "SELECT sum(requests) AS requests, {name:String} AS name FROM usage",
      query_params: { name },
      format: "JSONEachRow",
    });
    assert.deepEqual(await answer.json(), [{ requests: Number(REQUESTS), name }]);
    await assert.rejects(client.command({ query: "DROP VIEW usage" }), { code: "164", type: "READONLY" });
    await client.close();
  });
}
