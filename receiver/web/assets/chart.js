// Stacked bars, lines and points over time.

import { isAboutOne } from "./address.js";
import { valueTicks } from "./axes.js";
import { html, refill, svg } from "./dom.js";
import { textOf } from "./fields.js";
import { axisWidth, drawPlot, fittedRange, reading } from "./plot.js";
import { DAY, HOUR } from "./range.js";
import { drawLegend, isHidden, peak, seriesOf, sum } from "./series.js";
import { formatTick } from "./units.js";

/** @import { Area, Plot } from "./plot.js" */
/** @typedef {(value: number) => number} Scale */

/** Beyond this length of a range, `BUCKET` in `dashboards/src/kit/sql.py` is a day. */
const LONGEST_BY_HOUR = 73 * HOUR + 1000;
const MOST_DOTS = 60;

/**
 * @param {Series[]} series
 * @param {number[]} times
 * @param {number} span
 * @param {Area} area
 * @param {Scale} y
 */
function bars(series, times, span, { x, left, right }, y) {
  const floors = times.map(() => 0);
  return series.map(({ values, colour, field }) => {
    const share = field.custom?.barWidthFactor ?? 1;
    const shapes = values.map((value, nth) => {
      const gap = ((1 - share) * span) / 2;
      const from = Math.max(x(times[nth] + gap), left);
      const to = Math.min(Math.max(x(times[nth] + span - gap), from + (share < 1 ? 3 : 0)), right);
      const floor = floors[nth];
      floors[nth] += Number(value);
      return value && to > from ? `M${from} ${y(floor)}V${y(floors[nth])}H${to}V${y(floor)}Z` : "";
    });
    return svg("path", { class: share < 1 ? "bars" : "bars joined", d: shapes.join(""), "--colour": colour });
  });
}

/**
 * @param {Series} series
 * @param {number[]} times
 * @param {Area} area
 * @param {Scale} y
 */
function line({ values, colour, field: { custom = {} } }, times, { x, left, right, bottom }, y) {
  const points = values.flatMap((value, nth) =>
    value === null ? [] : [[Math.min(Math.max(x(times[nth]), left), right), y(value)]],
  );
  const isStep = custom.lineInterpolation === "stepAfter";
  const path = points
    .map(([at, height], nth) => (nth === 0 ? `M${at} ${height}` : isStep ? `H${at}V${height}` : `L${at} ${height}`))
    .join("");
  const isLine = custom.drawStyle !== "points";
  const hasDots = !isLine || points.length === 1 || (custom.showPoints === "auto" && points.length <= MOST_DOTS);
  const dots = hasDots && points.map(([at, height]) => `M${at} ${height}h0`).join("");
  return svg(
    "g",
    { "--colour": colour },
    isLine && !!custom.fillOpacity && svg("path", { class: "area", d: `${path}V${bottom}H${points[0][0]}Z` }),
    isLine &&
      svg("path", {
        class: "line",
        d: path,
        "stroke-width": custom.lineWidth,
        "stroke-dasharray": custom.lineStyle?.dash.join(" "),
      }),
    dots && svg("path", { class: "line", d: dots, "stroke-width": custom.pointSize ?? 5 }),
  );
}

/**
 * The stretch of time to draw, how long a bar is, and what a zoom is rounded to.
 * @param {Panel} panel
 * @param {Frame} frame
 * @param {number[]} times
 * @param {View} view
 * @returns {Pick<Plot, "range" | "span" | "zoomsTo">}
 */
function timeAxis(panel, frame, times, view) {
  const [{ range }, first, last] = [view, times[0], times[times.length - 1]];
  if (frame.columns[0].name === "bucket") {
    const isByDay = range.to - range.from >= LONGEST_BY_HOUR;
    return { range, span: isByDay ? DAY : HOUR, zoomsTo: isByDay ? "d" : "h" };
  }
  const hasBars = panel.fieldConfig.defaults.custom?.drawStyle === "bars";
  const gaps = times.slice(1).map((time, nth) => time - times[nth]);
  if (panel.type === "trend") {
    return { range: { from: first, to: last }, span: 0, zoomsTo: undefined };
  }
  if (isAboutOne(view.dashboard)) {
    const span = hasBars ? peak(gaps) : 0;
    return { range: fittedRange(view, first, last + span), span, zoomsTo: "s" };
  }
  // Such bars are five-hour blocks, with single hours between them.
  return { range, span: hasBars ? gaps.reduce((least, gap) => Math.min(least, gap), 5 * HOUR) : 0, zoomsTo: "s" };
}

