// Uses the dashboard of four nodes with two stand-in GPUs each. node-2 has a slow rail, and node-4's GPU 1 has fallen
// off the bus by the time that the Go test has carried out the line that starts with "request:".
import assert from "node:assert/strict";
import { close, eventually, page, seeGrow, step } from "./browser.js";
import { inspect } from "./inspect.js";
import {
  cancel,
  chart,
  click,
  goTo,
  lastStep,
  pixelsOf,
  region,
  seeLine,
  seeState,
  submitAndOpen,
  table,
  token,
} from "./parts.js";

await step(
  "a benchmark on GPUs streams its bandwidth, and says over what",
  async () => {
    await page.request.post("/api/v1/session", { data: { token } });
    await page.goto("/");
    const bench = { min_bytes: "4K", max_bytes: "4M", step_bytes: "4K", iters: 100 };
    await submitAndOpen({ kind: "bench", name: "gpu-sweep", bench, env: { NCCL_NET: "IB" } });
    await seeGrow("the table", async () => Number(await table("Sweep rows").getAttribute("aria-rowcount")));
    await eventually(async () => assert.ok((await pixelsOf(chart("Bus bandwidth"), "--accent")).length > 50));
    await region("Verdict").getByText("IB, without GPUDirect").waitFor();
    await cancel();
  },
  { loads: 1 },
);

await step("training on GPUs streams its loss and its gradient checks", async () => {
  await submitAndOpen({ kind: "train", name: "gpu-training", train: { model: "repeated_mlp", steps: 1e7 } });
  for (const name of ["Loss", "Gradient check"]) {
    await seeGrow(name, () => lastStep(name));
    await seeLine(name);
  }
  await chart("Gradient check").getByText("No NaN or Inf in any step").waitFor();
  assert.match(await region("Verdict").innerText(), /Device\s+cuda/);
  await cancel();
});

await step("a diagnosis names the slow rail, and shows what it was held to", async () => {
  const diagnose = { bytes: "64K", matrix: 32, memory: "1M" };
  await submitAndOpen({ kind: "diagnose", name: "gpu-diagnosis", nodes: 4, ranks_per_node: 2, diagnose });
  await seeState("failed");
  assert.match(await table("Node verdicts").innerText(), /slow\s+node-2\s.*port mlx5_1\/1/s);
  assert.match(await table("Pairs that failed").innerText(), /node-2.*mlx5_1\/1\s+25/s);
  assert.match(await table("What a healthy pair reaches").innerText(), /mlx5_1\/1\s+neighbours\s+50/);
  assert.match(await table("GPU figures").innerText(), /node-1\s+600/);
  await inspect("gpu-diagnosis");
});

await step("a GPU that is withheld on a ready node is shown, and can be offered again", async () => {
  console.log("request: break a GPU");
  await goTo("Nodes");
  await table("Nodes").getByText("Xid 79 on GPU 1").waitFor();
  await goTo("node-4");
  assert.match(await region("Health").innerText(), /Ready.*Withheld\s+slot 1/s);
  await inspect("gpu-node");
  await click("Resume");
  await region("Health").getByText("2 of 2 free").waitFor();
});

await close();
