// The dashboards on the demo's month.

import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { after, before, test } from "node:test";

import { Product, ZONE } from "./product.js";
import { count, usd, Viewer } from "./viewer.js";

const product = new Product();
let viewer;
let page;

before(async () => {
  const said = await product.start(["up", "--demo"], "Ctrl-C");
  product.env.TOKENLEDGER_HOME = /TOKENLEDGER_HOME=(\S+)/.exec(said)[1];
  viewer = await Viewer.signIn(/Dashboards: (\S+)/.exec(said)[1]);
  page = viewer.page;
});

after(async () => {
  await viewer?.browser.close();
  await product.stop();
});

const day = (time) => new Date(Number(time)).toLocaleDateString("en-CA", { timeZone: ZONE });
const value = async () => (await viewer.tiles("In this range")).Value;
const reported = (...args) => usd(product.report("daily", ...args).totals.value_usd);

test("every dashboard draws, wide and narrow, light and dark", async () => {
  const names = await viewer.tabs();
  assert.equal(names.length, 11);
  for (const name of names) {
    await viewer.click(page.locator(`nav a[data-key="${name}"]`));
    assert.deepEqual(await page.locator(".panel:visible .message").allTextContents(), [], name);
    const plots = await page.locator(".panel:visible .plot").all();
    assert.ok(plots.length > 0, name);
    for (const plot of plots) {
      const shapes = await plot.locator(".bars, .line").evaluateAll((all) => all.map((shape) => shape.getBBox().width));
      assert.ok(
        shapes.some((width) => width > 0),
        `${name} has an empty chart`,
      );
    }
    await viewer.lookAllRound(name);
  }
  assert.ok(viewer.sent.some((body) => body.includes('"from"')) && !viewer.sent.some((body) => /select/i.test(body)));
});

test("the figures are those of the reports", async () => {
  const month = (name, ...args) => product.report(name, "--since", "30d", ...args);
  const [summary, cycle] = [month("summary"), product.report("plan").rows.find((row) => row.is_current)];
  await viewer.open("overview");
  const { Value, Requests, Sessions, "Unpriced calls": unpriced } = await viewer.tiles("In this range");
  const { value_usd, requests, sessions, unpriced_calls } = summary.totals;
  assert.deepEqual(
    [Value, Requests, Sessions, unpriced],
    [usd(value_usd), ...[requests, sessions, unpriced_calls].map(count)],
  );
  assert.deepEqual(
    Object.values(await viewer.tiles("Limits")),
    product.report("limits").rows.map((limit) => `${Math.floor(limit.used_percent)}%`),
  );
  assert.equal((await viewer.tiles("What you pay for"))["Plan value this cycle"], usd(cycle.value_usd));
  const findings = (await viewer.rows("Insights")).map((row) => row.Finding);
  assert.deepEqual(
    findings,
    product
      .report("insights")
      .rows.map((row) => row.evidence)
      .slice(0, 10),
  );

  const byDay = {};
  for (const [time, , amount] of (await viewer.csv("Value by model"))
    .trim()
    .split("\r\n")
    .slice(1)
    .map((line) => line.split(","))) {
    byDay[time.slice(0, 10)] = (byDay[time.slice(0, 10)] ?? 0) + Number(amount);
  }
  assert.deepEqual(
    Object.entries(byDay).map(([date, amount]) => [date, usd(amount)]),
    month("daily")
      .rows.filter((row) => row.value_usd !== null)
      .map((row) => [row.day, usd(row.value_usd)]),
  );

  await viewer.open("overview?from=now-6d/d&to=now/d");
  const week = product.report("summary").rows.find((row) => row.days === 7);
  const { Change } = await viewer.tiles("In this range");
  assert.equal(parseInt(Change), Math.round((100 * week.value_usd) / week.previous_value_usd) - 100);

  await viewer.open("plan");
  assert.equal((await viewer.tiles("Billing cycle")).Value, usd(cycle.value_usd));
  for (const [name, title, heading, field] of [
    ["projects", "Projects", "Project", "project"],
    ["models", "Models", "Model", "model"],
    ["machines", "Machines", "Machine", "machine"],
    ["agents", "Breakdown", "Name", "name"],
    ["sessions", "Sessions", "Session", "title"],
  ]) {
    await viewer.open(name);
    const shown = (await viewer.rows(title)).map((row) => [row[heading], row.Value]);
    const rows = month(name).rows.filter((row) => name !== "agents" || row.name !== "");
    const label = (row) => row[field] || row.session_id?.slice(0, 8) || "(none)";
    const expected = rows.map((row) => [label(row), row.value_usd === null ? "no price" : usd(row.value_usd)]);
    assert.deepEqual(shown, expected.slice(0, 12), name);
  }
});

