// A button that opens a box beneath it.

import { html, icon } from "./dom.js";

export class Menu {
  /** @param {() => void} onOpen fills `box` */
  constructor(onOpen) {
    this.label = html("span", { class: "chosen" });
    this.button = html(
      "button",
      { type: "button", class: "control", "aria-expanded": "false" },
      this.label,
      icon("open"),
    );
    this.box = html("div", { class: "box", hidden: true, tabindex: -1 });
    this.element = html("div", { class: "menu" }, this.button, this.box);
    this.button.onclick = () => {
      if (this.#toggle(Boolean(this.box.hidden))) {
        onOpen();
        // It opens to the left if there is no room on the right.
        this.box.style.translate = "";
        const beyond = this.box.getBoundingClientRect().right + 12 - document.documentElement.clientWidth;
        this.box.style.translate = `${-Math.max(beyond, 0)}px`;
        (this.#stops()[0] ?? this.box).focus();
      }
    };
    this.element.onkeydown = (event) => this.#onKey(event);
    // Safari gives a clicked button no focus, so a click elsewhere is watched for as well.
    this.element.addEventListener("focusout", ({ relatedTarget }) => relatedTarget && this.#leave(relatedTarget));
    this.closeOnClick = (/** @type {Event} */ { target }) => this.#leave(target);
  }

  close() {
    this.#toggle(false);
    this.button.focus();
  }

  /** @param {EventTarget | null} target */
  #leave(target) {
    if (!this.element.contains(/** @type {Node} */ (target))) {
      this.#toggle(false);
    }
  }

  /** @param {boolean} isOpen */
  #toggle(isOpen) {
    this.box.hidden = !isOpen;
    this.button.setAttribute("aria-expanded", String(isOpen));
    document[isOpen ? "addEventListener" : "removeEventListener"]("pointerdown", this.closeOnClick);
    return isOpen;
  }

  #stops() {
    return /** @type {HTMLElement[]} */ ([...this.box.querySelectorAll("button, input")]);
  }

  /** @param {KeyboardEvent} event */
  #onKey(event) {
    const [step, target] = [{ ArrowDown: 1, ArrowUp: -1 }[event.key], /** @type {HTMLElement} */ (event.target)];
    if (event.key === "Escape" && !this.box.hidden) {
      this.close();
    } else if (step && !this.box.hidden && !target.matches("[type=datetime-local]")) {
      event.preventDefault();
      const stops = this.#stops();
      stops.at((stops.indexOf(target) + step) % stops.length)?.focus();
    }
  }
}
