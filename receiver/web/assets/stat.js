// Big numbers and gauges.

import { html, prose, svg } from "./dom.js";
import { colourOf, fieldOf, linkOf, shownColumns, textOf } from "./fields.js";

/**
 * @param {Field} field
 * @param {ReturnType<typeof linkOf> | undefined} link
 * @param {Cell} value
 * @param {Content[]} parts
 */
function tile(field, link, value, ...parts) {
  return html(link ? "a" : "div", { class: "tile", "--colour": colourOf(field, value), ...link }, ...parts);
}

/**
 * @param {Field} field
 * @param {Cell} value
 * @param {View} view
 */
function figure(field, value, view) {
  const kind =
    value === null ? " unknown" : typeof value === "string" || field.unit?.startsWith("time") ? " words" : "";
  return html("span", { class: `figure${kind}` }, textOf(field, value, view));
}

/**
 * A row's name is a title and remarks, with dots between.
 * @param {Cell} name
 */
function captions(name) {
  const [title, ...remarks] = String(name).split(" · ");
  return {
    title: html("span", { class: "label" }, title),
    remarks: remarks.map((remark) => html("span", { class: "remark" }, ...prose(remark))),
  };
}

/** @type {Draw} */
export function drawStat(panel, frame, view) {
  if (panel.options.reduceOptions?.values) {
    const field = fieldOf(panel, "value");
    const tiles = frame.rows.map(([name, value]) => {
      const { title, remarks } = captions(name);
      return tile(field, undefined, value, title, figure(field, value, view), ...remarks);
    });
    return html("div", { class: "tiles large" }, ...tiles);
  }
  const [row] = frame.rows;
  const tiles = shownColumns(panel, frame).map(({ name, field, index }) => {
    const label = html("span", { class: "label" }, name);
    return tile(field, linkOf(field, frame, row, view), row[index], label, figure(field, row[index], view));
  });
  return html("div", { class: panel.options.wideLayout ? "tiles listed" : "tiles" }, ...tiles);
}

/** Two thirds of a circle, open at the bottom. */
const ARC = { d: "M16.7 85A50 50 0 1 1 103.3 85", pathLength: 1 };

/** @type {Draw} */
export function drawGauges(panel, frame, view) {
  const field = fieldOf(panel, "value");
  const gauges = frame.rows.map((row) => {
    const [name, value] = row;
    const share = Math.min(Number(value), 1);
    const dial = svg(
      "svg",
      { viewBox: "0 0 120 96", "aria-hidden": "true" },
      svg("path", { ...ARC, class: "track" }),
      share > 0 && svg("path", { ...ARC, class: "used", "stroke-dasharray": `${share} 2` }),
    );
    const { title, remarks } = captions(name);
    remarks[0]?.classList.toggle("urgent", /^(Runs out|Used up)/.test(String(remarks[0].textContent)));
    const parts = [
      html("span", { class: "dial" }, dial, figure(field, value, view)),
      html("span", {}, title, ...remarks),
    ];
    return tile(field, linkOf(field, frame, row, view), value, ...parts);
  });
  return html("div", { class: "tiles gauges" }, ...gauges);
}