test("filters, presets and zoom are in the address, and survive back and reload", async () => {
  await viewer.open("overview");
  const whole = await value();
  await viewer.choose("project", "storefront");
  await viewer.choose("project", "infra");
  const two = reported("--since", "30d", "--project", "storefront", "--project", "infra");
  assert.deepEqual([await value(), viewer.parameters().getAll("var-project")], [two, ["storefront", "infra"]]);
  await viewer.reload();
  assert.equal(await value(), two);
  await viewer.back();
  await viewer.back();
  assert.equal(await value(), whole);

  const box = await viewer.panel("Value by model").locator(".plot").boundingBox();
  await page.mouse.move(box.x + 0.4 * box.width, box.y + 80);
  await page.mouse.down();
  await page.mouse.move(box.x + 0.7 * box.width, box.y + 90, { steps: 3 });
  await page.mouse.up();
  await viewer.settled();
  const [from, to] = ["from", "to"].map((end) => viewer.parameters().get(end));
  assert.ok(to - from > 7 * 864e5 && to - from < 13 * 864e5);
  assert.equal(await value(), reported("--since", day(from), "--until", day(to)));
  await viewer.click(page.getByRole("button", { name: "Zoom out" }));
  assert.ok(viewer.parameters().get("from") < from && viewer.parameters().get("to") > to);

  await page.locator(".range .control").first().click();
  await viewer.isAccessible();
  await viewer.click(page.getByRole("button", { name: "Last 14 days" }));
  assert.equal(await value(), reported("--since", "14d"));
  await page.locator(".range .control").first().click();
  await page.getByLabel("From", { exact: true }).fill(`${day(from)}T00:00`);
  await page.getByLabel("Until", { exact: true }).fill(`${day(Number(to) + 1)}T00:00`);
  await viewer.click(page.getByRole("button", { name: "Apply" }));
  assert.deepEqual(
    ["from", "to"].map((end) => viewer.parameters().get(end)),
    [from, to],
  );

  await viewer.open("overview?from=soon", { mayFail: true });
  assert.match(await page.locator(".warning").textContent(), /is not a time range/);
  assert.equal(await value(), whole);
});

test("links lead from the total to a session, its requests and its run", async () => {
  await viewer.open("overview?var-machine=laptop");
  const total = await value();
  await viewer.click(viewer.panel("In this range").getByRole("link", { name: /^Value/ }));
  const projects = await viewer.rows("Projects");
  const amount = (text) => Number(text.replace(/[$,]/g, ""));
  assert.ok(Math.abs(projects.reduce((sum, row) => sum + amount(row.Value), 0) - amount(total)) < 0.05);
  await viewer.click(viewer.panel("Projects").getByRole("link", { name: "billing-api" }));
  const sessions = await viewer.rows("Sessions");
  assert.ok(sessions.every((row) => row.Project === "billing-api" && row.Machine === "laptop"));

  await viewer.click(viewer.panel("Sessions").locator("tbody a").first());
  const { Value, Requests, Project } = await viewer.tiles("This session");
  const session = product
    .report("sessions")
    .rows.find((row) => row.session_id === viewer.parameters().get("var-session"));
  assert.deepEqual([Value, Requests, Project], [usd(session.value_usd), count(session.requests), "billing-api"]);
  assert.match(await page.locator('[data-variable="session"]').textContent(), RegExp(sessions[0].Session));
  assert.equal((await viewer.csv("Every request")).trim().split("\r\n").length - 1, Number(Requests));
  assert.equal(usd(Number((await viewer.csv("Value so far")).trim().split(",").at(-1))), Value);

  await viewer.click(viewer.panel("This session").getByRole("link", { name: /^Span/ }));
  const seconds = (text) =>
    [...text.matchAll(/(\d+) ([hms])/g)].reduce((sum, [, n, unit]) => sum + n * { h: 3600, m: 60, s: 1 }[unit], 0);
  const [all, ...parts] = Object.values(await viewer.tiles("Where the time went")).map(seconds);
  const byWorker = Object.values(await viewer.tiles("The same time, by who worked")).map(seconds);
  assert.ok(all > 0);
  assert.deepEqual(
    [parts, byWorker].map((some) => some.reduce((sum, part) => sum + part)),
    [all, all],
  );
  await viewer.reload();
  await viewer.click(page.locator('nav a[data-key="sessions"]'));
  assert.deepEqual(await viewer.rows("Sessions"), sessions);

  await viewer.open("agents");
  await viewer.choose("breakdown", "attr:customer");
  assert.match(
    await page.locator(".panel", { hasText: "Value by attr:customer" }).locator(".legend").textContent(),
    /acme/,
  );
  const planner = viewer.panel("Runs").locator("tr", { hasText: "planner" }).first();
  const worth = await planner.locator("td").last().textContent();
  await viewer.click(planner.getByRole("link"));
  const byModel = (await viewer.rows("Value by model")).reduce((sum, row) => sum + amount(row.Value), 0);
  assert.ok(Math.abs(byModel - amount(worth)) < 0.03, `${byModel} is not ${worth}`);
  assert.ok(!(await page.locator("section > h2:visible").allTextContents()).includes("Issues"));
  assert.ok((await viewer.rows("Every request")).length > 0);
});

