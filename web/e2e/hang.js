// The URL is the page of the README's drill, which is that of examples/ddp/hang.yaml. The Go test carries out the line that starts with "request:".
import assert from "node:assert/strict";
import { close, page, seeGrow, step } from "./browser.js";
import { inspectIfPictured } from "./inspect.js";
import { chart, lastStep, openSignedIn, region, seeState, table } from "./parts.js";

const warning = region("Verdict").getByText(/^hang on rank 2, node-\d/);

await step(
  "the hang is named, and its rank's stack comes first with no request",
  async () => {
    await openSignedIn();
    await warning.waitFor();
    await region("Ranks by wait").getByText("4 ranks: 3 waiting, 1 busy").waitFor();
    const groups = region("Stacks").getByRole("listitem");
    assert.match(await groups.first().innerText(), /^Rank 2 hang\s+next_batch drill\.py:\d+/s);
    assert.match(await groups.last().innerText(), /^3 ranks.*0–1, 3.*library frames/s);
  },
  { loads: 1 },
);

await step("the rank's own series are a click away", async () => {
  await table("Time by rank").getByRole("button", { name: "2", exact: true }).click();
  for (const name of ["Step time", "Waiting for other ranks", "Communicated"]) {
    await chart(name).getByText("at step 29").waitFor();
  }
  await chart("A typical step")
    .getByText(/Computing \d+ ms/)
    .waitFor();
  await inspectIfPictured("hang");
});

await step("the warning and the stacks go when the rank moves on", async () => {
  console.log("request: resume");
  await warning.waitFor({ state: "hidden" });
  await page.getByRole("button", { name: "Read the stacks" }).waitFor();
  await seeGrow("the rank's step time", () => lastStep("Step time"));
  await region("Ranks by wait").getByText("4 ranks", { exact: true }).waitFor();
  await seeState("running");
});

await close();
