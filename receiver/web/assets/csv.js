// Saves a panel's rows, all of them and unrounded.

import { html } from "./dom.js";
import { shownColumns } from "./fields.js";
import { sortedRows } from "./table.js";

/**
 * A spreadsheet would run text that starts like a formula, so that gets a quote before it.
 * @param {Cell} value
 * @param {Column["kind"]} kind
 */
function cell(value, kind) {
  if (typeof value !== "string") {
    return value === null ? "" : kind === "time" ? new Date(value).toISOString() : String(value);
  }
  const text = value.replace(/^(?=\s*[=+@-]|[\t\r])/, "'");
  return /[",;\t\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

/**
 * @param {Panel} panel
 * @param {Frame} frame
 * @param {string} title
 */
export function download(panel, frame, title) {
  const columns = shownColumns(panel, frame);
  const kind = (/** @type {Column} */ column) => (column.name === "at" ? "time" : column.kind);
  const lines = [
    columns.map(({ name }) => cell(name, "text")),
    ...sortedRows(panel, frame).map((row) => columns.map((column) => cell(row[column.index], kind(column)))),
  ];
  // Without the mark, Excel reads names that are not ASCII in another encoding.
  const file = new Blob(["\ufeff", ...lines.map((line) => `${line.join(",")}\r\n`)], { type: "text/csv" });
  const href = URL.createObjectURL(file);
  html("a", { href, download: `${title.toLowerCase().replace(/\W+/g, "-")}.csv` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
