// The pages' calendar arithmetic and wording, which need no browser.

import assert from "node:assert/strict";
import { test } from "node:test";

import { timeTicks } from "./web/assets/axes.js";
import { moved, resolve } from "./web/assets/range.js";
import { format } from "./web/assets/units.js";
import { Zone } from "./web/assets/zone.js";

const ends = ({ from, to }) => [from, to + 1].map((time) => new Date(time).toISOString().slice(0, 16)).join(" ");

test("whole days and months follow the zone's clocks", () => {
  for (const [zone, now, from, to, expected] of [
    ["Europe/Berlin", "2026-10-25T12:00Z", "now/d", "now/d", "2026-10-24T22:00 2026-10-25T23:00"],
    ["Europe/Berlin", "2026-03-31T12:00Z", "now-6d/d", "now/d", "2026-03-24T23:00 2026-03-31T22:00"],
    ["Europe/Berlin", "2026-03-31T12:00Z", "now-1M/M", "now-1M/M", "2026-01-31T23:00 2026-02-28T23:00"],
    // That day has no midnight.
    ["America/Santiago", "2026-09-06T12:00Z", "now/d", "now/d", "2026-09-06T04:00 2026-09-07T03:00"],
    ["Asia/Kathmandu", "2026-08-12T20:00Z", "now/w", "now/w", "2026-08-09T18:15 2026-08-16T18:15"],
    ["utc", "2026-08-12T20:00Z", "2026-08-01", "2026-08-02", "2026-08-01T00:00 2026-08-03T00:00"],
  ]) {
    assert.equal(ends(resolve({ from, to }, new Zone(zone), Date.parse(now))), expected, `${from} in ${zone}`);
  }
  const zone = new Zone("Europe/Berlin");
  const range = resolve({ from: "2026-10-26", to: "2026-11-01" }, zone);
  assert.equal(ends(moved({ range, zone }, -1, -1)), "2026-10-18T22:00 2026-10-25T23:00");
  assert.deepEqual(
    timeTicks(range, 4, zone, true).map(({ label }) => label),
    ["Oct 26", "Oct 28", "Oct 30", "Nov 1"],
  );
  const change = resolve({ from: "2026-10-25", to: "2026-10-26" }, zone);
  assert.deepEqual(
    timeTicks(change, 5, zone, false).map(({ label }) => label),
    ["Oct 25", "12:00", "Oct 26", "12:00"],
  );
  assert.equal(new Zone("America/St_Johns").iso(Date.UTC(2026, 0, 1)), "2025-12-31T20:30:00-03:30");
  for (const from of ["soon", "2026-05-45", "2099-01-01", ""]) {
    assert.equal(resolve({ from, to: "now" }, zone), undefined, from);
  }
});

test("something is never shown as nothing, nor a part as all", () => {
  for (const [value, unit, decimals, expected] of [
    [0.001, "currencyUSD", 2, "<$0.01"],
    [-1234.5, "currencyUSD", 2, "-$1,234.50"],
    [0.999, "percentunit", 0, "99%"],
    [0.001, "percentunit", 0, "<1%"],
    [0.57, "percentunit", 0, "57%"],
    [59.99, "s", 1, "1 min"],
    [3599.7, "s", 1, "1 h"],
    [3725, "dthms", 0, "1 h 2 min 5 s"],
    [48_200, "decbytes", 0, "48.2 KB"],
  ]) {
    assert.equal(format(value, { unit, decimals }, new Zone("utc")), expected);
  }
});
