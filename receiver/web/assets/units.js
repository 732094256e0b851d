// Numbers in Grafana's units, worded as the terminal reports word them.

/** @import { Zone } from "./zone.js" */

/** @type {Map<string, Intl.NumberFormat>} */
const formats = new Map();

/**
 * @param {number} value
 * @param {Intl.NumberFormatOptions} options
 */
function number(value, options) {
  const key = JSON.stringify(options);
  const format = formats.get(key) ?? new Intl.NumberFormat("en-US", options);
  formats.set(key, format);
  return format.format(value);
}

/**
 * @param {number} value
 * @param {number} decimals
 */
function fixed(value, decimals) {
  return number(value, { minimumFractionDigits: decimals, maximumFractionDigits: decimals, signDisplay: "negative" });
}

/** @param {number} value */
function compact(value) {
  return number(value, { notation: "compact", maximumSignificantDigits: 3 });
}

/**
 * Something is never shown as nothing.
 * @param {number} value
 * @param {number} decimals
 */
function dollars(value, decimals) {
  const least = 10 ** -decimals;
  if (value > 1e-9 && value < least / 2) {
    return `<$${fixed(least, decimals)}`;
  }
  return `$${fixed(value, decimals)}`.replace("$-", "-$");
}

/**
 * A part is never shown as none, or as all.
 * @param {number} share
 * @param {number} decimals
 */
function percent(share, decimals) {
  const least = 10 ** -decimals;
  if (share > 0 && share < least - 1e-9) {
    return `<${fixed(least, decimals)}%`;
  }
  return `${fixed(share < 100 - 1e-9 ? Math.min(share, 100 - least) : share, decimals)}%`;
}

/** @param {number} ms */
function duration(ms) {
  if (Math.abs(ms) < 59_950) {
    return Math.abs(ms) < 999.5 && ms !== 0
      ? `${fixed(ms, 0)} ms`
      : `${number(ms / 1000, { maximumFractionDigits: 1 })} s`;
  }
  const [large, small, length, parts] =
    ms < 3_599_500 ? ["min", "s", 1000, 60] : ms < 172_770_000 ? ["h", "min", 60_000, 60] : ["d", "h", 3_600_000, 24];
  const count = Math.round(ms / length);
  return `${Math.floor(count / parts)} ${large}${count % parts ? ` ${count % parts} ${small}` : ""}`;
}

/**
 * To the second, so that parts can be added up.
 * @param {number} seconds
 */
function clock(seconds) {
  const [hours, minutes] = [Math.floor(seconds / 3600), Math.floor(seconds / 60) % 60];
  return [hours > 0 && `${hours} h`, seconds >= 60 && `${minutes} min`, `${seconds % 60} s`].filter(Boolean).join(" ");
}

/** @param {number} time */
function ago(time) {
  const minutes = Math.floor((Date.now() - time) / 60_000);
  if (minutes < 1) {
    return "just now";
  }
  return `${minutes < 120 ? `${minutes} min` : minutes < 2880 ? `${Math.floor(minutes / 60)} h` : `${Math.floor(minutes / 1440)} days`} ago`;
}

/**
 * @param {number} value
 * @param {Field} field
 * @param {Zone} zone
 */
export function format(value, { unit = "short", decimals }, zone) {
  const [kind, argument] = unit.split(/:(.*)/);
  switch (kind) {
    case "currency":
    case "currencyUSD":
      return dollars(value, decimals ?? 2);
    case "percentunit":
      return percent(100 * value, decimals ?? (value > 0 && value < 0.1 ? 1 : 0));
    case "locale":
      return fixed(value, decimals ?? 0);
    case "suffix":
      return fixed(value, decimals ?? 0) + argument;
    case "short":
      return compact(value);
    case "decbytes":
      return `${compact(value)
        .replace(/B$/, "G")
        .replace(/(\d)([A-Z]?)$/, "$1 $2")}B`;
    case "ms":
      return duration(value);
    case "s":
      return duration(1000 * value);
    case "dthms":
      return clock(value);
    case "time":
      return zone.format(value, argument);
    case "dateTimeFromNow":
      return ago(value);
    default:
      throw new Error(`There is no unit ${unit}.`);
  }
}

/**
 * A round number on an axis, without the decimals that a figure has.
 * @param {number} value
 * @param {Field} field
 * @param {Zone} zone
 */
export function formatTick(value, field, zone) {
  switch (field.unit) {
    case "currencyUSD":
      return value < 10 && value >= 0.05 && value % 1 ? dollars(value, 2) : `$${compact(value)}`;
    case "percentunit":
      return `${compact(100 * value)}%`;
    case "ms":
      return format(value, field, zone);
    default:
      return compact(value);
  }
}
