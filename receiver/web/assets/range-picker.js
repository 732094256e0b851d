// Chooses the time range: presets, two times, and steps back, forward and out.

import { chooseRange } from "./address.js";
import { html, icon, iconButton, refill } from "./dom.js";
import { Menu } from "./menu.js";
import { describe, moved, resolve } from "./range.js";

export class RangePicker {
  #menu = new Menu(() => this.#view && this.#open(this.#view));
  /** @type {View | undefined} */
  #view;

  constructor() {
    const move = (/** @type {number} */ start, /** @type {number} */ end) => ({
      onclick: () => this.#view && chooseRange(moved(this.#view, start, end)),
    });
    this.#menu.button.prepend(icon("clock"));
    this.element = html(
      "div",
      { class: "range", role: "group", "aria-label": "Time range" },
      iconButton("back", "Earlier", move(-1, -1)),
      this.#menu.element,
      iconButton("forward", "Later", move(1, 1)),
      iconButton("zoomOut", "Zoom out", move(-0.5, 0.5)),
    );
  }

  /** @param {View} view */
  show(view) {
    this.#view = view;
    this.element.hidden = Boolean(view.dashboard.timepicker.hidden);
    this.#menu.label.textContent = describe(view);
  }

  /** @param {View} view */
  #open({ dashboard, raw, range, zone }) {
    const pick = (/** @type {RawRange | TimeRange} */ chosen) => {
      this.#menu.close();
      chooseRange(chosen);
    };
    const presets = dashboard.timepicker.quick_ranges.map(({ display, from, to }) => {
      const isChosen = String(from === raw.from && to === raw.to);
      return html("button", { type: "button", "aria-pressed": isChosen, onclick: () => pick({ from, to }) }, display);
    });
    const [from, to] = [range.from, range.to + 1].map((time) =>
      html("input", { type: "datetime-local", required: true, value: zone.wall(time).toISOString().slice(0, 16) }),
    );
    const problem = html("p", { role: "alert" });
    const onsubmit = (/** @type {Event} */ event) => {
      event.preventDefault();
      const typed = resolve({ from: from.value, to: to.value }, zone);
      problem.textContent = typed ? "" : "The start must be before the end.";
      return typed && pick({ from: typed.from, to: typed.to - 1 });
    };
    const form = html(
      "form",
      { onsubmit },
      html("label", {}, "From", from),
      html("label", {}, "Until", to),
      html("button", { class: "control active" }, "Apply"),
      problem,
      html("p", {}, `Times are in ${zone.name}.`),
    );
    refill(this.#menu.box, html("div", { class: "ranges" }, html("div", { class: "options" }, ...presets), form));
  }
}
