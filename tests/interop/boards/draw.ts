// Draws each board in Chromium, fails on any error, and saves a picture.
// Arguments: Chromium, the preview's address, the folder for pictures, and the boards' files.

import { readFileSync } from "node:fs";
import { basename } from "node:path";

import type { Panel } from "@grafana/schema";
import { chromium, type Page } from "playwright-core";

const [executablePath, address, pictures, ...boards] = process.argv.slice(2);
const WIDTH = 1440;
const ROW_PIXELS = 38;
const CONTROLS_PIXELS = 72;

/** Returns what went wrong. */
async function draw(page: Page, path: string): Promise<string[]> {
  const name = basename(path, ".json");
  const { panels } = JSON.parse(readFileSync(path, "utf8")) as { panels: Panel[] };
  const rows = Math.max(...panels.map(({ gridPos }) => gridPos!.y + gridPos!.h));
  await page.setViewportSize({ width: WIDTH, height: rows * ROW_PIXELS + CONTROLS_PIXELS });

  const faults: string[] = [];
  let queries = 0;
  page.removeAllListeners();
  page.on("response", (response) => (queries += Number(response.url().endsWith("/query"))));
  const failed = new Promise((resolve) => page.on("pageerror", (error) => resolve(faults.push(error.message))));
  await page.goto(`${address}/?board=${name}`);
  await Promise.race([failed, page.waitForFunction("window.isLoaded?.()")]);
  // Charts draw once their legends have been measured.
  await page.waitForLoadState("networkidle");
  await page.waitForTimeout(300);
  await page.screenshot({ path: `${pictures}/${name}.png` });

  const count = (selector: string) => page.locator(selector).count();
  const drawn = await count('section[data-testid^="data-testid Panel header"]');
  if (drawn !== panels.length) {
    faults.push(`${drawn} of ${panels.length} panels were drawn`);
  }
  if (await count('[data-testid="data-testid Panel status error"], [data-testid="data-testid Alert error"]')) {
    faults.push("a panel shows an error");
  }
  if (queries < panels.filter((panel) => panel.targets).length) {
    faults.push(`only ${queries} queries ran`);
  }
  console.log(`${name}: ${drawn} panels, ${queries} queries, ${faults.length} faults`);
  return faults.map((fault) => `${name}: ${fault}`);
}

const quiet = ["gpu", "quic", "background-networking", "component-update", "sync"];
const browser = await chromium.launch({ executablePath, args: quiet.map((feature) => `--disable-${feature}`) });
try {
  const page = await browser.newPage({ locale: "en-US", timezoneId: "UTC" });
  page.setDefaultTimeout(180_000);
  await page.route((url) => url.hostname !== "127.0.0.1", (route) => route.abort());
  for (const path of boards) {
    for (const fault of await draw(page, path)) {
      console.error(fault);
      process.exitCode = 1;
    }
  }
} finally {
  await browser.close();
}
