// What every chart has: a time axis, a tooltip, and zooming, by pointer and by keyboard.

import { chooseRange } from "./address.js";
import { timeTicks } from "./axes.js";
import { html, svg } from "./dom.js";
import { startOf } from "./range.js";

/**
 * @typedef {object} Area where the data goes, in pixels
 * @property {(time: number) => number} x
 * @property {number} left
 * @property {number} right
 * @property {number} top
 * @property {number} bottom
 *
 * @typedef {object} Plot
 * @property {string} label
 * @property {TimeRange} range
 * @property {number} height
 * @property {number} left the room for the other axis
 * @property {number[]} times those that have a tooltip, ascending
 * @property {number} span how long each of them stands for, if they are bars
 * @property {"d" | "h" | "s" | undefined} zoomsTo the unit that a zoom is rounded to, if it zooms
 * @property {(area: Area) => SVGElement[]} draw
 * @property {(nth: number) => Content[]} tooltip
 */

const [TOP, RIGHT, AXIS_HEIGHT, TICK_WIDTH, SHORTEST_DRAG] = [10, 10, 24, 68, 6];

/**
 * The room for an axis of names, less on a phone.
 * @param {Field} field
 */
export function axisWidth({ custom }) {
  return Math.min(custom?.axisWidth ?? 52, Math.max(innerWidth / 5, 76));
}

/** @type {WeakMap<View, TimeRange>} */
const fittedRanges = new WeakMap();
const WIDENED = "tokenledger-widened";

/**
 * The charts of one session or run show just its own stretch of time, and all the same stretch.
 * @param {View} view
 * @param {number} from
 * @param {number} to
 */
export function fittedRange(view, from, to) {
  const range = fittedRanges.get(view) ?? { from, to: from + 1000 };
  fittedRanges.set(view, Object.assign(range, { from: Math.min(range.from, from), to: Math.max(range.to, to) }));
  document.querySelectorAll(".plot").forEach((plot) => plot.dispatchEvent(new Event(WIDENED)));
  return range;
}

/**
 * @param {Plot} plot
 * @param {View} view
 */
