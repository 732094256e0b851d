// The bar at the top: a tab for each dashboard, the theme, and signing out.

import { go, isAboutOne, linkTo, listRange, parameters, remember } from "./address.js";
import { signOut } from "./api.js";
import { html, iconButton, refill } from "./dom.js";

export class Navigation {
  #tabs = html("nav", { "aria-label": "Dashboards" });
  #dashboards;
  /** Without a team workspace, the dashboards about people have no tab. */
  hasTeams = false;

  /** @param {Record<string, Dashboard>} dashboards */
  constructor(dashboards) {
    this.#dashboards = dashboards;
    const logo = html("img", { src: String(new URL("icon.svg", import.meta.url)), alt: "" });
    this.element = html(
      "header",
      { class: "top" },
      html("a", { class: "skip", href: "#main" }, "Skip to the dashboard"),
      html("span", { class: "brand" }, logo, "tokenledger"),
      this.#tabs,
      iconButton("theme", "Switch between light and dark", { onclick: () => this.#switchTheme() }),
      iconButton("signOut", "Sign out", { onclick: () => signOut().finally(() => location.reload()) }),
    );
    document.addEventListener("click", followLink);
  }

  /** @param {string} current */
  show(current) {
    const [all, shown] = [[...parameters()], this.#dashboards[current]];
    const range = all.filter(([name]) => name === "from" || name === "to");
    const filters = all.filter(([name]) => name.startsWith("var-") && name !== "var-session");
    const listed = Object.entries(this.#dashboards).filter(
      ([name, { tags }]) => this.hasTeams || name === current || !tags.includes("teams"),
    );
    const tabs = listed.map(([name, dashboard]) => {
      // A run's value has a comma, and is no session.
      const session = all.filter(([it, value]) => it === "var-session" && (name === current || !value.includes(",")));
      const own = isAboutOne(dashboard) ? [...range, ...session, ...listRange(shown, "list-")] : listRange(shown, "");
      const href = linkTo(name, [...own, ...filters]);
      return html("a", { href, "aria-current": name === current && "page", "data-key": name }, dashboard.title);
    });
    refill(this.#tabs, ...tabs);
    document.documentElement.dataset.theme = parameters().get("theme") ?? "";
    const tab = tabs.find((it) => it.hasAttribute("aria-current"));
    this.#tabs.scrollLeft = Number(tab?.offsetLeft) - this.#tabs.offsetLeft - 80;
  }

  #switchTheme() {
    const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    const other = (document.documentElement.dataset.theme || system) === "dark" ? "light" : "dark";
    remember({ theme: other === system ? [] : [other] });
    // Every link on the page carries the theme.
    go(location.href);
  }
}

/**
 * Opens another dashboard without loading the page again.
 * @param {MouseEvent} event
 */
function followLink(event) {
  const link = /** @type {Element} */ (event.target).closest("a");
  const isPlain = !(event.ctrlKey || event.metaKey || event.shiftKey || event.altKey);
  if (link && isPlain && !link.hash) {
    event.preventDefault();
    go(link.href);
  }
}
