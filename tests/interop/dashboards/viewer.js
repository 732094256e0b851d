// A person at a browser, who notices anything that goes wrong on the way.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";

import axe from "axe-core";
import { chromium } from "playwright-core";

import { ZONE } from "./product.js";

export const [WIDE, NARROW] = [1440, 390].map((width) => ({ width, height: 900 }));

export function launch() {
  const executablePath = execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim();
  const quiet = ["gpu", "quic", "background-networking", "component-update", "sync"];
  return chromium.launch({ executablePath, args: quiet.map((feature) => `--disable-${feature}`) });
}

export class Viewer {
  faults = [];
  /** The bodies of its requests. */
  sent = [];

  static async signIn(link) {
    const viewer = new Viewer();
    viewer.browser = await launch();
    const context = await viewer.browser.newContext({ viewport: WIDE, locale: "en-US", timezoneId: ZONE });
    const page = (viewer.page = await context.newPage());
    page.setDefaultTimeout(60_000);
    viewer.origin = new URL(link).origin;
    page.on("console", (message) => viewer.faults.push(`the console says: ${message.text()}`));
    page.on("pageerror", (error) => viewer.faults.push(error.stack));
    page.on("dialog", (dialog) => viewer.faults.push(`a script ran: ${dialog.message()}`) && dialog.dismiss());
    page.on("request", (request) => {
      viewer.sent.push(request.postData() ?? "");
      if (new URL(request.url()).origin !== viewer.origin) {
        viewer.faults.push(`a request went to ${request.url()}`);
      }
    });
    await page.goto(link);
    await viewer.settled();
    return viewer;
  }

  /** Waits until all is drawn, and fails if anything has gone wrong. */
  async settled({ mayFail = false } = {}) {
    await this.page.waitForSelector('main[aria-busy="false"]');
    await this.page.evaluate(() => new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve))));
    const faults = [...this.faults.splice(0), ...(await this.page.locator(".failure, .warning").allTextContents())];
    assert.deepEqual(mayFail ? [] : faults, [], this.page.url());
  }

  async open(path, options) {
    await this.page.goto(`${this.origin}/dashboards/${path}`);
    await this.settled(options);
  }

  async click(locator) {
    await locator.click();
    await this.settled();
  }

  async back() {
    await this.page.goBack();
    await this.settled();
  }

  async reload() {
    await this.page.reload();
    await this.settled();
  }

  /** Ticks an option of a drop-down, by its label. */
  async choose(variable, label) {
    const menu = this.page.locator(`[data-variable="${variable}"]`);
    await menu.locator(".control").click();
    await this.click(menu.getByRole("button", { name: label, exact: true }));
    await this.page.keyboard.press("Escape");
  }

  parameters() {
    return new URL(this.page.url()).searchParams;
  }

  /** The names of the dashboards, as the tabs have them. */
  tabs() {
    return this.page.locator("nav a").evaluateAll((tabs) => tabs.map((tab) => tab.dataset.key));
  }

  panel(title) {
    return this.page.locator(`.panel[data-title="${title}"]`);
  }

  /** A panel's figures by their labels. */
  tiles(title) {
    const read = (tiles) =>
      tiles.map((tile) => [".label", ".figure"].map((part) => tile.querySelector(part).textContent));
    return this.panel(title).locator(".tile").evaluateAll(read).then(Object.fromEntries);
  }

  /** The rows on a table's present page, each with its cells by their headings. */
  async rows(title) {
    const cells = (rows) => rows.map((row) => [...row.children].map((cell) => cell.textContent));
    const [headings, ...rows] = await this.panel(title).locator("tr").evaluateAll(cells);
    return rows.map((row) => Object.fromEntries(row.map((cell, nth) => [headings[nth], cell])));
  }

  async csv(title) {
    const download = this.page.waitForEvent("download");
    await this.panel(title).getByRole("button", { name: "Download as CSV" }).click();
    return readFileSync(await (await download).path(), "utf8").replace(/^\ufeff/, "");
  }

  async isAccessible() {
    await this.page.evaluate(axe.source);
    const { violations, passes } = await this.page.evaluate("axe.run({ preload: false, resultTypes: ['violations'] })");
    assert.ok(passes.some(({ id }) => id === "color-contrast"));
    const serious = violations.filter(({ impact }) => impact === "serious" || impact === "critical");
    const found = serious.map(({ id, nodes }) => `${id}: ${nodes[0].html} ${nodes[0].failureSummary}`);
    assert.deepEqual(found, [], this.page.url());
  }

  /** Looks at the page in each width and theme, and leaves a picture of each. */
  async lookAllRound(name) {
    for (const [viewport, colorScheme] of [
      [WIDE, "dark"],
      [NARROW, "dark"],
      [NARROW, "light"],
      [WIDE, "light"],
    ]) {
      await this.page.setViewportSize(viewport);
      await this.page.emulateMedia({ colorScheme });
      await this.settled();
      const beyond = await this.page.evaluate(() => document.documentElement.scrollWidth - innerWidth);
      assert.ok(beyond <= 0, `${name} is ${beyond} pixels wider than ${viewport.width}`);
      // Between them, these two have every colour and every layout.
      if ((viewport === WIDE) === (colorScheme === "light")) {
        await this.isAccessible();
      }
      const path = `${process.env.PICTURES}/${name}-${viewport === WIDE ? "wide" : "narrow"}-${colorScheme}.jpg`;
      // Chromium now and then fails to capture a tall page.
      const capture = () => this.page.screenshot({ path, fullPage: true, caret: "initial" });
      await capture().catch(capture);
    }
  }
}

export const usd = (amount) => amount.toLocaleString("en-US", { style: "currency", currency: "USD" });
export const count = (number) => number.toLocaleString("en-US");
