// Draws each dashboard in Chromium, fails on any error, and saves a picture.
// Arguments: Chromium, the preview's address, the folder for pictures, and the dashboards' files.

import { existsSync, readFileSync } from "node:fs";
import { basename, dirname } from "node:path";

import type { Panel, VariableModel } from "@grafana/schema";
import { chromium, type Page } from "playwright-core";

import { panelsOf } from "./preview/panels-of";

const [executablePath, address, pictures, ...paths] = process.argv.slice(2);
const WIDTH = 1440;
const ROW_PIXELS = 38;
const CONTROLS_PIXELS = 72;

interface Definition {
  name: string;
  uid: string;
  panels: Panel[];
  templating: { list: VariableModel[] };
}

function read(path: string): Definition {
  return { name: basename(path, ".json"), ...JSON.parse(readFileSync(path, "utf8")) };
}

/** The variable of a dashboard that is about one thing, such as a session. */
function subject(dashboard: Definition): string | undefined {
  return dashboard.templating.list.find((variable) => variable.type === "query" && !variable.multi)?.name;
}

/** The links of the dashboards drawn so far. */
const links: string[] = [];

/** A dashboard about one thing is opened as a viewer would open it, by a link. */
function pathTo(dashboard: Definition): string {
  const leadsHere = (link: string) => link.startsWith(`/d/${dashboard.uid}?`) && link.includes(`var-${subject(dashboard)}=`);
  // The demo's month has no month before it to compare with.
  return links.find(leadsHere) ?? `/d/${dashboard.uid}${dashboard.name === "overview" ? "?from=now-13d/d&to=now/d" : ""}`;
}

/** Returns what went wrong. */
async function draw(page: Page, dashboard: Definition): Promise<string[]> {
  const [name, panels] = [dashboard.name, panelsOf(dashboard)];
  const rows = Math.max(...panels.map(({ gridPos }) => gridPos!.y + gridPos!.h));
  await page.setViewportSize({ width: WIDTH, height: rows * ROW_PIXELS + CONTROLS_PIXELS });

  const faults: string[] = [];
  let queries = 0;
  page.removeAllListeners();
  page.on("response", (response) => (queries += Number(response.url().endsWith("/query"))));
  const failed = new Promise((resolve) => page.on("pageerror", (error) => resolve(faults.push(error.message))));
  await page.goto(address + pathTo(dashboard));
  await Promise.race([failed, page.waitForFunction("window.isLoaded?.()")]);
  // Charts draw once their legends have been measured.
  await page.waitForLoadState("networkidle");
  await page.waitForTimeout(300);
  // Chromium now and then fails to capture a tall page.
  const capture = () => page.screenshot({ path: `${pictures}/${name}.png`, fullPage: true });
  await capture().catch(capture);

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
  const found = await page.locator('a[href^="/d/"]').evaluateAll((all) => all.map((a) => a.getAttribute("href")!));
  for (const link of new Set(found)) {
    const target = `${dirname(paths[0])}/${link.match(/tokenledger-([^?]*)/)?.[1]}.json`;
    if (!existsSync(target) || /\$(\{|%7B)|=(&|$)/.test(link)) {
      faults.push(`a link is broken: ${link}`);
    }
  }
  links.push(...found);
  console.log(`${name}: ${drawn} panels, ${queries} queries, ${found.length} links, ${faults.length} faults`);
  return faults.map((fault) => `${name}: ${fault}`);
}

const quiet = ["gpu", "quic", "background-networking", "component-update", "sync"];
const browser = await chromium.launch({ executablePath, args: quiet.map((feature) => `--disable-${feature}`) });
try {
  const page = await browser.newPage({ locale: "en-US", timezoneId: "UTC" });
  page.setDefaultTimeout(180_000);
  await page.route((url) => url.hostname !== "127.0.0.1", (route) => route.abort());
  const dashboards = paths.map(read).sort((a, b) => Number(!!subject(a)) - Number(!!subject(b)));
  for (const dashboard of dashboards) {
    for (const fault of await draw(page, dashboard)) {
      console.error(fault);
      process.exitCode = 1;
    }
  }
} finally {
  await browser.close();
}
