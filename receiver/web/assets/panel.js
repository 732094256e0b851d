// A panel's frame: its title, its explanation, and its loading, empty and failed states.

import { query } from "./api.js";
import { drawChart } from "./chart.js";
import { download } from "./csv.js";
import { html, iconButton, prose, refill } from "./dom.js";
import { drawLanes } from "./lanes.js";
import { drawGauges, drawStat } from "./stat.js";
import { drawTable } from "./table.js";

/** @type {Record<string, Draw>} */
const DRAW = {
  stat: drawStat,
  bargauge: drawGauges,
  table: drawTable,
  timeseries: drawChart,
  trend: drawChart,
  "state-timeline": drawLanes,
};

export class PanelFrame {
  #panel;
  #isOptional;
  #title;
  #body;
  #save;

  /**
   * @param {Panel} panel
   * @param {{ isOptional: boolean, level: "h2" | "h3" }} place an optional panel is hidden while it has no rows
   */
  constructor(panel, { isOptional, level }) {
    this.#panel = panel;
    this.#isOptional = isOptional || panel.type === "bargauge";
    this.#title = html(level, { id: `title-${panel.id}` }, titleOf(panel));
    this.#body = html("div", { class: "body loading", "--rows": Math.min(panel.gridPos.h, 12) });
    this.#save = iconButton("download", "Download as CSV", { hidden: true });
    const about = html("p", { class: "about", hidden: true }, ...prose(panel.description));
    const explain = iconButton("info", "What this counts", { "aria-expanded": "false" });
    explain.onclick = () => explain.setAttribute("aria-expanded", String(!about.toggleAttribute("hidden")));
    this.element = html(
      "article",
      { class: "panel", "data-title": panel.title, "--columns": panel.gridPos.w, hidden: isOptional },
      html("header", {}, this.#title, this.#save, explain),
      about,
      this.#body,
    );
  }

  /**
   * @param {View} view
   * @param {AbortSignal} signal
   */
  async load(view, signal) {
    const panel = this.#panel;
    try {
      const frame = await query(`panels/${panel.id}`, view, signal);
      const hasData = frame.rows.length > 0;
      const empty = html("p", { class: "message" }, ...prose(panel.fieldConfig.defaults.noValue ?? ""));
      this.#title.textContent = titleOf(panel, view);
      this.#show(hasData ? DRAW[panel.type](panel, frame, view) : empty, hasData);
      this.#save.onclick = () => download(panel, frame, view, titleOf(panel, view));
      this.element.hidden = this.#isOptional && !hasData;
    } catch (error) {
      if (!signal.aborted) {
        this.fail(/** @type {Error} */ (error));
      }
    }
  }

  /** @param {Error} error */
  fail({ message }) {
    this.#show(
      html("p", { class: "message failure" }, html("strong", {}, "This could not be loaded. "), ...prose(message)),
    );
    this.element.hidden = false;
  }

  /** Dims figures that no longer belong to the range and filters shown. */
  outdate() {
    this.#body.classList.add("outdated");
  }

  /**
   * @param {HTMLElement} content
   */
  #show(content, hasData = false) {
    this.#save.hidden = !hasData || this.#panel.type === "stat" || this.#panel.type === "bargauge";
    this.#body.className = "body";
    refill(this.#body, content);
  }
}

/**
 * @param {Panel} panel
 * @param {View} [view]
 */
function titleOf({ title }, view) {
  return title.replace(/\$\{(\w+):text\}/g, (_, name) => view?.variables[name][0]?.replace("_", " ") ?? "…");
}
