// Holds a page to the rules of accessibility and of small screens.
import assert from "node:assert/strict";
import axe from "axe-core";
import { eventually, page } from "./browser.js";

/** A folder that gets a picture of every page, for a person to look at. */
const pictures = process.env.DASHBOARD_SCREENSHOTS;

const screens = /** @type {const} */ ([
  { colorScheme: "dark", width: 400 },
  ...(pictures ? [/** @type {const} */ ({ colorScheme: "dark", width: 1280 })] : []),
  { colorScheme: "light", width: 1280 },
]);

/** @param {string} name */
export async function inspect(name) {
  if (!(await page.evaluate(() => "axe" in window))) await page.evaluate(axe.source);
  for (const { colorScheme, width } of screens) {
    await page.emulateMedia({ colorScheme });
    await page.setViewportSize({ width, height: 900 });
    await eventually(async () =>
      assert.equal(
        await page.evaluate(() => document.documentElement.scrollWidth - innerWidth > 0),
        false,
        `${name} is too wide`,
      ),
    );
    if (pictures) await page.screenshot({ path: `${pictures}/${name}-${colorScheme}-${width}.png`, fullPage: true });
    /** @type {axe.AxeResults} */
    const { violations } = await page.evaluate("axe.run({ resultTypes: ['violations'], preload: false })");
    const serious = violations.filter(({ impact }) => impact === "serious" || impact === "critical");
    assert.deepEqual(
      serious.flatMap(({ id, nodes }) => nodes.map(({ html }) => `${name}, ${colorScheme}: ${id} in ${html}`)),
      [],
    );
  }
}

/**
 * For a state that adds little to the pages that are always inspected.
 * @param {string} name
 */
export async function inspectIfPictured(name) {
  if (pictures) await inspect(name);
}
