// The address holds the whole state of the page, in Grafana's words where it has any.

/** They go along to every other dashboard. */
const PREFERENCES = ["timezone", "theme", "refresh"];

export const NAVIGATED = "tokenledger-navigated";

export function parameters() {
  return new URLSearchParams(location.search);
}

/** @param {string} url */
export function go(url) {
  if (new URL(url, location.href).href !== location.href) {
    history.pushState(null, "", url);
  }
  dispatchEvent(new Event(NAVIGATED));
}

/** @param {Record<string, string[]>} changes each parameter's new values, if any */
function changed(changes) {
  const next = parameters();
  for (const [name, values] of Object.entries(changes)) {
    next.delete(name);
    values.forEach((value) => next.append(name, value));
  }
  return next;
}

/**
 * @param {string} name
 * @param {URLSearchParams} query
 */
function addressOf(name, query) {
  return query.size > 0 ? `${name}?${String(query).replaceAll("%2F", "/")}` : name;
}

/**
 * Asks for other data, as a new step in the history. Tables go back to their first page.
 * @param {Record<string, string[]>} changes
 */
export function choose(changes) {
  const pages = [...parameters().keys()].filter((name) => name.startsWith("page-"));
  go(addressOf(location.pathname, changed({ ...Object.fromEntries(pages.map((name) => [name, []])), ...changes })));
}

/** @param {TimeRange | RawRange} range */
export function chooseRange({ from, to }) {
  choose({ from: [String(from)], to: [String(to)] });
}

/**
 * Notes how the same data is shown.
 * @param {Record<string, string[]>} changes
 */
export function remember(changes) {
  history.replaceState(null, "", addressOf(location.pathname, changed(changes)));
}

/**
 * The address of a dashboard, with the viewer's preferences added.
 * @param {string} name
 * @param {string[][] | string} query
 */
export function linkTo(name, query) {
  const preferences = [...parameters()].filter(([parameter]) => PREFERENCES.includes(parameter));
  return addressOf(name, new URLSearchParams([...new URLSearchParams(query), ...preferences]));
}

/**
 * Fills in a link of a dashboard's definition for one row.
 * @param {string} url
 * @param {View} view
 * @param {(column: string) => Cell} cell
 */
export function expand(url, view, cell) {
  const [, name, query] = /^\/d\/tokenledger-(\w+)\?(.*)$/.exec(url) ?? [];
  const fill = (/** @type {string} */ _, /** @type {string} */ variable) => {
    if (variable === "__url_time_range") {
      return String(new URLSearchParams({ ...view.raw }));
    }
    if (variable.startsWith("__data.fields.")) {
      return encodeURIComponent(cell(variable.replace("__data.fields.", "")) ?? "");
    }
    return String(new URLSearchParams(view.variables[variable].map((value) => [`var-${variable}`, value])));
  };
  const own = new URLSearchParams(query.replace(/\$\{([\w.]+)(?::\w+)?\}/g, fill));
  // A filter that does not apply there comes back with the next dashboard that has it.
  const filters = [...parameters()].filter(([it]) => it.startsWith("var-") && it !== "var-session" && !own.has(it));
  return linkTo(name, [...own, ...filters, ...(own.has("var-session") ? listRange(view.dashboard, "list-") : [])]);
}

/**
 * Whether it shows one session or run, whose range is not one for the other dashboards.
 * @param {Dashboard} dashboard
 */
export function isAboutOne(dashboard) {
  return dashboard.templating.list.some(({ name }) => name === "session");
}

/**
 * The range that was chosen for the other dashboards, which one about a session keeps as `list-from` and `list-to`.
 * @param {Dashboard} current
 * @param {"" | "list-"} prefix for the parameters that it gives
 */
export function listRange(current, prefix) {
  const kept = isAboutOne(current) ? "list-" : "";
  return ["from", "to"].flatMap((end) =>
    parameters()
      .getAll(kept + end)
      .map((value) => [prefix + end, value]),
  );
}
