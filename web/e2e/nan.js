// The URL is the page of examples/ddp/nan.yaml.
import assert from "node:assert/strict";
import { close, step } from "./browser.js";
import { inspect } from "./inspect.js";
import { chart, openSignedIn, region, seeState } from "./parts.js";

await step(
  "the first NaN is named, and marked on the gradient's chart",
  async () => {
    await openSignedIn();
    await seeState("failed");
    assert.match(
      await region("Verdict").innerText(),
      /Cause\s+nonfinite-gradient\s+Rank\s+2\s+Node\s+node-2\s+Step\s+30\s+Tensor\s+\S*(weight|bias)/,
    );
    await chart("Gradient check").getByText("NaN at step 30").waitFor();
    await inspect("nan");
  },
  { loads: 1 },
);

await close();
