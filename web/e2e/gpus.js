// Uses the dashboard of four nodes with two stand-in GPUs and two adapters each, of which node-2 has a slow rail. The
// Go test carries out each line that starts with "request:".
import assert from "node:assert/strict";
import { close, eventually, seeGrow, step } from "./browser.js";
import { inspect, inspectIfPictured } from "./inspect.js";
import {
  cancel,
  chart,
  click,
  goTo,
  lastStep,
  openSignedIn,
  pixelsOf,
  region,
  seeLine,
  seeState,
  submitAndOpen,
  table,
} from "./parts.js";

await step(
  "a benchmark on GPUs streams its bandwidth, and says over what",
  async () => {
    await openSignedIn("/");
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

await step("a node's charts have a line for each GPU and each port, and follow what the worker measures", async () => {
  /**
   * @param {string} name
   * @param {RegExp} readings
   */
  const seeReadout = (name, readings) =>
    eventually(async () => assert.match(await chart(name).locator(".readout").innerText(), readings));
  await goTo("Nodes");
  await goTo("node-3");
  await seeReadout("GPU temperature", /GPU 0 40\s+GPU 1 40\s/);
  await seeReadout("GPU power", /GPU 0 70\s+GPU 1 70\s/);
  await seeReadout("Port up", /mlx5_0\/1 1\s+mlx5_1\/1 1\s/);
  console.log("request: heat a GPU, and give a port errors");
  await seeReadout("GPU temperature", /GPU 0 40\s+GPU 1 71\s/);
  await seeReadout("Port errors", /mlx5_0\/1 0\s+mlx5_1\/1 12\s/);
  for (const name of ["GPU temperature", "Port errors"]) {
    await eventually(async () => {
      const top = async (/** @type {string} */ colour) =>
        Math.min(...(await pixelsOf(chart(name), colour)).map(([, y]) => y));
      const [first, second] = [await top("--accent"), await top("--green")];
      assert.ok(Number.isFinite(first), `${name} lacks its first line`);
      assert.ok(second < first - 0.2, `in ${name}, the second line reaches ${second} and the first ${first}`);
    });
  }
  await chart("GPU temperature").getByText("°C").waitFor();
});

await step("an Xid marks its GPU's slot on the overview, and no other", async () => {
  await goTo("Overview");
  const slots = region("Slots").getByRole("link", { name: "node-4" }).locator("i");
  await eventually(async () => assert.deepEqual(await slots.allInnerTexts(), ["", ""]));
  console.log("request: break a GPU");
  await region("Needs attention").getByText("Xid 79 on GPU 1").waitFor();
  await eventually(async () => assert.deepEqual(await slots.allInnerTexts(), ["", "!"]));
  assert.equal(await region("Slots").locator("i", { hasText: "!" }).count(), 1);
  await inspectIfPictured("gpu-overview");
});

await step("a GPU that is withheld on a ready node is shown, and can be offered again", async () => {
  await goTo("Nodes");
  await table("Nodes").getByText("Xid 79 on GPU 1").waitFor();
  await goTo("node-4");
  assert.match(await region("Health").innerText(), /Ready.*Withheld\s+slot 1/s);
  await inspect("gpu-node");
  await click("Resume");
  await region("Health").getByText("2 of 2 free").waitFor();
});

await close();
