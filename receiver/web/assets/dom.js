// Makes elements. Text only ever becomes a text node, so a name cannot turn into markup.

/** @typedef {Record<string, string | number | boolean | null | undefined | ((event: never) => void)>} Attributes */

/**
 * `onclick` and the like are listeners, and `--name` is a CSS variable.
 * @template {HTMLElement | SVGElement} T
 * @param {T} element
 * @param {Attributes} attributes
 * @param {Content[]} children
 * @returns {T}
 */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") {
      element.addEventListener(name.slice(2), /** @type {EventListener} */ (value));
    } else if (value === null || value === undefined || value === false) {
      continue;
    } else if (name.startsWith("--")) {
      element.style.setProperty(name, String(value));
    } else {
      element.setAttribute(name, value === true ? "" : String(value));
    }
  }
  element.append(...present(children));
  return element;
}

/** @param {Content[]} children */
function present(children) {
  return /** @type {(Node | string)[]} */ (children.filter(Boolean));
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} attributes
 * @param {Content[]} children
 */
export function html(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

/**
 * @param {keyof SVGElementTagNameMap} tag
 * @param {Attributes} attributes
 * @param {Content[]} children
 */
export function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/**
 * Replaces what is in `parent`. The focus and the scroll position pass to the new element with the
 * same `data-key`, so a refresh does not interrupt whoever is using it.
 * @param {Element} parent
 * @param {Content[]} children
 */
export function refill(parent, ...children) {
  const keyed = () => /** @type {NodeListOf<HTMLElement>} */ (parent.querySelectorAll("[data-key]"));
  const active = /** @type {HTMLElement | null} */ (document.activeElement);
  const focused = parent.contains(active) ? active?.dataset.key : undefined;
  const scroller = () => parent.querySelector(".scroller");
  const scrolled = scroller()?.scrollLeft;
  parent.replaceChildren(...present(children));
  if (scrolled) {
    scroller()?.scrollTo({ left: scrolled });
  }
  if (focused) {
    [...keyed()].find((element) => element.dataset.key === focused)?.focus({ preventScroll: true });
  }
}

/**
 * Our own sentences, in which backticks mark commands.
 * @param {string} text
 */
export function prose(text) {
  return text.split("`").map((part, nth) => (nth % 2 ? html("code", {}, part) : part));
}

const ICONS = {
  back: "M15 6l-6 6 6 6",
  forward: "M9 6l6 6-6 6",
  open: "M7 10l5 5 5-5",
  clock: "M12 3a9 9 0 100 18 9 9 0 000-18zm0 4v5l3 2",
  zoomOut: "M11 4a7 7 0 100 14 7 7 0 000-14zm5 12l5 5M8 11h6",
  refresh: "M20 12a8 8 0 11-2.6-5.9M20 4v5h-5",
  info: "M12 3a9 9 0 100 18 9 9 0 000-18zm0 8v5m0-8v.1",
  download: "M12 4v11m-5-4l5 5 5-5M5 20h14",
  theme: "M12 3a9 9 0 100 18 9 9 0 000-18zm0 0v18m0-14l6-1m-6 6l9-1.5M12 17l8-1.5",
  signOut: "M10 4H5v16h5m5-12l4 4-4 4m4-4H9",
};

/** @param {keyof typeof ICONS} name */
export function icon(name) {
  return svg("svg", { class: "icon", viewBox: "0 0 24 24", "aria-hidden": "true" }, svg("path", { d: ICONS[name] }));
}

/**
 * @param {keyof typeof ICONS} name
 * @param {string} label
 * @param {Attributes} attributes
 */
export function iconButton(name, label, attributes) {
  return html(
    "button",
    { type: "button", class: "plain", "aria-label": label, title: label, ...attributes },
    icon(name),
  );
}
