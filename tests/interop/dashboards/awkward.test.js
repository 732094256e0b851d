// A ledger that is empty, then gets awkward names from sixty machines, and then goes away.

import assert from "node:assert/strict";
import { mkdirSync, writeFileSync } from "node:fs";
import { after, before, test } from "node:test";

import { attributes, Product } from "./product.js";
import { usd, Viewer } from "./viewer.js";

const NAMES = [
  '<img src=x onerror="alert(1)">',
  'it\'s "so"',
  "ends\\",
  "\\N",
  "项目 проект 🙂",
  "50%25 + a,b&c=d#e",
  "$__toTime ${model} $&",
  "x') OR 1 --",
  "=1+1",
  "__proto__",
  "W".repeat(120),
];
const product = new Product();
let viewer;

before(async () => {
  await product.start(["serve"], "Receiving OTLP");
  viewer = await Viewer.signIn(product.run("dashboard", "--print-url"));
});

after(async () => {
  await viewer?.browser.close();
  await product.stop();
});

/** One request of `dollars`, with `name` for every name that telemetry can give. */
function request(id, name, dollars, { session = id, ago = 3_600_000 } = {}) {
  const event = {
    "event.name": "api_request",
    request_id: id,
    "session.id": session,
    model: "claude-opus-5",
    input_tokens: 200_000 * dollars,
  };
  const record = {
    timeUnixNano: `${Date.now() - ago}000000`,
    body: { stringValue: "claude_code.api_request" },
    attributes: attributes({ ...event, "skill.name": name, "mcp_server.name": name }),
  };
  const resource = { attributes: attributes({ "tokenledger.machine": name, "tokenledger.agent": name }) };
  return { resource, scopeLogs: [{ logRecords: [record] }] };
}

async function send(resourceLogs) {
  const headers = { "content-type": "application/json" };
  const reply = await fetch(`${viewer.origin}/v1/logs`, {
    method: "POST",
    headers,
    body: JSON.stringify({ resourceLogs }),
  });
  assert.deepEqual(await reply.json(), {});
}

test("an empty ledger says what to do next, on every dashboard", async () => {
  for (const name of await viewer.tabs()) {
    await viewer.click(viewer.page.locator(`nav a[data-key="${name}"]`));
    assert.match(await viewer.page.locator(".notice").textContent(), /no usage yet.*tokenledger setup/);
    assert.doesNotMatch(await viewer.page.locator("main").textContent(), /NaN|undefined|null|1970/, name);
  }
  await viewer.open("overview");
  await viewer.lookAllRound("empty");
});

test("new usage appears by itself", async () => {
  await viewer.page.getByLabel("Refresh", { exact: true }).selectOption("10s");
  await viewer.settled();
  await send(NAMES.map((name, nth) => request(`r${nth}`, name, nth + 1)));
  await viewer.panel("In this range").getByText("$66.00").waitFor();
  assert.equal(await viewer.page.locator(".notice").count(), 0);
});

test("names stay text, and each filters to exactly its own usage", async () => {
  const [markup] = NAMES;
  const line = { sessionId: "s", timestamp: new Date(Date.now() - 60_000), cwd: `/work/${markup}`, gitBranch: markup };
  const message = { model: markup, usage: { input_tokens: 1, output_tokens: 1 } };
  const lines = [
    { ...line, type: "assistant", requestId: "t", message },
    { ...line, type: "custom-title", customTitle: markup },
  ];
  mkdirSync(`${product.env.CLAUDE_CONFIG_DIR}/projects/p`, { recursive: true });
  writeFileSync(
    `${product.env.CLAUDE_CONFIG_DIR}/projects/p/s.jsonl`,
    lines.map((it) => `${JSON.stringify(it)}\n`).join(""),
  );
  product.run("export", "--titles", "--machine", "laptop");

  await viewer.open("sessions");
  const { Session, Project, Branch } = (await viewer.rows("Sessions")).at(-1);
  assert.deepEqual([Session, Project, Branch], [markup, markup, markup]);
  for (const name of await viewer.tabs()) {
    await viewer.click(viewer.page.locator(`nav a[data-key="${name}"]`));
    assert.equal(await viewer.page.locator("main img").count(), 0);
  }
  await viewer.lookAllRound("awkward");

  const byName = Object.fromEntries(product.report("machines").rows.map((row) => [row.machine, row.value_usd]));
  for (const [nth, name] of NAMES.entries()) {
    assert.equal(byName[name], nth + 1, name);
    await viewer.click(viewer.panel("Machines").getByRole("link", { name, exact: true }));
    assert.equal(await viewer.page.locator('[data-variable="machine"] .chosen').textContent(), name);
    assert.deepEqual(
      (await viewer.rows("Sessions")).map((row) => [row.Machine, row.Value]),
      [[name, usd(nth + 1)]],
    );
    await viewer.back();
  }
  const csv = await viewer.csv("Machines");
  assert.ok(csv.includes("\r\n'=1+1,") && csv.includes('\r\n"it\'s ""so""",'), csv);

  await viewer.open("overview");
  await viewer.choose("machine", "ends\\");
  await viewer.choose("machine", NAMES[5]);
  await viewer.reload();
  assert.equal((await viewer.tiles("In this range")).Value, "$9.00");
});

test("sixty machines fit one page", async () => {
  await send(Array.from({ length: 59 - NAMES.length }, (_, nth) => request(`m${nth}`, `machine-${nth}`, 1)));
  await viewer.open("machines");
  assert.equal((await viewer.rows("Machines")).length, 60);
  assert.equal(await viewer.panel("Machines").locator(".state").count(), 60);
});

test("a session opens whole, and keeps up while it goes on", async () => {
  const call = (id, ago) => request(id, "laptop", 100, { session: "long", ago });
  await send([call("old", 40 * 864e5), call("recent", 600_000)]);
  await viewer.open("session?var-session=long");
  assert.equal((await viewer.tiles("This session"))["In the range"], "Only a part");
  await viewer.open("overview");
  await viewer.click(viewer.panel("Top sessions").getByRole("link", { name: "long" }));
  await send([call("new", 1000)]);
  await viewer.click(viewer.page.getByRole("button", { name: "Refresh now" }));
  const { Value, "In the range": share } = await viewer.tiles("This session");
  assert.deepEqual([Value, share], ["$300.00", "All of it"]);
});

test("a panel that fails says why, and the others still draw", async () => {
  await viewer.page.route("**/panels/4", (route) =>
    route.continue({ postData: { ...route.request().postDataJSON(), timezone: "Nowhere/Else" } }),
  );
  await viewer.open("overview", { mayFail: true });
  assert.match(await viewer.panel("Value by model").textContent(), /could not be loaded.*Nowhere\/Else/);
  assert.equal(await viewer.page.locator(".failure").count(), 1);
  await viewer.isAccessible();

  await product.stop();
  await viewer.page.getByRole("button", { name: "Refresh now" }).click();
  await viewer.settled({ mayFail: true });
  assert.match(await viewer.page.locator(".warning").textContent(), /The receiver does not answer/);
});
