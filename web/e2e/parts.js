// The parts of the dashboard, found as a person finds them: by role and name.

import assert from "node:assert/strict";
import { call, token } from "./api.js";
import { eventually, page, start } from "./browser.js";

/** @param {string} name */
export const region = (name) => page.getByRole("region", { name, exact: true });
/** @param {string} name */
export const chart = (name) => page.getByRole("figure", { name, exact: true });
/** @param {string} name */
export const table = (name) => page.getByRole("table", { name, exact: true });
/** @param {string} name */
export const field = (name) => page.getByLabel(name, { exact: true });
/** @param {string} name */
export const click = (name) => page.getByRole("button", { name, exact: true }).click();
/** @param {string} name */
export const goTo = (name) => page.getByRole("link", { name, exact: true }).click();
/** @param {string} state */
export const seeState = (state) => region("Verdict").getByRole("status").getByText(state, { exact: true }).waitFor();

/** @param {string} state */
export const seeNode = (state) => region("Health").getByText(state, { exact: true }).waitFor();

/** @param {string[]} titles */
export const seeCharts = (titles) =>
  eventually(async () => assert.deepEqual(await page.locator(".chart h2").allInnerTexts(), titles));

export const currentPath = () => new URL(page.url()).pathname;

export const logLines = () => region("Logs").locator(".log-line > :last-child").allInnerTexts();

/**
 * The step that a chart's readout names.
 * @param {string} name
 */
export async function lastStep(name) {
  const readout = await chart(name).locator(".readout").innerText();
  return Number(/at step ([\d,]+)/.exec(readout)?.[1]?.replaceAll(",", ""));
}

/**
 * Returns once a chart's line runs from one fraction of its width to another.
 * @param {string} name
 */
export function seeLine(name, from = 0, to = 1) {
  return eventually(async () => {
    const xs = (await pixelsOf(chart(name), "--accent")).map(([x]) => x).sort((a, b) => a - b);
    const [left = Number.NaN, right = Number.NaN] = [xs[0], xs.at(-1)];
    assert.ok(Math.abs(left - from) < 0.02 && Math.abs(right - to) < 0.02, `${name} runs from ${left} to ${right}`);
    const widest = widestGap(xs);
    assert.ok(widest < 0.02, `${name} has a gap of ${widest}`);
  });
}

/** @param {number[]} positions */
export function widestGap(positions) {
  const sorted = positions.toSorted((a, b) => a - b);
  return sorted.reduce((widest, x, i) => Math.max(widest, x - (sorted[i - 1] ?? x)), 0);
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

/** A page may poll, or reopen a stream that the server has closed, before it hears that its session has ended. */
export const signOutErrors = /^console: .*(status of 401|WebSocket connection to .* failed)/;

/** Signs in without the sign-in page, and opens a URL: by default, the one that the script was given. */
export async function openSignedIn(url = start.href) {
  await page.request.post("/api/v1/session", { data: { token } });
  await page.goto(url);
}

/**
 * Signs in on the sign-in page.
 * @param {string} as the token
 */
export async function signIn(as) {
  await field("Token").fill(as);
  await field("Token").press("Enter");
  await page.getByRole("button", { name: "Sign out" }).waitFor();
}

/** @param {string} name */
export async function openRun(name) {
  await goTo("Runs");
  await table("Runs").getByRole("link", { name, exact: true }).click();
  await region("Verdict").waitFor();
}

export async function cancel() {
  await click("Cancel run");
  await click("Yes, cancel it");
  await seeState("cancelled");
}

/**
 * Submits a run, and opens it when it appears in the list. It returns the run's path.
 * @param {{name: string} & Record<string, unknown>} spec
 */
export async function submitAndOpen(spec) {
  await goTo("Runs");
  await table("Runs").or(page.getByText("No runs yet")).waitFor();
  await call("/runs", { nodes: 2, ...spec });
  await goTo(spec.name);
  await region("Verdict").waitFor();
  return currentPath();
}
