// Tables that sort and page, and rankings, which are tables without a head.

import { parameters, remember } from "./address.js";
import { introduce } from "./colours.js";
import { html, iconButton, refill } from "./dom.js";
import { colourOf, isColouredByName, linkOf, mapped, shownColumns, textOf } from "./fields.js";

/** @typedef {ReturnType<typeof shownColumns>[number]} Shown */

const FEWEST_ROWS = 10;

/**
 * The rows in the order that the address asks for, as in `sort-7=-Value`. Unknown comes last.
 * @param {Panel} panel
 * @param {Frame} frame
 */
export function sortedRows(panel, { columns, rows }) {
  const order = parameters().get(`sort-${panel.id}`) ?? "";
  const index = columns.findIndex(({ name }) => name === order.replace(/^-/, ""));
  if (index < 0) {
    return rows;
  }
  const [sign, words] = [order.startsWith("-") ? -1 : 1, new Intl.Collator("en", { numeric: true })];
  return rows.toSorted(({ [index]: one }, { [index]: other }) => {
    if (one === null || other === null) {
      return Number(one === null) - Number(other === null);
    }
    return sign * (typeof one === "string" ? words.compare(one, String(other)) : one - Number(other));
  });
}

/**
 * @param {Shown} column
 * @param {Cell[][]} rows
 */
function largest({ index }, rows) {
  return rows.reduce((most, row) => Math.max(most, Number(row[index])), 0);
}

/**
 * @param {Shown[]} columns
 * @param {Frame} frame
 * @param {View} view
 * @returns {(row: Cell[]) => HTMLElement}
 */
function rowMaker(columns, frame, view) {
  const style = (/** @type {Shown} */ column) => column.field.custom?.cellOptions?.type;
  const heats = columns.filter((column) => style(column) === "color-background");
  const hottest = Math.max(...heats.map((column) => largest(column, frame.rows)));
  const tops = columns.map(
    (column) => column.field.max ?? (style(column) === "gauge" ? largest(column, frame.rows) : hottest),
  );
  const [first] = columns;
  // Bars end in a line if all their figures have the room of the longest.
  const lengths = (/** @type {Shown} */ { field, index }) =>
    frame.rows.slice(0, 500).map((row) => textOf(field, row[index], view).length);
  const widths = columns.map((column) => (style(column) === "gauge" ? Math.max(...lengths(column)) + 0.5 : 0));

  const cell = (/** @type {Cell[]} */ row, /** @type {Shown} */ column, /** @type {number} */ nth) => {
    const { field, kind } = column;
    const [value, link] = [row[column.index], linkOf(field, frame, row, view)];
    const text = textOf(field, value, view);
    const content = link && value !== null ? html("a", link, text) : text;
    const share = tops[nth] > 0 ? Math.min(Math.max(Number(value) / tops[nth], 0), 1) : 0;
    if (value !== null && style(column) === "gauge") {
      // A bar has the colour of the thing that its row is about.
      const isOwn = field.color?.mode === "fixed" && isColouredByName(first.field);
      const colour = isOwn ? colourOf(first.field, row[first.index]) : colourOf(field, value);
      const bar = html("span", { class: "bar", "--share": share, "--colour": colour });
      return html(
        "td",
        { class: "number" },
        html("span", { class: "measure" }, bar, html("span", { "--letters": widths[nth] }, content)),
      );
    }
    if (style(column) === "color-background") {
      return html("td", { class: "heat", "--share": share }, text);
    }
    const colour = isColouredByName(field) || style(column) === "color-text" ? colourOf(field, value) : undefined;
    const classes = [kind, field.custom?.wrapText && "wrapped", value === null && "unknown"];
    if (kind === "text" && colour) {
      const marked = html("span", { class: style(column) ? "state" : "name", "--colour": colour }, content);
      return html("td", { class: "text", title: text.length > 30 && text }, marked);
    }
    const attributes = { class: classes.filter(Boolean).join(" "), "--colour": colour };
    return html("td", { ...attributes, title: !field.custom?.wrapText && text.length > 30 && text }, content);
  };
  return (row) => html("tr", {}, ...columns.map((column, nth) => cell(row, column, nth)));
}

