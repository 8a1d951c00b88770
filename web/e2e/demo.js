// The first look at `ringside up --demo`. The URL is the link that it prints.
import assert from "node:assert/strict";
import { close, eventually, page, start, step } from "./browser.js";
import { chart, goTo, pixelsOf, region } from "./parts.js";

await step(
  "the link signs in, and leaves no secret in the address",
  async () => {
    await page.goto(start.href);
    await region("Slots").waitFor();
    assert.equal(page.url(), `${start.origin}/`);
  },
  { loads: 1 },
);

await step("the demo's benchmark is drawn", async () => {
  await goTo("Runs");
  await goTo("demo: all-reduce");
  await chart("Bus bandwidth").getByText("GB/s on cpu").waitFor();
  await eventually(async () => assert.ok((await pixelsOf(chart("Bus bandwidth"), "--accent")).length > 50));
  await region("Sweep").getByText("median of 9 timings").waitFor();
});

await close();
