// The page of a run under a launcher. The run is real; its warnings, its 16,384 world ranks and their stacks are simulated here.
import assert from "node:assert/strict";
import { call, submitRun } from "./api.js";
import { close, eventually, page, step } from "./browser.js";
import { inspect } from "./inspect.js";
import { chart, click, openSignedIn, pixelsOf, region, seeState, table } from "./parts.js";

const worldSize = 16_384;
const culprit = 9001;
const everyone = Array.from({ length: worldSize }, (_, rank) => rank);

const command = `echo "[rank${culprit}]: opening a shard"; echo "[rank0]: step 1"; sleep 600`;
const id = await submitRun({ kind: "command", name: "simulated", launch: "per_node", command });
const map = chart("Map of ranks");
const readout = region("Ranks by wait").getByRole("status");

/**
 * Has the page's requests to one of the run's routes answered with this.
 * @param {string} route
 * @param {object} json
 */
const simulate = (route, json) => page.route(`**/runs/${id}/${route}`, (request) => request.fulfill({ json }));

/** @param {(rank: number) => object} changes */
function timesOf(changes) {
  const ranks = everyone.map((rank) => ({
    world_rank: rank,
    node: `node-${rank >> 3}`,
    working_seconds: 0.4,
    data_seconds: 0.05,
    waiting_seconds: 0.19 + (rank % 11) / 1000,
    ...changes(rank),
  }));
  const typical = { compute_seconds: 0.35, data_seconds: 0.05, waiting_seconds: 0.2 };
  return { steps: 20, ranks, typical, straggler: null };
}

/**
 * The opacity, from 0 to 255, of the map's canvas in the middle of an outline.
 * @param {string} kind
 */
const shadeUnder = (kind) =>
  map.evaluate((figure, kind) => {
    const canvas = figure.querySelector("canvas");
    const box = /** @type {HTMLElement} */ (figure.querySelector(`.outline.${kind}`));
    const [x, y] = [box.offsetLeft + box.offsetWidth / 2, box.offsetTop + box.offsetHeight / 2];
    return canvas?.getContext("2d")?.getImageData(x, y, 1, 1).data[3] ?? Number.NaN;
  }, kind);

let stackRequests = 0;
page.on("request", (request) => {
  if (request.url().endsWith("/stacks")) stackRequests++;
});

await step(
  "a command without PyTorch shows nothing of ranks' times or stacks",
  async () => {
    await openSignedIn(`/runs/${id}`);
    await seeState("running");
    await page.waitForResponse(/rank-times$/);
    await region("Logs").getByText("opening a shard").waitFor();
    for (const name of ["Ranks by wait", "Time by rank", "Stacks"]) assert.equal(await region(name).count(), 0, name);
  },
  { loads: 1 },
);

await step("with no frame on the stream, the map appears, and the straggler is labelled and pale", async () => {
  const times = timesOf((rank) => (rank === culprit ? { working_seconds: 0.6, waiting_seconds: 0 } : {}));
  await simulate("rank-times", { ...times, straggler: { world_rank: culprit, ratio: 1.5 } });
  await map.getByText(`rank ${culprit}: straggler`).waitFor();
  await chart("A typical step").getByText("Waiting for other ranks 200 ms 33%").waitFor();
  await eventually(async () => assert.ok((await pixelsOf(map, "--accent")).length > 4 * worldSize));
  assert.ok((await shadeUnder("named")) < 40, "the rank that does not wait is not pale");
  assert.ok((await page.locator("main *").count()) < 1000, "the page has an element for each rank");
  assert.equal(stackRequests, 0);
});

await step("the mouse and the keys give a rank's node and times, and choose it in the URL", async () => {
  const { x = 0, y = 0, width = 0, height = 0 } = (await map.locator(".named").boundingBox()) ?? {};
  await page.mouse.move(x + width / 2, y + height / 2 + 4);
  await readout.getByText(`Rank ${culprit + 256}`).waitFor();
  assert.ok((await shadeUnder("cursor")) > 150, "a rank that waits is pale");
  for (const key of ["End", "ArrowLeft"]) await map.press(key);
  assert.equal(
    await readout.innerText(),
    "Rank 16382 on node-2047: a step has 350 ms computing, 50 ms for data, 193 ms waiting",
  );
  await map.press("Enter");
  await page.waitForURL(/world_rank=16382/);
  await region("Rank 16382").getByText("It has timed no step").waitFor();
});

await step(
  "in a hang the stacks load once by themselves, and library frames are folded",
  async () => {
    const evidence = `16,383 ranks wait in all_reduce 4,061; rank ${culprit} has been at data.py:88 in <b>read</b> for 14 s`;
    const hang = { code: "hang", rank: 0, world_rank: culprit, node: "node-1125", evidence, advice: "Read its stack." };
    await page.route(`**/api/v1/runs/${id}`, async (request) => {
      await request.fulfill({ json: { ...JSON.parse(await call(`/runs/${id}`)), warnings: [hang] } });
    });
    await simulate(
      "rank-times",
      timesOf((rank) => ({ activity: rank === culprit ? "stopped" : "waiting", still_seconds: 14 })),
    );
    const main = { file: "/work/train.py", line: 40, function: "main" };
    const library = { file: "/env/site-packages/torch/autograd/graph.py", library: true };
    const waiting = [
      { ...library, line: 9, function: "run_backward" },
      { ...library, line: 3, function: "backward" },
      main,
    ];
    await simulate("stacks", {
      stacks: [
        { world_ranks: [culprit], frames: [{ file: "/work/data.py", line: 88, function: "<b>read</b>" }, main] },
        { world_ranks: everyone.filter((rank) => rank !== culprit && rank !== 7), frames: waiting },
      ],
      missing: [7],
    });
    await page.goto(`/runs/${id}`);
    await region("Verdict").getByText(`hang on rank ${culprit} (process 0), node-1125`).waitFor();
    await map.getByText(`rank ${culprit}: hang`).waitFor();
    await region("Ranks by wait").getByText("16,384 ranks: 16,383 waiting, 1 stopped").waitFor();
    assert.match(await table("Time by rank").locator("tbody tr").first().innerText(), /^9001\s.*hang: stopped 14s/s);
    const stacks = region("Stacks");
    await stacks.getByText("<b>read</b> data.py:88").waitFor();
    await stacks.getByText("16,382 ranks 0–6, 8–9000, 9002–16383").waitFor();
    await stacks.getByText("No stack came from 1 rank: 7").waitFor();
    const folded = stacks.getByText("backward torch/autograd/graph.py:3");
    assert.equal(await folded.isVisible(), false);
    await stacks.getByText("run_backward, 2 library frames").click();
    await folded.waitFor();
    await inspect("16384-ranks");
    assert.equal(stackRequests, 1);
  },
  { loads: 1 },
);

await step("the verdict leads to the world rank's own lines of its process's log", async () => {
  await click(`Log of rank ${culprit}`);
  await page.waitForURL(/world_log=9001/);
  assert.match(await region("Logs").locator("pre").innerText(), /^[^\n]*opening a shard\n$/);
  await click("Back to all ranks");
  await region("Logs").getByText("step 1").waitFor();
});

await close();
