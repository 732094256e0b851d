// Where an axis has its labels.

import { add, DAY, HOUR, startOf } from "./range.js";

/** @import { Zone } from "./zone.js" */

/** @type {[number, string, number][]} how many of which unit, and about how long that is */
const TIME_STEPS = [
  ...steps("s", 1000, [1, 5, 15, 30]),
  ...steps("m", 60_000, [1, 2, 5, 10, 15, 30]),
  ...steps("h", HOUR, [1, 2, 3, 6, 12]),
  ...steps("d", DAY, [1, 2, 3, 7, 14]),
  ...steps("M", 30 * DAY, [1, 2, 3, 6, 12, 60, 240]),
];

/**
 * @param {string} unit
 * @param {number} length
 * @param {number[]} counts
 * @returns {[number, string, number][]}
 */
function steps(unit, length, counts) {
  return counts.map((count) => [count, unit, count * length]);
}

/**
 * @param {TimeRange} range
 * @param {number} most
 * @param {Zone} zone
 * @param {boolean} isByDay no label is then for less than a day
 * @returns {{ time: number, label: string }[]}
 */
export function timeTicks({ from, to }, most, zone, isByDay) {
  const isEnough = (/** @type {number} */ length) => (to - from) / length <= most && (!isByDay || length >= DAY);
  const [count, unit, length] =
    TIME_STEPS.find(([, , length]) => isEnough(length)) ?? TIME_STEPS[TIME_STEPS.length - 1];
  const above = { s: "m", m: "h", h: "d", d: "d" }[unit] ?? "y";
  const ticks = [];
  // Hours go by the clock, which may be changed on the way.
  const isRound = (/** @type {number} */ time) => unit !== "h" || zone.wall(time).getUTCHours() % count === 0;
  for (let time = startOf(from, above, zone); time <= to; time = add(time, unit === "h" ? 1 : count, unit, zone)) {
    const isDate = length >= DAY || time === startOf(time, "d", zone);
    const pattern = unit === "M" ? "MMM YYYY" : isDate ? "MMM D" : unit === "s" ? "HH:mm:ss" : "HH:mm";
    if (time >= from && isRound(time)) {
      ticks.push({ time, label: zone.format(time, pattern) });
    }
  }
  return ticks;
}

/**
 * Round values from zero up to at least `top`.
 * @param {number} top
 * @param {boolean} isWhole
 */
export function valueTicks(top, isWhole) {
  const rough = Math.max((top || 1) / 5, isWhole ? 1 : 0);
  const magnitude = 10 ** Math.floor(Math.log10(rough));
  const factors = isWhole ? [1, 2, 5, 10] : [1, 2, 2.5, 5, 10];
  const step = magnitude * Number(factors.find((factor) => factor * magnitude >= rough - 1e-12));
  return Array.from({ length: Math.ceil((top || 1) / step - 1e-9) + 1 }, (_, nth) => nth * step);
}
