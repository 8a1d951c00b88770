// The URL is the page of examples/ddp/slow.yaml.
import assert from "node:assert/strict";
import { close, step } from "./browser.js";
import { inspect } from "./inspect.js";
import { click, openSignedIn, region, seeState, table } from "./parts.js";

await step(
  "the straggler is named, and comes first among the ranks",
  async () => {
    await openSignedIn();
    await region("Verdict")
      .getByText(/^straggler on rank 2, node-2/)
      .waitFor();
    assert.match(await table("Time by rank").locator("tbody tr").first().innerText(), /^2\s+node-2.*straggler/s);
  },
  { loads: 1 },
);

await step("the stacks of a run that moves are read on request", async () => {
  await click("Read the stacks");
  await region("Stacks").getByText("drill.py").first().waitFor();
  await inspect("straggler");
});

await step("the times outlast the run", async () => {
  await seeState("succeeded");
  await region("Time by rank").getByText("Rank 2 is the straggler").waitFor();
});

await close();
