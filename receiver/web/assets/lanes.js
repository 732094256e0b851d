// A state timeline: a labelled lane for each series, with a bar wherever it has a value.

import { html, svg } from "./dom.js";
import { colourOf, mapped } from "./fields.js";
import { axisWidth, drawPlot, fittedRange, reading } from "./plot.js";
import { seriesOf } from "./series.js";

/** @import { Plot } from "./plot.js" */

const [LANE_HEIGHT, BAR_HEIGHT, LETTER_WIDTH] = [28, 18, 7];

/** @type {Draw} */
export function drawLanes(panel, frame, view) {
  const { times, series } = seriesOf(panel, frame);
  const field = panel.fieldConfig.defaults;
  const state = (/** @type {number | null} */ value) => mapped(field, value)?.text ?? "";

  /** @type {Plot["draw"]} */
  const draw = ({ x, left, right, top }) =>
    series.flatMap(({ name, values }, lane) => {
      const middle = top + (lane + 0.5) * LANE_HEIGHT;
      const room = Math.floor(left / LETTER_WIDTH);
      const label = name.length > room ? `${name.slice(0, room - 1)}…` : name;
      const bar = (/** @type {number} */ value, /** @type {number} */ nth) => {
        const width = Math.max(x(times[nth + 1] ?? times[nth]) - x(times[nth]), 2);
        const box = { x: x(times[nth]), y: middle - BAR_HEIGHT / 2, width, height: BAR_HEIGHT };
        return svg("rect", { ...box, class: "bars joined", "--colour": colourOf(field, value) });
      };
      return [
        svg("path", { class: "grid", d: `M${left} ${middle}H${right}` }),
        svg("text", { x: left - 8, y: middle + 4, "text-anchor": "end", class: "lane" }, label),
        ...values.flatMap((value, nth) => (value === null ? [] : [bar(value, nth)])),
      ];
    });
  /** @type {Plot["tooltip"]} */
  const tooltip = (nth) => {
    const working = series.filter(({ values }) => values[nth] !== null);
    return [
      html("strong", {}, `From ${view.zone.format(times[nth], "HH:mm:ss")}`),
      ...working.map(({ name, values }) => reading(colourOf(field, values[nth]), name, state(values[nth]))),
      working.length === 0 && html("p", {}, "No subagent"),
    ];
  };
  /** @type {Plot} */
  const plot = {
    label: panel.title,
    range: fittedRange(view, times[0], times[times.length - 1]),
    height: series.length * LANE_HEIGHT + 36,
    left: axisWidth(field),
    span: 0,
    zoomsTo: "s",
    times,
    draw,
    tooltip,
  };
  const states = [...new Set(series.flatMap(({ values }) => values))].filter((value) => value !== null).sort();
  const entries = states.map((value) =>
    html("span", { class: "name", "--colour": colourOf(field, value) }, state(value)),
  );
  return html("div", { class: "chart bottom" }, drawPlot(plot, view), html("div", { class: "legend" }, ...entries));
}
