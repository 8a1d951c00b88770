// Starts Chromium, and watches its pages for anything that should not happen.
import { chromium } from "playwright-core";

/** Milliseconds. It is long because it only matters when the test is about to fail. */
const patience = 90_000;

/** @param {string} executablePath */
export function launch(executablePath) {
  return chromium.launch({
    executablePath,
    args: [
      "--disable-gpu",
      "--disable-quic",
      "--no-first-run",
      "--disable-background-networking",
      "--disable-component-update",
      "--disable-sync",
    ],
  });
}

/**
 * Opens a page with no cookies. Errors and requests to other hosts are added to `problems`.
 * @param {import("playwright-core").Browser} browser
 * @param {string} origin
 * @param {string[]} problems
 */
export async function openPage(browser, origin, problems) {
  const page = await browser.newPage({ baseURL: origin, viewport: { width: 1280, height: 900 } });
  page.setDefaultTimeout(patience);
  page.on("pageerror", (error) => problems.push(`exception: ${error.stack}`));
  page.on("console", (message) => {
    const { url } = message.location();
    const notSignedIn = url === `${origin}/api/v1/session` && message.text().includes("401");
    if (message.type() === "error" && !notSignedIn) problems.push(`console: ${message.text()} at ${url}`);
  });
  page.on("request", (request) => {
    if (new URL(request.url()).origin !== origin) problems.push(`request to ${request.url()}`);
  });
  return page;
}

/**
 * Returns once `read` has risen twice, so that loading alone cannot account for it.
 * @param {string} what
 * @param {() => Promise<number>} read
 */
export async function seeGrow(what, read) {
  const seen = [await read()];
  for (const deadline = Date.now() + patience; seen.length < 3; ) {
    if (Date.now() > deadline) throw new Error(`${what} did not grow: saw ${seen}`);
    await new Promise((resolve) => setTimeout(resolve, 50));
    const value = await read();
    if (value > Math.max(...seen)) seen.push(value);
  }
}

/**
 * Finds a theme colour on a chart's canvas. For each pixel that has it, it gives [x, y] as fractions of the plot
 * area from its top left corner, so y is negative above the plot.
 * @param {import("playwright-core").Locator} chart
 * @param {string} property
 */
export function pixelsOf(chart, property) {
  return chart.locator("canvas").evaluate((/** @type {HTMLCanvasElement} */ canvas, property) => {
    const hex = getComputedStyle(canvas).getPropertyValue(property);
    const want = [1, 3, 5].map((i) => Number.parseInt(hex.slice(i, i + 2), 16));
    const whole = canvas.getBoundingClientRect();
    const plot = canvas.parentElement?.querySelector(".u-over")?.getBoundingClientRect() ?? whole;
    const data = canvas.getContext("2d")?.getImageData(0, 0, canvas.width, canvas.height).data ?? [];
    /** @type {[number, number][]} */
    const found = [];
    for (let i = 0; i < data.length; i += 4) {
      if ((data[i + 3] ?? 0) < 128 || want.some((channel, k) => Math.abs((data[i + k] ?? 0) - channel) > 8)) continue;
      const [x, y] = [(i / 4) % canvas.width, Math.floor(i / 4 / canvas.width)];
      found.push([(whole.left + x - plot.left) / plot.width, (whole.top + y - plot.top) / plot.height]);
    }
    return found;
  }, property);
}
