// Time ranges, spelled as in Grafana: `now-6d/d`, Unix milliseconds, or a date.

/** @import { Zone } from "./zone.js" */

export const HOUR = 3_600_000;
export const DAY = 24 * HOUR;
/** The ledger holds nothing outside these. */
const [EARLIEST, LATEST] = [Date.UTC(2001, 0), Date.UTC(2100, 0)];
/** @type {Record<string, number>} */
const LENGTHS = { s: 1000, m: 60_000, h: HOUR, d: DAY, w: 7 * DAY };

/**
 * Days and longer units follow the calendar, whatever the clocks do in between.
 * @param {number} time
 * @param {number} count
 * @param {string} unit
 * @param {Zone} zone
 */
export function add(time, count, unit, zone) {
  if ("smh".includes(unit)) {
    return time + count * LENGTHS[unit];
  }
  const wall = zone.wall(time);
  if (unit in LENGTHS) {
    return zone.time(new Date(wall.getTime() + count * LENGTHS[unit]));
  }
  const month = wall.getUTCMonth() + count * (unit === "y" ? 12 : 1);
  const lastDay = new Date(Date.UTC(wall.getUTCFullYear(), month + 1, 0)).getUTCDate();
  wall.setUTCMonth(month, Math.min(wall.getUTCDate(), lastDay));
  return zone.time(wall);
}

/**
 * @param {number} time
 * @param {string} unit
 * @param {Zone} zone
 */
export function startOf(time, unit, zone) {
  const wall = zone.wall(time);
  if ("smh".includes(unit)) {
    return time - (wall.getTime() % LENGTHS[unit]);
  }
  wall.setUTCHours(0, 0, 0, 0);
  if (unit === "w") {
    wall.setUTCDate(wall.getUTCDate() - ((wall.getUTCDay() + 6) % 7));
  } else if (unit !== "d") {
    wall.setUTCMonth(unit === "y" ? 0 : wall.getUTCMonth(), 1);
  }
  return zone.time(wall);
}

/**
 * @param {string} text
 * @param {boolean} isEnd a whole day or month then counts up to its last millisecond
 * @param {Zone} zone
 * @param {number} now
 */
function parse(text, isEnd, zone, now) {
  const whole = (/** @type {number} */ time, /** @type {string} */ unit) => {
    const start = startOf(time, unit, zone);
    return isEnd ? startOf(add(start, 1, unit, zone), unit, zone) - 1 : start;
  };
  // In an address, a plus that was not escaped arrives as a space.
  const relative = /^now(?:([-+ ]\d{1,4})([smhdwMy]))?(?:\/([smhdwMy]))?$/.exec(text);
  if (relative) {
    const [, count, unit, rounding] = relative;
    const time = count ? add(now, Number(count), unit, zone) : now;
    return rounding ? whole(time, rounding) : time;
  }
  if (/^\d{4}-\d\d-\d\d$/.test(text)) {
    return whole(zone.time(new Date(`${text}T12:00Z`)), "d");
  }
  if (/^\d{4}-\d\d-\d\d[T ][\d:.]+$/.test(text)) {
    return zone.time(new Date(`${text.replace(" ", "T")}Z`));
  }
  return /^\d+$/.test(text) ? Number(text) : /^\d{4}-/.test(text) ? Date.parse(text) : NaN;
}

/**
 * @param {RawRange} raw
 * @param {Zone} zone
 * @returns {TimeRange | undefined} nothing if it is not a range
 */
export function resolve(raw, zone, now = Date.now()) {
  try {
    const ends = [parse(raw.from, false, zone, now), parse(raw.to, true, zone, now)];
    const [from, to] = ends.map((time) => Math.min(Math.max(time, EARLIEST), LATEST));
    return from < to ? { from, to } : undefined;
  } catch {
    // A date such as the 45th of May.
    return undefined;
  }
}

/**
 * @param {TimeRange} range
 * @param {Zone} zone
 */
export function isWholeDays({ from, to }, zone) {
  return [from, to + 1].every((time) => time === startOf(time, "d", zone));
}

/**
 * The range with each end moved by so many times its length. Whole days stay whole.
 * @param {View} view
 * @param {number} start
 * @param {number} end
 * @returns {TimeRange}
 */
export function moved({ range, zone }, start, end) {
  const length = range.to + 1 - range.from;
  const move = (/** @type {number} */ time, /** @type {number} */ times) =>
    isWholeDays(range, zone)
      ? startOf(
          add(time, Math.sign(times) * Math.ceil(Math.abs(times) * Math.round(length / DAY)), "d", zone),
          "d",
          zone,
        )
      : Math.round(time + times * length);
  return { from: move(range.from, start), to: move(range.to + 1, end) - 1 };
}

/** @param {View} view */
export function describe({ dashboard, raw, range, zone }) {
  const preset = dashboard.timepicker.quick_ranges.find(({ from, to }) => from === raw.from && to === raw.to);
  const year = (/** @type {number} */ time) => zone.format(time, "YYYY");
  const day = year(range.from) === year(Date.now()) && year(range.to) === year(Date.now()) ? "MMM D" : "MMM D YYYY";
  const [first, last] = [range.from, range.to].map((time) => zone.format(time, day));
  if (preset || isWholeDays(range, zone)) {
    return preset?.display ?? (first === last ? first : `${first} – ${last}`);
  }
  const clock = (/** @type {number} */ time) =>
    zone.format(time, range.to - range.from < 300_000 ? "HH:mm:ss" : "HH:mm");
  return `${first}, ${clock(range.from)} – ${first === last ? "" : `${last}, `}${clock(range.to + 1)}`;
}
