// What is said above the panels.

import { html, prose } from "./dom.js";

/** @param {string} text */
export function warning(text) {
  return html("p", { class: "notice warning" }, ...prose(text));
}

export function welcome() {
  const steps = [
    "`tokenledger export` sends this machine's Claude Code history. `up` and `dashboard` do that by themselves, so new work appears here as it happens.",
    "`tokenledger setup` switches on Claude Code's telemetry, and the status line that reads your limits.",
    "`tokenledger machine invite` lets another machine log in and send here.",
    "`tokenledger up --demo` shows these dashboards on a made-up month.",
  ];
  return html(
    "div",
    { class: "notice" },
    html("h2", {}, "The ledger has no usage yet"),
    html("ul", {}, ...steps.map((step) => html("li", {}, ...prose(step)))),
  );
}
