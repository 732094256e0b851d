// For the benchmark. It signs in with a link, and then answers each line, an address, with the
// milliseconds from the start of its navigation until the frame after it is fully drawn.

import { createInterface } from "node:readline";

import { launch, WIDE } from "./viewer.js";

const browser = await launch();
const page = await browser.newPage({ viewport: WIDE, timezoneId: "UTC" });
await page.addInitScript(() => {
  window.drawn = new Promise((resolve) => {
    const finish = () => requestAnimationFrame(() => setTimeout(() => resolve(performance.now())));
    const isLoaded = () => document.querySelector('main[aria-busy="false"]');
    new MutationObserver(() => isLoaded() && finish()).observe(document, {
      subtree: true,
      attributeFilter: ["aria-busy"],
    });
    addEventListener("load", () => document.scripts.length === 0 && finish());
  });
});
for await (const address of createInterface({ input: process.stdin })) {
  await page.goto("about:blank");
  await page.goto(address, { waitUntil: "commit" });
  const milliseconds = await page.evaluate(() => window.drawn);
  if (await page.locator(".failure, .warning, .loading:visible").count()) {
    throw new Error(await page.locator("main").textContent());
  }
  console.log(milliseconds);
}
await browser.close();