export function drawPlot(plot, { zone }) {
  const { range, times, span, left, zoomsTo } = plot;
  const canvas = svg("svg", { height: plot.height, "aria-hidden": "true" });
  const [tooltip, cursor] = [html("div", { class: "tooltip", role: "status" }), html("div", { class: "cursor" })];
  const help = `Arrow keys read it${zoomsTo ? "; with Shift they select, and Enter zooms in" : ""}.`;
  const container = html(
    "div",
    { class: "plot", tabindex: 0, role: "group", "aria-label": `${plot.label}. ${help}`, "data-key": "plot" },
    canvas,
    cursor,
    tooltip,
  );
  let width = 0;
  /** The place in `times` that is shown, or -1. */
  let shown = -1;
  /** @type {number | undefined} the time at which a selection began */
  let anchor;

  const scale = () => (width - RIGHT - left) / (range.to - range.from);
  const x = (/** @type {number} */ time) => left + (time - range.from) * scale();
  const clamp = (/** @type {number} */ time) => Math.min(Math.max(time, range.from), range.to);
  const timeAt = (/** @type {PointerEvent} */ event) =>
    clamp(range.from + (event.clientX - container.getBoundingClientRect().left - left) / scale());

  const render = () => {
    const area = { x, left, right: width - RIGHT, top: TOP, bottom: plot.height - AXIS_HEIGHT };
    const isByDay = zoomsTo === "d";
    const labels = timeTicks(range, (area.right - left) / TICK_WIDTH, zone, isByDay).map(({ time, label }) => {
      const at = Math.min(x(time + (isByDay ? span / 2 : 0)), width - 22);
      return svg("text", { x: at, y: plot.height - 6, "text-anchor": "middle" }, label);
    });
    canvas.replaceChildren(...labels, ...plot.draw(area));
  };
  const mark = (/** @type {number} */ from, /** @type {number} */ to) => {
    container.style.setProperty("--from", `${x(clamp(Math.min(from, to)))}px`);
    container.style.setProperty("--to", `${x(clamp(Math.max(from, to)))}px`);
    container.classList.add("pointed");
  };
  const show = (/** @type {number} */ nth) => {
    shown = Math.min(Math.max(nth, 0), times.length - 1);
    const [from, to] = [times[shown], times[shown] + span];
    mark(Math.min(from, anchor ?? from), Math.max(to, anchor === undefined ? to : anchor + span));
    tooltip.replaceChildren(html("div", {}, ...plot.tooltip(shown)));
    const beside = x(from) > width / 2 ? x(from) - tooltip.offsetWidth - 10 : x(to) + 10;
    tooltip.style.left = `${Math.max(0, Math.min(beside, width - tooltip.offsetWidth))}px`;
  };
  const hide = () => {
    [shown, anchor] = [-1, undefined];
    container.classList.remove("pointed");
    tooltip.replaceChildren();
  };
  const zoom = (/** @type {number} */ one, /** @type {number} */ other) => {
    const unit = zoomsTo ?? "s";
    const [from, last] = [Math.min(one, other), Math.max(one, other)].map((time) =>
      startOf(Math.floor(time), unit, zone),
    );
    // A day may have 25 hours.
    const to = startOf(last + { d: 90_000_000, h: 3_600_000, s: 1000 }[unit], unit, zone) - 1;
    hide();
    chooseRange({ from, to });
  };

  container.onpointerdown = (event) => {
    if (zoomsTo && event.button === 0) {
      anchor = timeAt(event);
      container.setPointerCapture(event.pointerId);
    }
  };
  const point = (/** @type {PointerEvent} */ event) => {
    const time = timeAt(event);
    if (anchor !== undefined && event.buttons > 0) {
      tooltip.replaceChildren();
      return mark(anchor, time);
    }
    const distance = (/** @type {number} */ nth) => Math.abs(times[nth] + span / 2 - time);
    anchor = undefined;
    show(times.reduce((best, _, nth) => (distance(nth) < distance(best) ? nth : best), 0));
  };
  container.onpointermove = point;
  container.onpointerup = (event) => {
    const isDrag = anchor !== undefined && Math.abs(x(anchor) - x(timeAt(event))) >= SHORTEST_DRAG;
    return isDrag ? zoom(Number(anchor), timeAt(event)) : point(event);
  };
  // A finger leaves as soon as it is lifted, and the tooltip would go with it.
  container.onpointerleave = (event) => event.pointerType === "mouse" && hide();
  container.onpointercancel = container.onblur = hide;
  container.onkeydown = (event) => {
    const next = { ArrowLeft: (shown < 0 ? times.length : shown) - 1, ArrowRight: shown + 1, Home: 0, End: Infinity }[
      event.key
    ];
    if (next !== undefined && !event.altKey && !event.metaKey) {
      event.preventDefault();
      anchor = event.shiftKey && zoomsTo ? (anchor ?? times[shown]) : undefined;
      show(next);
    } else if (event.key === "Enter" && zoomsTo && shown >= 0 && (anchor !== undefined || zoomsTo !== "s")) {
      zoom(anchor ?? times[shown], times[shown]);
    } else if (event.key === "Escape") {
      hide();
    }
  };

  const observer = new ResizeObserver(([{ contentRect }]) => {
    if (!container.isConnected) {
      observer.disconnect();
    } else if (contentRect.width !== width && contentRect.width > left + RIGHT) {
      width = contentRect.width;
      render();
    }
  });
  observer.observe(container);
  container.addEventListener(WIDENED, () => width > 0 && render());
  return container;
}

/**
 * One line of a tooltip.
 * @param {string | undefined} colour
 * @param {string} name
 * @param {string} value
 */
export function reading(colour, name, value) {
  const label = html("span", { class: colour && "name", "--colour": colour }, name);
  return html("p", {}, label, html("b", {}, value));
}
