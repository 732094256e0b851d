// Applies a panel's field configuration, as Grafana would: defaults, overrides, colours and links.

import { expand } from "./address.js";
import { colourOfName, namedColour } from "./colours.js";
import { format } from "./units.js";

/**
 * @param {Panel} panel
 * @param {string} name a column's or a series'
 * @returns {Field}
 */
export function fieldOf({ fieldConfig }, name) {
  /** @type {Record<string, unknown> & { custom: Record<string, unknown> }} */
  const field = { ...fieldConfig.defaults, noValue: "–", custom: { ...fieldConfig.defaults.custom } };
  for (const { matcher, properties } of fieldConfig.overrides) {
    if (matcher.id === "byName" ? matcher.options === name : RegExp(matcher.options.slice(1, -1)).test(name)) {
      for (const { id, value } of properties) {
        (id.startsWith("custom.") ? field.custom : field)[id.replace("custom.", "")] = value;
      }
    }
  }
  return field;
}

/**
 * The columns that are not just for links, each with its place in a row.
 * @param {Panel} panel
 * @param {Frame} frame
 */
export function shownColumns(panel, frame) {
  const columns = frame.columns.map((column, index) => ({ ...column, index, field: fieldOf(panel, column.name) }));
  return columns.filter(({ name }) => !/_(key|ms)$/.test(name));
}

/**
 * @param {Field} field
 * @param {Cell} value
 * @returns {Mapped | undefined}
 */
export function mapped({ mappings = [] }, value) {
  for (const { type, options } of value === null ? [] : mappings) {
    if (type === "value" ? Object.hasOwn(options, String(value)) : RegExp(options.pattern).test(String(value))) {
      return type === "value" ? options[String(value)] : options.result;
    }
  }
}

/**
 * @param {Field} field
 * @param {Cell} value
 * @param {View} view
 */
export function textOf(field, value, view) {
  return value === null ? String(field.noValue) : typeof value === "string" ? value : format(value, field, view.zone);
}

/** @param {Field} field */
export function isColouredByName(field) {
  return field.color?.mode === "palette-classic-by-name";
}

/**
 * @param {Field} field
 * @param {Cell} value a number, or a name
 */
export function colourOf(field, value) {
  const own = mapped(field, value)?.color;
  if (own || value === null) {
    return namedColour(own);
  }
  if (field.color?.mode === "thresholds") {
    const reached = field.thresholds?.steps.findLast((step) => step.value === null || Number(value) >= step.value);
    return namedColour(reached?.color);
  }
  return isColouredByName(field) ? colourOfName(String(value)) : namedColour(field.color?.fixedColor);
}

/**
 * The attributes of the link that a field has in a row, if it has one.
 * @param {Field} field
 * @param {Frame} frame
 * @param {Cell[]} row
 * @param {View} view
 */
export function linkOf({ links: [link] = [] }, frame, row, view) {
  const cell = (/** @type {string} */ name) => row[frame.columns.findIndex((column) => column.name === name)];
  const href = link && expand(link.url, view, cell);
  return link && { href, title: link.title, "data-key": href };
}
