// The browser's part of benchmarks/dashboard.py:  node measure.js CHROMIUM RUN_URL open TURNS | stream SECONDS
// Each measurement is a line of JSON.
import { setTimeout } from "node:timers/promises";
import { token } from "./api.js";
import { close, page, start, step } from "./browser.js";
import { chart, lastStep, seeLine } from "./parts.js";

const [task, amount] = [process.argv[4], Number(process.argv[5])];
const devtools = await page.context().newCDPSession(page);
await page.request.post("/api/v1/session", { data: { token } });

/**
 * The page's clock, which starts at navigation, at the first frame in which each selector finds its text.
 * @param {Record<string, string>} texts
 */
async function timeOf(texts) {
  const time = await page.waitForFunction(
    (wanted) =>
      wanted.every(([selector, text]) => document.querySelector(selector)?.textContent?.includes(text)) &&
      performance.now(),
    Object.entries(texts),
  );
  return Number(await time.jsonValue());
}

async function open() {
  await devtools.send("Network.clearBrowserCache");
  await page.goto(start.href, { waitUntil: "commit" });
  const opened = await timeOf({ ".chart:has(canvas) .readout": "at step 1,000,000", ".log": "step 1000000 loss" });
  await seeLine("Loss");
  const files = await page.evaluate(() => {
    const entries = ["navigation", "resource"].flatMap(
      (type) => /** @type {PerformanceResourceTiming[]} */ (performance.getEntriesByType(type)),
    );
    return entries
      .filter(({ name }) => !name.includes("/api/"))
      .reduce((sum, { transferSize }) => sum + transferSize, 0);
  });
  const asked = await page.evaluate(() => {
    history.replaceState(null, "", "?q=step+999999+");
    return performance.now();
  });
  const search = (await timeOf({ ".found": "1 matching line" })) - asked;
  console.log(JSON.stringify({ open: opened, search, files }));
}

async function stream() {
  await page.goto(start.href);
  await chart("Loss").waitFor();
  for (let seconds = 30; seconds <= amount; seconds += 30) {
    await setTimeout(30_000);
    await devtools.send("HeapProfiler.collectGarbage");
    const [{ usedSize }, { nodes }] = await Promise.all([
      devtools.send("Runtime.getHeapUsage"),
      devtools.send("Memory.getDOMCounters"),
    ]);
    console.log(JSON.stringify({ seconds, step: await lastStep("Loss"), heap: usedSize, nodes }));
  }
}

if (task === "stream") await step("stream", stream, { loads: 1 });
else for (let turn = 0; turn < amount; turn++) await step("open", open, { loads: 1 });
await close();
