import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { after, before, test } from "node:test";

import { chromium } from "playwright-core";

import { Product } from "./product.js";
import { CLIENT, reserve } from "./provider.js";

const address = (name) => `${name}@canary.example`;
const receiver = new Product();
let provider, browser, url;
let log = "";

async function freePort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address();
  await once(server.close(), "close");
  return port;
}

before(async () => {
  provider = await reserve();
  url = `http://127.0.0.1:${await freePort()}`;
  Object.assign(receiver.env, {
    TOKENLEDGER_HTTP: new URL(url).host,
    TOKENLEDGER_LOG: "debug",
    TOKENLEDGER_OIDC_ISSUER: provider.issuer,
    TOKENLEDGER_OIDC_CLIENT_ID: CLIENT.client_id,
    TOKENLEDGER_OIDC_CLIENT_SECRET: CLIENT.client_secret,
    TOKENLEDGER_OIDC_PUBLIC_URL: url,
  });
  log = await receiver.start(["serve"], "SQL on");
  receiver.child.stderr.on("data", (text) => (log += text));
  receiver.run("workspace", "create", "company", "--kind", "team");
  const roles = { owner: "owner", lead: "team", developer: "self", other: "self", leaver: "self", unverified: "owner" };
  Object.assign(roles, { silent: "owner", entra: "owner", squatter: "owner" });
  for (const [name, role] of Object.entries(roles)) {
    receiver.run("viewer", "add", address(name), "--role", role);
  }
  const executablePath = execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim();
  const quiet = ["gpu", "quic", "background-networking", "component-update", "sync"];
  // The provider's own pages name a web font.
  const loopbackOnly = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1";
  browser = await chromium.launch({ executablePath, args: [loopbackOnly, ...quiet.map((it) => `--disable-${it}`)] });
});

after(async () => {
  await browser?.close();
  await receiver.stop();
  provider.close();
});

const heading = (page) => page.locator("h1").textContent();

/** A new browser that has asked for `path` and chosen to sign in. */
async function arrive(path = "approve") {
  const page = await (await browser.newContext()).newPage();
  assert.equal((await page.goto(`${url}/dashboards/${path}`)).status(), 401);
  await page.getByRole("link", { name: "Sign in" }).click();
  await page.waitForLoadState();
  return page;
}

/** Fills in the provider's forms, and gives the receiver's answer to the callback. */
async function identify(page, name) {
  await page.fill("[name=login]", address(name));
  await page.fill("[name=password]", "any");
  await page.getByRole("button", { name: "Sign-in" }).click();
  const callback = page.waitForResponse((response) => response.url().startsWith(`${url}/dashboards/oidc/callback`));
  await page.getByRole("button", { name: "Continue" }).click();
  return callback;
}

async function signIn(name, path = "approve") {
  const page = await arrive(path);
  assert.equal((await identify(page, name)).status(), 200);
  await page.waitForURL(`${url}/dashboards/${path}`);
  return page;
}

const status = async (page) => (await page.request.get(`${url}/dashboards/api/ledger`)).status();

async function enter(page, code) {
  await page.getByRole("textbox").fill(code);
  await Promise.all([page.waitForEvent("load"), page.getByRole("button", { name: "Continue" }).click()]);
}

/** `name` signs in, approves a machine of theirs, and it sends one request. */
async function addMachine(name) {
  const [page, machine] = [await signIn(name), new Product()];
  try {
    const said = await machine.start(["login", url, "--machine", `${name}-laptop`], "Waiting");
    const [ended, code] = [once(machine.child, "exit"), said.match(/approve (\S+-\S+)/)[1]];
    await enter(page, "WRONG-WRONG");
    assert.match(await heading(page), /no machine is waiting/);
    const form = { code, is_confirmed: "true" };
    const elsewhere = await page.request.post(page.url(), { form, headers: { origin: provider.issuer } });
    assert.equal(elsewhere.status(), 403);
    await enter(page, code);
    assert.match(await page.locator("dl").innerText(), new RegExp(`${name}-laptop[^]*company`));
    await page.getByRole("button", { name: "Approve" }).click();
    await page.getByRole("heading", { name: `Approved ${name}-laptop` }).waitFor();
    assert.deepEqual(await ended, [0, null]);
  } finally {
    await machine.stop();
  }
  const folder = join(machine.env.CLAUDE_CONFIG_DIR, "projects/shop");
  const message = { model: "claude-opus-5", usage: { input_tokens: 1, output_tokens: 1 } };
  const line = { type: "assistant", requestId: name, sessionId: name, timestamp: new Date(), cwd: "/shop", message };
  mkdirSync(folder, { recursive: true });
  writeFileSync(join(folder, `${name}.jsonl`), `${JSON.stringify(line)}\n`);
  machine.run("export");
}

test("while the provider is down, usage is taken and the page says what is wrong", async () => {
  const page = await arrive();
  assert.match(await heading(page), /provider cannot be reached/);
  const upload = await page.request.post(`${url}/v1/logs`, { data: {} });
  assert.equal(upload.status(), 200);
  provider.open(`${url}/dashboards/oidc/callback`);
  await page.getByRole("link", { name: "Sign in" }).click();
  assert.equal((await identify(page, "owner")).status(), 200);
});

test("people approve their own machines, which are then theirs", async () => {
  for (const name of ["lead", "developer", "other"]) {
    await addMachine(name);
  }
  assert.equal(receiver.run("query", "SELECT uniqExact(owner), uniqExact(machine) FROM usage"), "3\t3");
});

