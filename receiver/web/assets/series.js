// Turns a chart's rows into series, and draws their legend.

import { parameters, remember } from "./address.js";
import { introduce } from "./colours.js";
import { html } from "./dom.js";
import { colourOf, fieldOf, isColouredByName, textOf } from "./fields.js";

/**
 * Either each further column of numbers is a series, or a column `series` names the series of one.
 * @param {Panel} panel
 * @param {Frame} frame
 * @returns {{ times: number[], series: Series[] }}
 */
export function seriesOf(panel, { columns, rows }) {
  const times = [...new Set(rows.map(([time]) => Number(time)))];
  const places = new Map(times.map((time, nth) => [time, nth]));
  /** @type {Map<string, (number | null)[]>} */
  const named = new Map();
  const put = (/** @type {Cell} */ time, /** @type {string} */ name, /** @type {Cell} */ value) => {
    const values = named.get(name) ?? Array(times.length).fill(null);
    named.set(name, values);
    values[Number(places.get(Number(time)))] ??= value;
  };
  for (const row of rows) {
    if (columns[1].name === "series") {
      put(row[0], String(row[1]), row[2]);
    } else {
      columns.forEach(({ name, kind }, nth) => nth > 0 && kind === "number" && put(row[0], name, row[nth]));
    }
  }
  const found = [...named]
    .filter(([, values]) => values.some((value) => value !== null))
    .map(([name, values]) => ({ name, values, field: fieldOf(panel, name) }));
  if (panel.options.legend?.sortDesc) {
    found.sort(
      (one, other) =>
        Number(one.name === "other") - Number(other.name === "other") || sum(other.values) - sum(one.values),
    );
  }
  const names = found.filter(({ field }) => isColouredByName(field)).map(({ name }) => name);
  const colours = (/** @type {Override} */ { matcher, properties }) =>
    matcher.id === "byRegexp" && properties.some(({ id }) => id === "color");
  introduce(names, panel.fieldConfig.overrides.some(colours));
  return { times, series: found.map((it) => ({ ...it, colour: colourOf(it.field, it.name) ?? "var(--muted)" })) };
}

/** @param {(number | null)[]} values */
export function sum(values) {
  return values.reduce((/** @type {number} */ total, value) => total + Number(value), 0);
}

/** @param {(number | null)[]} values */
export function peak(values) {
  return values.reduce((/** @type {number} */ most, value) => Math.max(most, Number(value)), 0);
}

/**
 * @param {Panel} panel
 * @param {Series} series
 */
export function isHidden(panel, { name }) {
  return parameters().getAll(`hide-${panel.id}`).includes(name);
}

/**
 * A click on a series hides or shows it.
 * @param {Panel} panel
 * @param {Series[]} all
 * @param {View} view
 * @param {() => void} redraw
 */
export function drawLegend(panel, all, view, redraw) {
  const [calc] = panel.options.legend?.calcs ?? [];
  const entry = (/** @type {Series} */ series) => {
    const onclick = () => {
      const hidden = all.filter((other) => isHidden(panel, other) !== (other === series));
      remember({ [`hide-${panel.id}`]: hidden.map(({ name }) => name) });
      redraw();
    };
    const total = calc && textOf(series.field, (calc === "sum" ? sum : peak)(series.values), view);
    const shape = series.field.custom?.lineStyle ? "name dashed" : "name";
    return html(
      "button",
      {
        type: "button",
        "aria-pressed": String(!isHidden(panel, series)),
        "data-key": `legend-${series.name}`,
        title: series.name,
        onclick,
      },
      html("span", { class: shape, "--colour": series.colour }, series.name),
      total && html("span", { class: "total" }, calc === "sum" ? total : `peak ${total}`),
    );
  };
  return html("div", { class: "legend" }, ...all.map(entry));
}
