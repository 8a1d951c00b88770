// The browser of a script that e2e/dashboard_test.go runs as:  node SCRIPT CHROMIUM URL
// Its page is watched for errors, and for requests to other hosts.
import assert from "node:assert/strict";
import { setTimeout } from "node:timers/promises";
import { chromium } from "playwright-core";

/** Milliseconds. It is long because it only matters when the test is about to fail. */
const patience = Number(process.env.DASHBOARD_PATIENCE_MS ?? 60_000);

const [executablePath, url = ""] = process.argv.slice(2);
export const start = new URL(url);

const browser = await chromium.launch({
  executablePath,
  // No name resolves, which keeps Chromium's own services off the network.
  args: ["--disable-gpu", `--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE ${start.hostname}`],
});
const context = await browser.newContext({
  baseURL: start.origin,
  viewport: { width: 1280, height: 900 },
  ignoreHTTPSErrors: start.protocol === "https:", // a test's proxy signs its own certificate
});
context.setDefaultTimeout(patience);
export const page = await context.newPage();

/** @type {string[]} */
let problems = [];
let loads = 0;

/** @param {string} target */
function checkHost(target) {
  if (new URL(target).host !== start.host) problems.push(`request to ${target}`);
}
page.on("request", (request) => checkHost(request.url()));
page.on("websocket", (socket) => checkHost(socket.url()));
page.on("load", () => loads++);
page.on("pageerror", (error) => problems.push(`exception: ${error.stack}`));
page.on("console", (message) => {
  if (message.type() === "error") problems.push(`console: ${message.text()} at ${message.location().url}`);
});

/**
 * Runs one part of a script. Unless it says so, it may neither load a page nor cause an error in the console.
 * @param {string} name
 * @param {() => Promise<void>} act
 * @param {{loads?: number, errors?: RegExp}} expected
 */
export async function step(name, act, expected = {}) {
  const began = Date.now();
  try {
    await act();
    assert.deepEqual(
      problems.filter((problem) => !expected.errors?.test(problem)),
      [],
    );
    assert.equal(loads, expected.loads ?? 0, "page loads");
  } catch (error) {
    const text = await page.locator("body").innerText();
    console.error(`failed: ${name}\n${page.url()} shows:\n${text.slice(0, 3000)}\n${problems.join("\n")}`);
    await close();
    throw error;
  }
  console.log(`ok: ${name} (${Date.now() - began} ms)`);
  problems = [];
  loads = 0;
}

export const close = () => browser.close();

/**
 * Repeats an assertion until it holds.
 * @param {() => Promise<void>} check
 */
export async function eventually(check) {
  for (const deadline = Date.now() + patience; Date.now() < deadline; await setTimeout(50)) {
    try {
      return await check();
    } catch {
      // The last try, below, reports it.
    }
  }
  await check();
}

/**
 * Returns once `read` has risen twice, so that loading alone cannot account for it.
 * @param {string} what
 * @param {() => Promise<number>} read
 */
export async function seeGrow(what, read) {
  /** @type {number[]} */
  const seen = [];
  await eventually(async () => {
    const value = await read();
    if (value > Math.max(...seen)) seen.push(value);
    assert.ok(seen.length >= 3, `${what} did not grow: saw ${seen}`);
  });
}