/**
 * @param {Shown} column
 * @param {string} order
 * @param {(order: string[]) => void} sort
 */
function heading({ name, kind, field }, order, sort) {
  // A click sorts in the likelier direction, the next reverses it, and the third undoes it.
  const cycle = kind === "text" ? [name, `-${name}`] : [`-${name}`, name];
  const nth = cycle.indexOf(order) + 1;
  const style = field.custom?.cellOptions?.type;
  const attributes = {
    scope: "col",
    class: style === "color-background" ? "heat" : kind,
    "aria-sort": nth > 0 && (order === name ? "ascending" : "descending"),
    "--width": (style === "gauge" || kind !== "text") && field.custom?.width ? `${field.custom.width}px` : null,
  };
  const onclick = () => sort(cycle.slice(nth, nth + 1));
  return html("th", attributes, html("button", { type: "button", "data-key": `sort-${name}`, onclick }, name));
}

/** @type {Draw} */
export function drawTable(panel, frame, view) {
  // Whoever has made no workspace need not be told so in every row.
  const isNeedless = (/** @type {Shown} */ { name, index }) =>
    name === "Workspace" && frame.rows.every((row) => row[index] === "default");
  const columns = shownColumns(panel, frame).filter((column) => !isNeedless(column));
  for (const { field, index } of columns.filter(({ field }) => isColouredByName(field))) {
    const names = frame.rows.map((row) => String(row[index]));
    introduce(
      names.filter((name) => !mapped(field, name)),
      field.mappings !== undefined,
    );
  }
  const [sortKey, pageKey, size] = [`sort-${panel.id}`, `page-${panel.id}`, Math.max(FEWEST_ROWS, panel.gridPos.h - 2)];
  const [makeRow, pages] = [rowMaker(columns, frame, view), Math.ceil(frame.rows.length / size)];
  const container = html("div", { class: panel.options.showHeader ? "table" : "table ranking" });

  const change = (/** @type {Record<string, string[]>} */ changes) => {
    remember(changes);
    draw();
  };
  const draw = () => {
    const page = Math.min(Math.max(parseInt(parameters().get(pageKey) ?? "") || 1, 1), pages);
    const rows = sortedRows(panel, frame).slice((page - 1) * size, page * size);
    const sort = (/** @type {string[]} */ order) => change({ [sortKey]: order, [pageKey]: [] });
    const headings = columns.map((column) => heading(column, parameters().get(sortKey) ?? "", sort));
    const table = html(
      "table",
      { "aria-labelledby": `title-${panel.id}` },
      panel.options.showHeader && html("thead", {}, html("tr", {}, ...headings)),
      html("tbody", {}, ...rows.map(makeRow)),
    );
    const turn = (/** @type {"back" | "forward"} */ way, /** @type {string} */ label, /** @type {number} */ to) =>
      iconButton(way, label, {
        "data-key": way,
        // A disabled button would lose the focus.
        "aria-disabled": String(to < 1 || to > pages),
        onclick: () => to >= 1 && to <= pages && change({ [pageKey]: to > 1 ? [String(to)] : [] }),
      });
    const count = `${(page - 1) * size + 1}–${(page - 1) * size + rows.length} of ${frame.rows.length.toLocaleString("en-US")}`;
    refill(
      container,
      html(
        "div",
        { class: "scroller", tabindex: 0, role: "group", "aria-labelledby": `title-${panel.id}`, "data-key": "rows" },
        table,
      ),
      pages > 1 &&
        html(
          "div",
          { class: "pager" },
          count,
          turn("back", "Previous page", page - 1),
          turn("forward", "Next page", page + 1),
        ),
    );
  };
  draw();
  return container;
}