test("each role signs in, and comes to the page that it asked for", async () => {
  for (const name of ["owner", "lead", "developer"]) {
    const page = await signIn(name, "overview?from=now-7d&to=now");
    await page.getByRole("navigation", { name: "Dashboards" }).waitFor();
    assert.equal(await status(page), 200);
    await page.getByRole("button", { name: "Sign out" }).click();
    await page.getByRole("link", { name: "Sign in" }).waitFor();
    assert.equal(await status(page), 401);
  }
});

test("a sign-in leads to no other site", async () => {
  const page = await (await browser.newContext()).newPage();
  await page.goto(`${url}/dashboards/oidc/start?to=${encodeURIComponent(`${provider.issuer}/`)}`);
  await identify(page, "owner");
  await page.waitForURL(`${url}/dashboards/overview*`);
  assert.equal(await status(page), 200);
});

for (const [name, refusal] of [
  ["stranger", /may not look at the ledger/],
  ["unverified", /has not verified/],
  ["silent", /does not say that it has verified/],
  ["squatter", /has not verified/],
]) {
  test(`${name}@ is refused, and can try another account`, async () => {
    const page = await arrive();
    assert.equal((await identify(page, name)).status(), 403);
    const another = page.getByRole("link", { name: "Sign in with another account" });
    await another.waitFor();
    assert.match(await heading(page), refusal);
    assert.equal(await status(page), 401);
    await another.click();
    assert.equal((await identify(page, "developer")).status(), 200);
  });
}

test("Entra ID's own claim vouches for an address", async () => {
  assert.equal(await status(await signIn("entra")), 200);
});

test("cancelling at the provider signs nobody in", async () => {
  const page = await arrive();
  await page.getByRole("link", { name: "Cancel" }).click();
  await page.getByRole("heading", { name: /did not sign you in \(access_denied\)/ }).waitFor();
  assert.equal(await status(page), 401);
});

test("a live session ends when its person leaves the list", async () => {
  const page = await signIn("leaver");
  assert.equal(await status(page), 200);
  receiver.run("viewer", "remove", address("leaver"));
  assert.equal(await status(page), 401);
});

test("a callback works once, and only in the browser that began it", async () => {
  const [page, other] = [await arrive(), await arrive()];
  const [[attempt], [othersAttempt]] = await Promise.all([page, other].map((it) => it.context().cookies(url)));
  assert.deepEqual([attempt.sameSite, attempt.httpOnly], ["Lax", true]);
  const callback = (await identify(page, "developer")).url();
  await page.waitForURL(`${url}/dashboards/approve`);
  const kept = await page.context().cookies(`${url}/dashboards/`);
  assert.deepEqual(Array.from(kept, (cookie) => cookie.sameSite), ["Strict"]);
  assert.equal((await other.goto(callback)).status(), 401);
  assert.match(await heading(other), /has been used/);
  for (const { value } of [attempt, othersAttempt]) {
    await other.context().addCookies([{ ...attempt, value }]);
    assert.equal((await other.goto(callback)).status(), 502);
    assert.equal(await status(other), 401);
  }
});

test("a session ends within hours, and is renewed for those whom the provider still knows", async () => {
  const [page, disabled] = [await signIn("owner", "overview?from=now-7d&to=now"), await signIn("lead")];
  await page.getByRole("navigation", { name: "Dashboards" }).waitFor();
  await disabled.context().clearCookies({ domain: new URL(provider.issuer).hostname });
  await receiver.stop();
  const file = join(receiver.env.TOKENLEDGER_HOME, "data/access.json");
  const access = JSON.parse(readFileSync(file, "utf8"));
  for (const session of Object.values(access.state.sign_ins)) {
    session.expires = new Date(Date.parse(session.expires) - 8 * 3600_000).toISOString();
  }
  writeFileSync(file, JSON.stringify(access));
  log += await receiver.start(["serve"], "SQL on");
  assert.equal(await status(disabled), 401);

  // The open page asks for its figures, as it does by itself.
  const renewed = page.waitForResponse((it) => it.url().includes("/overview?from=now-7d") && it.status() === 200);
  await page.evaluate(`void import(document.querySelector("script").src.replace("main.js", "api.js"))
    .then((api) => api.ledger()).catch(() => {})`);
  await renewed;
  assert.equal(await status(page), 200);

  await disabled.goto(`${url}/dashboards/overview`, { waitUntil: "commit" });
  await disabled.locator("[name=login]").waitFor();
  assert.equal(await status(disabled), 401);
});

test("a setting admits an address that nothing vouches for, but not one that is denied", async () => {
  await receiver.stop();
  receiver.env.TOKENLEDGER_OIDC_TRUST_EMAIL = "true";
  log += await receiver.start(["serve"], "SQL on");
  assert.equal(await status(await signIn("silent")), 200);
  assert.equal((await identify(await arrive(), "unverified")).status(), 403);
});

test("no address is in a file, a table or the log", async () => {
  const tables = "SELECT name FROM system.tables WHERE database = 'ledger' AND engine LIKE '%MergeTree'";
  for (const table of receiver.run("query", tables).split("\n")) {
    assert.doesNotMatch(receiver.run("query", `SELECT * FROM ${table}`), /canary/i, table);
  }
  await receiver.stop();
  const files = readdirSync(receiver.folder, { recursive: true, withFileTypes: true }).filter((it) => it.isFile());
  assert.ok(files.length > 0 && log.includes("a viewer approved their machine"));
  for (const file of files) {
    assert.doesNotMatch(readFileSync(join(file.parentPath, file.name), "latin1"), /canary/i, file.name);
  }
  assert.doesNotMatch(log, /canary|a secret/i);
});
