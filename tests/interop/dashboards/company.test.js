// The dashboards about people, before and after there is a team.

import assert from "node:assert/strict";
import { after, before, test } from "node:test";

import { PEOPLE, seed } from "./company.js";
import { Product } from "./product.js";
import { count, usd, Viewer } from "./viewer.js";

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

const filters = () => viewer.page.locator("[data-variable]:visible .label").allTextContents();
const day = (ago) => new Date(Date.now() - ago * 864e5).toISOString().slice(0, 10);
const sum = (rows, field) => rows.reduce((total, row) => total + row[field], 0);

/** Some columns of all of a table's rows, from its download. Numbers lose what adding floats leaves. */
async function columns(title, ...headings) {
  const unquoted = ([, cell]) => cell.replace(/^"(.*)"$/, "$1").replaceAll('""', '"').replace(/^'/, "");
  const lines = (await viewer.csv(title)).trim().split("\r\n");
  const [all, ...rows] = lines.map((line) => [...`${line},`.matchAll(/("(?:[^"]|"")*"|[^,]*),/g)].map(unquoted));
  assert.ok(rows.length > 0, title);
  return rows.map((row) => headings.map((heading) => plain(row[all.indexOf(heading)])));
}
const plain = (cell) => (/^[\d.]+$/.test(cell) ? Number(cell).toFixed(6) : (cell ?? ""));
const fields = (rows, pick) => rows.map((row) => pick(row).map(plain));

test("without a team there is no tab or filter for people, and their pages say what to do", async () => {
  assert.ok(!(await viewer.tabs()).some((name) => name === "people" || name === "chargeback"));
  assert.deepEqual(await filters(), []);
  for (const name of ["people", "chargeback"]) {
    await viewer.open(name);
    assert.match(await viewer.page.locator(".message").first().textContent(), /--kind team.*roster import/);
  }
});

test("People has the figures of its report, for the same days in another zone", async () => {
  await seed(product, viewer.origin);
  // The range reaches into the future.
  await viewer.open(`people?from=${day(29)}&to=${day(-2)}`);
  assert.deepEqual((await viewer.tabs()).slice(-2), ["people", "chargeback"]);
  const { rows, totals, teams, projects, limits, silent_machines } = product.report("people", "--since", day(29));
  const advised = (...kinds) =>
    rows.filter((row) => kinds.includes(row.advice)).sort((one, other) => other.savings_usd - one.savings_usd);
  const silent = rows.filter((row) => row.state !== "reporting");
  assert.deepEqual(Object.values(await viewer.tiles("Spend")), [
    ...[totals.spend_usd, totals.seat_usd, totals.metered_usd, totals.beyond_plan_usd].map(usd),
    ...["0", "0"],
  ]);
  assert.deepEqual(Object.values(await viewer.tiles("People in the range")), [
    ...[PEOPLE, PEOPLE - 3, silent.length, advised("idle_seat").length].map(count),
    ...[sum(rows, "savings_usd"), totals.value_usd].map(usd),
  ]);
  assert.deepEqual(
    await columns("Spend by person", "Person", "Team", "Most in", "Requests", "Value", "By the token", "Spend"),
    fields(rows, (it) => [it.owner, it.team, it.projects[0], it.requests, it.value_usd, it.metered_usd, it.spend_usd]),
  );
  for (const [heading, charges] of Object.entries({ Team: teams, Repository: projects })) {
    assert.deepEqual(
      await columns(`Spend by ${heading.toLowerCase()}`, heading, "Requests", "Seats", "By the token", "Spend"),
      fields(charges, (it) => [it.name, it.requests, it.seat_usd, it.metered_usd, it.total_usd]),
    );
  }
  assert.deepEqual(
    await columns("Seats nearest their limit", "Person", "Used"),
    fields(limits, (it) => [it.owner, Math.floor(it.used_percent) / 100]),
  );
  assert.deepEqual(
    await columns("Idle seats", "Person", "Cost"),
    fields(advised("idle_seat"), (it) => [it.owner, it.savings_usd]),
  );
  assert.deepEqual(
    await columns("Cheaper on a seat or on a key", "Person", "Cheaper on", "Saves"),
    fields(advised("cheaper_on_key", "cheaper_on_seat"), (it) => {
      return [it.owner, it.advised_seat ? `a seat (${it.advised_seat})` : "a key", it.savings_usd];
    }),
  );
  const standing = (name) => (it) => [it[name], it.state.replace("_", " ")];
  assert.deepEqual(await columns("People not reporting", "Person", "State"), fields(silent, standing("owner")));
  assert.deepEqual(
    await columns("Machines not reporting", "Machine", "State"),
    fields(silent_machines, standing("machine")),
  );
  await viewer.lookAllRound("people");
});

test("a team and a person narrow usage and limits, and go along to the other dashboards", async () => {
  await viewer.open("people");
  await viewer.click(viewer.panel("Spend by team").getByRole("link", { name: "Platform" }));
  assert.deepEqual(new Set((await viewer.rows("Spend by person")).map((row) => row.Team)), new Set(["Platform"]));
  const people = viewer.page.locator('[data-variable="person"]');
  await people.locator(".control").click();
  assert.equal(await people.getByRole("button", { name: /^Person \d/ }).count(), 8);
  await viewer.page.keyboard.press("Escape");
  await viewer.choose("person", "Person 13");

  await viewer.click(viewer.page.locator('nav a[data-key="overview"]'));
  const { value_usd } = product.report("daily", "--since", "30d", "--owner", "Person 13").totals;
  assert.equal((await viewer.tiles("In this range")).Value, usd(value_usd));
  assert.equal(Object.values(await viewer.tiles("Limits"))[0], "45%");
  await viewer.click(viewer.page.locator('nav a[data-key="limits"]'));
  assert.equal((await viewer.rows("What moved the meter")).length, 1);
});

test("Chargeback has its report's cents, in the download too", async () => {
  const [total, table] = ["To pay for ${month:text}", "Chargeback for ${month:text} by ${by:text}"];
  const agrees = async (...args) => {
    const { rows, totals } = product.report("chargeback", ...args);
    const shown = await columns(table, "Name", "Seats", "Metered", "Total");
    assert.deepEqual(
      shown,
      fields(rows, (it) => [it.name, it.seat_usd, it.metered_usd, it.total_usd]),
    );
    const cents = shown.reduce((all, row) => all + Math.round(100 * row[3]), 0);
    assert.deepEqual([(await viewer.tiles(total)).Total, usd(cents / 100)], Array(2).fill(usd(totals.total_usd)));
  };
  await viewer.open("chargeback");
  assert.ok(await viewer.page.getByRole("group", { name: "Time range" }).isHidden());
  await agrees();
  const earlier = new Date(Date.parse(viewer.parameters().get("var-month")) - 864e5).toISOString().slice(0, 7);
  await viewer.choose("month", earlier);
  for (const by of ["person", "repository"]) {
    await viewer.choose("by", by);
    await agrees("--month", earlier, "--by", by);
  }
  await viewer.lookAllRound("chargeback");
});

test("Projects has the cost of a merged pull request", async () => {
  await viewer.open("projects");
  const { rows, merges_with_usage, usd_per_merge } = product.report("pull-requests", "--since", "30d");
  const tiles = await viewer.tiles("Cost per merged pull request");
  assert.deepEqual(
    [tiles.Merged, tiles["With usage"], tiles["Per merge"]],
    [count(PEOPLE), count(merges_with_usage), usd(usd_per_merge)],
  );
  assert.deepEqual(
    await columns("Pull requests", "Pull request", "Owner", "Value"),
    fields(rows, (it) => [`${it.repository}#${it.number}`, it.owner, it.value_usd]),
  );
});