/**
 * What a series reads at a time. A line has a level between its points too.
 * @param {Series} series
 * @param {number} nth
 */
function readingAt({ values, field }, nth) {
  const isStep = field.custom?.drawStyle === "line" && field.custom.lineInterpolation === "stepAfter";
  return isStep ? (values.findLast((value, place) => place <= nth && value !== null) ?? null) : values[nth];
}

/** @type {Draw} */
export function drawChart(panel, frame, view) {
  const { times, series: all } = seriesOf(panel, frame);
  const [axis, { defaults }] = [timeAxis(panel, frame, times, view), panel.fieldConfig];
  const { stacking, drawStyle, axisLabel } = defaults.custom ?? {};
  const [hasBars, isShares] = [drawStyle === "bars", stacking?.mode === "percent"];
  const container = html("div", { class: `chart ${panel.options.legend?.placement}` });
  const whose = panel.type === "trend" && frame.rows[0].find((cell) => typeof cell === "string");

  const draw = () => {
    const series = all.filter((it) => !isHidden(panel, it));
    const totals = times.map((_, nth) => sum((isShares ? all : series).map(({ values }) => values[nth])));
    const top = isShares ? 1 : (all[0]?.field.max ?? peak(hasBars ? totals : series.map(({ values }) => peak(values))));
    const unit = isShares ? { unit: "percentunit" } : defaults;
    const ticks = valueTicks(top, unit.unit === "locale");
    const asShares = (/** @type {Series} */ it) => ({
      ...it,
      values: it.values.map((value, nth) => Number(value) / totals[nth]),
    });

    /** @type {Plot["draw"]} */
    const drawData = (area) => {
      const y = (/** @type {number} */ value) =>
        area.bottom - (value / ticks[ticks.length - 1]) * (area.bottom - area.top);
      const grid = ticks.flatMap((tick) => [
        svg("path", { class: "grid", d: `M${area.left} ${y(tick)}H${area.right}` }),
        svg("text", { x: area.left - 8, y: y(tick) + 4, "text-anchor": "end" }, formatTick(tick, unit, view.zone)),
      ]);
      const title = {
        transform: `translate(${area.left - 56} ${(area.top + area.bottom) / 2}) rotate(-90)`,
        "text-anchor": "middle",
      };
      // A bucket's point is in its middle, as its label is.
      const centres = times.map((time) => time + axis.span / 2);
      return [
        ...grid,
        ...(axisLabel ? [svg("text", title, axisLabel)] : []),
        ...(hasBars
          ? bars(isShares ? series.map(asShares) : series, times, axis.span, area, y)
          : series.map((it) => line(it, centres, area, y))),
      ];
    };
    /** @type {Plot["tooltip"]} */
    const tooltip = (nth) => {
      const isClose = axis.range.to - axis.range.from < DAY && axis.zoomsTo === "s";
      const pattern = axis.zoomsTo === "d" ? "ddd, MMM D" : `ddd, MMM D, HH:mm${isClose ? ":ss" : ""}`;
      const known = series.filter((it) => readingAt(it, nth) !== null);
      return [
        html("strong", {}, view.zone.format(times[nth], pattern)),
        ...known.map((it) => reading(it.colour, it.name, textOf(it.field, readingAt(it, nth), view))),
        hasBars && known.length > 1 && reading(undefined, "Total", textOf(defaults, totals[nth], view)),
      ];
    };
    const height = 36 * panel.gridPos.h - 60;
    const plot = drawPlot(
      { ...axis, label: panel.title, height, left: axisWidth(defaults), times, draw: drawData, tooltip },
      view,
    );
    const legend = drawLegend(panel, all, view, draw);
    legend.append(whose ? html("span", { class: "whose" }, whose) : "");
    refill(container, plot, legend);
  };
  draw();
  return container;
}
