// Saves a panel's rows, all of them and unrounded.

import { html } from "./dom.js";
import { shownColumns } from "./fields.js";
import { sortedRows } from "./table.js";

/** @type {Record<string, string>} the columns that charts and rankings name by their role */
const HEADINGS = {
  at: "Time",
  bucket: "Time",
  time: "Time",
  series: "Name",
  name: "Name",
  value: "Value",
  amount: "Value",
};

/**
 * A spreadsheet would run text that starts like a formula, so that gets a quote before it.
 * @param {Cell} value
 * @param {Column["kind"]} kind
 * @param {View["zone"]} zone
 */
function cell(value, kind, zone) {
  if (typeof value !== "string") {
    return value === null ? "" : kind === "time" ? zone.iso(value) : String(value);
  }
  const text = value.replace(/^(?=\s*[=+@-]|[\t\r])/, "'");
  return /[",;\t\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

/**
 * @param {Panel} panel
 * @param {Frame} frame
 * @param {View} view
 * @param {string} title
 */
export function download(panel, frame, { zone }, title) {
  const columns = shownColumns(panel, frame);
  const kind = (/** @type {Column} */ column) => (column.name === "at" ? "time" : column.kind);
  const lines = [
    columns.map(({ name }) => cell(HEADINGS[name] ?? name, "text", zone)),
    ...sortedRows(panel, frame).map((row) => columns.map((column) => cell(row[column.index], kind(column), zone))),
  ];
  // Without the mark, Excel reads names that are not ASCII in another encoding.
  const file = new Blob(["\ufeff", ...lines.map((line) => `${line.join(",")}\r\n`)], { type: "text/csv" });
  const href = URL.createObjectURL(file);
  html("a", { href, download: `${title.toLowerCase().replace(/\W+/g, "-")}.csv` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
