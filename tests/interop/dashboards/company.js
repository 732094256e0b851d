// A made-up company: seats and keys, people who have stopped or never begun, meters and merges.

import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";

import { attributes } from "./product.js";

/** Its days are never the browser's. */
const ZONE = "America/Los_Angeles";
const TEAMS = ["Payments", "Platform", "Mobile", '=R&D, "Labs"'];
const REPOSITORIES = ["storefront", "billing-api", "infra"];
const [HOUR, DAY] = [36e5, 864e5];
export const PEOPLE = 30;

const address = (nth) => `person-${nth}@example.com`;
const seatOf = (nth) => ["premium", "standard", "none"][nth % 3];

function event(name, time, values) {
  return {
    timeUnixNano: `${time}000000`,
    body: { stringValue: name },
    attributes: attributes({ "event.name": name.replace("claude_code.", ""), ...values }),
  };
}

/** The telemetry and the exporter's records of one person: a call every 17 hours. */
function workOf(nth, now) {
  const [telemetry, records, account] = [[], [], seatOf(nth) === "none" ? undefined : `account-${nth}`];
  const idleDays = nth % 7 === 0 ? 10 : 0;
  for (let call = 0; call < 90; call++) {
    const [time, id] = [now - idleDays * DAY - HOUR - call * 17 * HOUR, `${nth}-${call}`];
    const request = { request_id: id, "session.id": id, model: "claude-opus-5", input_tokens: 20_011 * nth + call };
    telemetry.push(
      event("claude_code.api_request", time, { ...request, "user.email": address(nth), "user.account_uuid": account }),
    );
    const place = { project: REPOSITORIES[(nth + (call % 2)) % 3], branch: `work-${nth}-${Math.floor(call / 10)}` };
    records.push(event("tokenledger.request", time, { ...request, ...place }));
    if (call === 0 && account && idleDays === 0) {
      const reading = { "meter.window": "five_hour", "meter.used_percentage": 3.5 * nth, "meter.resets_at_ms": now + HOUR };
      records.push(event("tokenledger.meter_reading", now - 60_000, { "session.id": id, ...reading }));
    }
  }
  const from = (service, logRecords) => ({
    resource: { attributes: attributes({ "service.name": service, "host.name": `laptop-${nth}` }) },
    scopeLogs: [{ logRecords }],
  });
  return [from("claude-code", telemetry), from("tokenledger", records)];
}

export async function seed(product, origin) {
  const now = Date.now();
  const numbers = Array.from({ length: PEOPLE }, (_, nth) => nth + 1);
  const save = (name, text) => {
    writeFileSync(join(product.folder, name), text);
    return join(product.folder, name);
  };
  product.run("workspace", "create", "acme", "--kind", "team", "--timezone", ZONE);
  const rows = numbers.map(
    (nth) => `${address(nth)},Person ${nth},"${TEAMS[nth % 4].replaceAll('"', '""')}",${seatOf(nth)}`,
  );
  product.run("roster", "import", save("roster.csv", ["email,name,team,seat", ...rows].join("\n")));
  product.run("roster", "seat", "premium", "--price", "125");
  product.run("roster", "seat", "standard", "--price", "25");

  const code = product.run("machine", "invite", "--workspace", "acme", "--person", address(PEOPLE));
  const headers = { "content-type": "application/json" };
  const post = (path, body, more) =>
    fetch(origin + path, { method: "POST", headers: { ...headers, ...more }, body: JSON.stringify(body) });
  assert.ok((await post("/access/v1/login", { code, name: "spare", os: "linux" })).ok);

  const authorization = `Bearer ${product.run("token", "create", "collector", "--relay", "--workspace", "acme")}`;
  // The last three have never reported.
  const resourceLogs = numbers.slice(0, -3).flatMap((nth) => workOf(nth, now));
  assert.deepEqual(await (await post("/v1/logs", { resourceLogs }, { authorization })).json(), {});

  const merges = numbers.map((number) => ({
    number,
    headRefName: `work-${number}-1`,
    mergedAt: new Date(now - 3 * DAY),
    url: `https://example.com/acme/${REPOSITORIES[number % 3]}/pull/${number}`,
  }));
  product.run("merges", "import", "--workspace", "acme", save("merges.json", JSON.stringify(merges)));
}