test("tables sort and page, legends toggle, and the theme switches, all in the address", async () => {
  await viewer.open("sessions");
  const table = viewer.panel("Sessions");
  await table.getByRole("button", { name: "Requests" }).click();
  await table.getByRole("button", { name: "Next page" }).click();
  const sorted = product
    .report("sessions", "--since", "30d")
    .rows.map((row) => row.requests)
    .sort((one, other) => other - one);
  const chart = viewer.panel("Main threads and subagents");
  await chart.getByRole("button", { name: /^Subagents/ }).click();
  await viewer.click(page.getByRole("button", { name: "Switch between light and dark" }));
  for (const step of [() => {}, () => viewer.reload()]) {
    await step();
    assert.deepEqual(
      (await viewer.rows("Sessions")).map((row) => row.Requests),
      sorted.slice(12, 24).map(count),
    );
    assert.equal(await chart.locator(".bars").count(), 1);
    assert.equal(await page.evaluate(() => getComputedStyle(document.body).colorScheme), "dark");
  }
  assert.equal((await viewer.csv("Sessions")).trim().split("\r\n").length - 1, sorted.length);
});

test("a thing has one colour everywhere, and its companions have others", async () => {
  const colours = async (name, title) => {
    await viewer.open(name);
    const read = (all) => all.map((it) => [it.textContent, getComputedStyle(it, "::before").backgroundColor]);
    return Object.fromEntries(await viewer.panel(title).locator(".name").evaluateAll(read));
  };
  for (const [one, other] of [
    [
      ["projects", "Value by project"],
      ["overview?from=now-13d/d&to=now/d", "Top projects"],
    ],
    [
      ["models", "Models"],
      ["overview", "Value by model"],
    ],
  ]) {
    const [all, some] = [await colours(...one), await colours(...other)];
    assert.equal(new Set(Object.values(all)).size, Object.keys(all).length);
    assert.ok(Object.keys(some).length > 2);
    assert.deepEqual({ ...all, ...some }, all);
  }
});

test("the keyboard reads a chart, zooms it, and sets a filter", async () => {
  await viewer.open("overview");
  const plot = viewer.panel("Value by model").locator(".plot");
  await plot.focus();
  await page.keyboard.press("End");
  const last = product.report("daily", "--since", "30d").rows.at(-1);
  assert.ok((await plot.locator(".tooltip").textContent()).includes(usd(last.value_usd)));
  await page.keyboard.press("Enter");
  await viewer.settled();
  assert.equal(await value(), usd(last.value_usd));
  assert.ok(await plot.evaluate((it) => it === document.activeElement));

  await viewer.back();
  await page.locator('[data-variable="machine"] .control').focus();
  for (const key of ["Enter", "ArrowDown", "Space"]) {
    await page.keyboard.press(key);
  }
  await viewer.settled();
  await viewer.isAccessible();
  await page.keyboard.press("Escape");
  assert.equal(await value(), reported("--since", "30d", "--machine", "build-server"));
  assert.match(await page.evaluate(() => document.activeElement.textContent), /^Machinebuild-server$/);
});

test("a page on another port gets nothing, though the browser sends it the cookie", async () => {
  const other = createServer((_, reply) => reply.setHeader("content-type", "text/html").end("<p>")).listen(
    0,
    "127.0.0.1",
  );
  await once(other, "listening");
  const tab = await page.context().newPage();
  try {
    await tab.goto(`http://127.0.0.1:${other.address().port}/`);
    assert.equal(await tab.evaluate(() => document.cookie), "");
    const [reply] = await Promise.all([
      tab.waitForResponse(/overview/),
      tab.evaluate((url) => location.assign(url), `${viewer.origin}/dashboards/overview`),
    ]);
    assert.equal(reply.status(), 403);
    // The viewer's own click does lead on.
    await tab.getByRole("link", { name: "Continue to the dashboards" }).click();
    await tab.waitForSelector('main[aria-busy="false"]');
  } finally {
    await tab.close();
    other.close();
  }
});

test("signing out ends the session", async () => {
  await page.getByRole("button", { name: "Sign out" }).click();
  await page.getByText("this browser is not signed in").waitFor();
  await viewer.isAccessible();
  assert.deepEqual(await page.context().cookies(), []);
});
