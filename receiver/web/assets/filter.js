// The drop-down of one variable.

import { choose } from "./address.js";
import { query } from "./api.js";
import { html, refill } from "./dom.js";
import { Menu } from "./menu.js";

const [MOST_UNSEARCHED, MOST_LISTED] = [8, 200];

export class Filter {
  #menu = new Menu(() => this.#open());
  #list = html("div", { class: "options" });
  #search = html("input", {
    type: "search",
    placeholder: "Search",
    "aria-label": "Search",
    oninput: () => this.#fill(),
  });
  /** @type {Choice[]} */
  #options = [];
  /** @type {string[]} */
  #chosen = [];
  #problem = "";

  /** @param {Variable} variable */
  constructor(variable) {
    this.variable = variable;
    this.element = this.#menu.element;
    this.element.hidden = variable.multi;
    this.element.dataset.variable = variable.name;
    this.#menu.button.prepend(html("span", { class: "label" }, variable.label));
  }

  /** @param {string[]} chosen */
  show(chosen) {
    this.#chosen = chosen;
    const labels = this.#all()
      .filter(([value]) => chosen.includes(value))
      .map(([, label]) => label);
    const none = this.variable.multi ? "All" : "None";
    this.#menu.label.textContent = labels.length > 2 ? `${labels.length} chosen` : labels.join(", ") || none;
    this.#menu.button.classList.toggle("active", this.variable.multi && chosen.length > 0);
    // A filter with one option would do nothing.
    const isIdle = this.variable.multi && this.#options.length < 2 && chosen.length === 0 && !this.#problem;
    this.element.hidden = isIdle && !this.element.contains(document.activeElement);
    if (!this.#menu.box.hidden) {
      this.#fill();
    }
  }

  /**
   * @param {View} view
   * @param {AbortSignal} signal
   * @returns {Promise<string[]>} the first option, if there is one
   */
  async load(view, signal) {
    try {
      const { rows } = await query(`options/${this.variable.name}`, view, signal);
      [this.#options, this.#problem] = [rows.map(([value, label]) => [String(value), String(label)]), ""];
    } catch (error) {
      signal.throwIfAborted();
      [this.#options, this.#problem] = [[], /** @type {Error} */ (error).message];
    }
    this.show(this.#chosen);
    return this.#options.slice(0, 1).map(([value]) => value);
  }

  /**
   * With what is chosen, even if the range has none of it.
   * @returns {Choice[]}
   */
  #all() {
    const unlisted = this.#chosen.filter((value) => !this.#options.some(([listed]) => listed === value));
    const name = (/** @type {string} */ key) =>
      key.replace(/\\(\\|x24|N)/g, (_, it) => ({ x24: "$", N: "(none)" })[String(it)] ?? it);
    return [...unlisted.map((key) => /** @type {Choice} */ ([key, name(key)])), ...this.#options];
  }

  #open() {
    this.#search.value = "";
    refill(this.#menu.box, this.#options.length > MOST_UNSEARCHED && this.#search, this.#list);
    this.#fill();
  }

  #fill() {
    const wanted = this.#search.value.toLowerCase();
    const found = this.#all().filter(([, label]) => label.toLowerCase().includes(wanted));
    // What is chosen is always listed, or it could not be unticked without a search.
    const listed = found.filter(([value], nth) => nth < MOST_LISTED || this.#chosen.includes(value));
    const unlisted = found.length - listed.length;
    const rest = unlisted > 0 ? `Search to find the other ${unlisted.toLocaleString("en-US")}` : "";
    const remark = this.#problem || (found.length === 0 ? "Nothing in this range" : rest);
    refill(
      this.#list,
      this.variable.multi && this.#option("All", "all", this.#chosen.length === 0, []),
      ...listed.map(([value, label]) => {
        const [isChosen, others] = [this.#chosen.includes(value), this.#chosen.filter((other) => other !== value)];
        const next = !this.variable.multi ? [value] : isChosen ? others : [...others, value];
        return this.#option(label, `option-${value}`, isChosen, next);
      }),
      remark && html("p", {}, remark),
    );
  }

  /**
   * @param {string} label
   * @param {string} key
   * @param {boolean} isChosen
   * @param {string[]} next what is chosen after a click
   */
  #option(label, key, isChosen, next) {
    const { name, multi } = this.variable;
    const onclick = () => {
      if (!multi) {
        this.#menu.close();
      }
      // A filter narrows the list of sessions, which may no longer have the one that is shown.
      choose({ "var-session": [], [`var-${name}`]: next });
    };
    return html(
      "button",
      { type: "button", class: multi && "tick", "aria-pressed": String(isChosen), "data-key": key, onclick },
      label,
    );
  }
}
