// Lays a dashboard's panels out in rows, which wrap on a narrow screen.

import { html } from "./dom.js";
import { PanelFrame } from "./panel.js";

/**
 * A row of Grafana's becomes a section. The panels of a collapsed one are optional.
 * @param {Dashboard} dashboard
 * @returns {{ sections: HTMLElement[], frames: PanelFrame[] }}
 */
export function layOut(dashboard) {
  const sections = [html("section")];
  /** @type {PanelFrame[]} */
  const frames = [];
  const place = (/** @type {Panel} */ panel, /** @type {boolean} */ isOptional) => {
    const section = sections[sections.length - 1];
    if (panel.gridPos.x === 0) {
      section.append(html("div", { class: "row" }));
    }
    const frame = new PanelFrame(panel, { isOptional, level: sections.length > 1 ? "h3" : "h2" });
    section.lastElementChild?.append(frame.element);
    frames.push(frame);
  };
  for (const panel of dashboard.panels) {
    if (panel.type === "row") {
      sections.push(html("section", {}, html("h2", {}, panel.title)));
      panel.panels?.forEach((inner) => place(inner, true));
    } else {
      place(panel, false);
    }
  }
  return { sections, frames };
}
