// Shows the dashboard that the address names, and keeps it current.

import { choose, NAVIGATED, parameters, remember } from "./address.js";
import * as api from "./api.js";
import { html, iconButton, refill } from "./dom.js";
import { Filter } from "./filter.js";
import { layOut } from "./layout.js";
import { Navigation } from "./navigation.js";
import { warning, welcome } from "./notices.js";
import { RangePicker } from "./range-picker.js";
import { resolve } from "./range.js";
import { Zone } from "./zone.js";

/** @type {Record<string, number>} */
const REFRESH_SECONDS = { off: Infinity, "10s": 10, "30s": 30, "1m": 60, "5m": 300 };
const READING_TIME = 20_000;
/** They have options only in a team workspace. */
const TEAM_FILTERS = ["team", "person"];

const dashboards = await api.dashboards();
const [navigation, rangePicker] = [new Navigation(dashboards), new RangePicker()];
const [title, about] = [html("h1"), html("p")];
const [filterBar, notices, grid] = [html("div", { class: "filters" }), html("div", { role: "status" }), html("div")];
const interval = html(
  "select",
  { class: "control", "aria-label": "Refresh", onchange: () => choose({ refresh: [interval.value] }) },
  ...Object.keys(REFRESH_SECONDS).map((it) => html("option", { value: it }, it === "off" ? "Paused" : `Every ${it}`)),
);
const refresher = html(
  "div",
  { class: "refresh" },
  iconButton("refresh", "Refresh now", { onclick: () => show() }),
  interval,
);
const main = html(
  "main",
  { id: "main", tabindex: -1 },
  html("div", { class: "heading" }, title, about),
  html("div", { class: "toolbar" }, filterBar, rangePicker.element, refresher),
  notices,
  grid,
);
document.body.append(navigation.element, main);

/** @type {{ name: string, filters: Filter[], frames: import("./panel.js").PanelFrame[] } | undefined} */
let page;
let loading = new AbortController();
let [loadedAt, touchedAt] = [0, 0];

/** @param {string} name */
function open(name) {
  const dashboard = dashboards[name];
  const [{ sections, frames }, filters] = [layOut(dashboard), dashboard.templating.list.map((it) => new Filter(it))];
  const hadFocus = grid.contains(document.activeElement);
  [title.textContent, about.textContent] = [dashboard.title, dashboard.description];
  document.title = `${dashboard.title} · tokenledger`;
  filterBar.replaceChildren(...filters.map(({ element }) => element));
  grid.replaceChildren(...sections);
  scrollTo(0, 0);
  if (hadFocus) {
    main.focus({ preventScroll: true });
  }
  return { name, filters, frames };
}

/**
 * @param {string} name
 * @returns {{ view: View, problems: string[] }} with the default for whatever the address gets wrong
 */
function readAddress(name) {
  const [dashboard, given, problems] = [dashboards[name], parameters(), /** @type {string[]} */ ([])];
  const zoneName = given.get("timezone") ?? String(document.documentElement.dataset.timezone);
  let zone;
  try {
    zone = new Zone(zoneName);
  } catch {
    zone = new Zone("browser");
    problems.push(`This browser does not know the time zone ${zoneName}, so times are in its own.`);
  }
  let raw = { from: given.get("from") ?? dashboard.time.from, to: given.get("to") ?? dashboard.time.to };
  if (!resolve(raw, zone)) {
    problems.push(`From ${raw.from} to ${raw.to} is not a time range, so this is the usual one.`);
    raw = dashboard.time;
  }
  const chosen = (/** @type {Variable} */ { name, multi }) =>
    given
      .getAll(`var-${name}`)
      .filter((value) => value && value !== "$__all")
      .slice(0, multi ? undefined : 1);
  const variables = Object.fromEntries(dashboard.templating.list.map((it) => [it.name, chosen(it)]));
  return {
    view: { name, dashboard, raw, range: /** @type {TimeRange} */ (resolve(raw, zone)), zone, variables },
    problems,
  };
}

/**
 * @param {NonNullable<typeof page>} page
 * @param {View} view
 * @param {AbortSignal} signal
 */
async function load({ filters, frames }, view, signal) {
  // With no session chosen the first is shown, and an empty list must not stand for all of them.
  const unchosen = filters.filter(({ variable }) => !variable.multi && view.variables[variable.name].length === 0);
  for (const filter of unchosen) {
    const first = await filter.load(view, signal);
    view.variables[filter.variable.name] = first.length > 0 ? first : ["\\N"];
    remember({ [`var-${filter.variable.name}`]: first });
    filter.show(first);
    navigation.show(view.name);
  }
  const applies = (/** @type {Filter} */ { variable }) => navigation.hasTeams || !TEAM_FILTERS.includes(variable.name);
  const rest = filters.filter((filter) => !unchosen.includes(filter) && applies(filter));
  await Promise.all([...frames, ...rest].map((part) => part.load(view, signal)));
}

/** @param {boolean} isOtherData the figures on the screen are not what the address now asks for */
async function show(isOtherData = false) {
  loading.abort();
  const { signal } = (loading = new AbortController());
  const name = location.pathname.slice(location.pathname.lastIndexOf("/") + 1);
  const shown = (page = page?.name === name ? page : open(name));
  const { view, problems } = readAddress(name);
  navigation.show(name);
  rangePicker.show(view);
  const refresh = parameters().get("refresh") ?? "";
  interval.value = Object.hasOwn(REFRESH_SECONDS, refresh) ? refresh : view.dashboard.refresh;
  shown.filters.forEach((filter) => filter.show(view.variables[filter.variable.name]));
  shown.frames.forEach((frame) => isOtherData && frame.outdate());
  main.setAttribute("aria-busy", "true");
  const tell = (/** @type {HTMLElement[]} */ ...more) => {
    const next = html("div", {}, ...problems.map(warning), ...more);
    // A screen reader would read it out again.
    return next.textContent === notices.textContent || refill(notices, next);
  };
  try {
    const { hasUsage, hasTeams, cannotResolve } = await api.ledger(signal);
    if (hasTeams !== navigation.hasTeams) {
      navigation.hasTeams = hasTeams;
      navigation.show(name);
    }
    const stale = cannotResolve ? [warning(`The latest usage may be missing: ${cannotResolve}`)] : [];
    tell(...stale, ...(hasUsage ? [] : [welcome()]));
    await load(shown, view, signal);
  } catch (error) {
    if (!signal.aborted) {
      tell(warning(/** @type {Error} */ (error).message));
      shown.frames.forEach((frame) => frame.fail(/** @type {Error} */ (error)));
    }
  }
  if (!signal.aborted) {
    loadedAt = Date.now();
    main.setAttribute("aria-busy", "false");
  }
}

for (const event of [NAVIGATED, "popstate"]) {
  addEventListener(event, () => show(true));
}
for (const event of ["pointermove", "keydown"]) {
  addEventListener(event, () => (touchedAt = Date.now()));
}
// A page that nobody sees asks for nothing, so a ClickHouse service may sleep.
setInterval(() => {
  const isDue = Date.now() - loadedAt >= 1000 * REFRESH_SECONDS[interval.value];
  // Drawing a chart again would take its tooltip or selection from whoever is using it.
  const isInUse = document.querySelector(".pointed") && Date.now() - touchedAt < READING_TIME;
  if (isDue && !isInUse && !document.hidden && main.getAttribute("aria-busy") === "false") {
    void show();
  }
}, 1000);
void show();
