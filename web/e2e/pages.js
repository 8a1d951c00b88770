// Inspects the pages that no other script does. The Go test has made the runs, under the names used here.

import { token } from "./api.js";
import { close, page, step } from "./browser.js";
import { inspect } from "./inspect.js";
import { chart, click, goTo, region, table } from "./parts.js";

/** @param {string} text */
const logged = (text) => region("Logs").getByText(text, { exact: true }).first();
/** @param {string} text */
const inVerdict = (text) => region("Verdict").getByText(text).first();

/**
 * Each run's name, and what shows that its page has its data.
 * @type {Record<string, import("playwright-core").Locator[]>}
 */
const runPages = {
  failure: [inVerdict("failed"), chart("Gradient check").getByText("NaN at step 5")],
  batch: [inVerdict("batch job"), logged("from a step")],
  shell: [inVerdict("ringside shell --attach"), page.getByLabel("Beside rank")],
  queued: [inVerdict("waiting for 2 nodes")],
};

await step(
  "the sign-in page is accessible",
  async () => {
    await page.goto("/nowhere");
    await page.getByLabel("Token").fill(token);
    await inspect("sign-in");
  },
  { loads: 1, errors: /^console: .*401.*\/api\/v1\/session$/ },
);

await step("so is the page of a path that leads nowhere", async () => {
  await click("Sign in");
  await page.getByRole("heading", { name: "There is no such page" }).waitFor();
  await inspect("no-such-page");
});

for (const [name, signs] of Object.entries(runPages)) {
  await step(`so is the page of the run "${name}"`, async () => {
    await goTo("Runs");
    await table("Runs").getByRole("link", { name, exact: true }).click();
    for (const sign of signs) await sign.waitFor();
    await inspect(`run-${name}`);
  });
}

await step("so is the page of a job array", async () => {
  await goTo("Groups");
  await table("Groups").getByRole("link", { name: "array" }).click();
  await chart("Loss").locator("canvas").waitFor();
  await inspect("array");
});

await close();
