// The pages of runs with thousands of series, of a table without bus bandwidth, and of a failure.
import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { resolve } from "node:path";
import { call, gate, submitRun } from "./api.js";
import { close, eventually, page, step } from "./browser.js";
import { inspect, inspectIfPictured } from "./inspect.js";
import { chart, click, openSignedIn, pixelsOf, region, seeCharts, seeLine, seeState } from "./parts.js";

const layers = Array.from({ length: 2000 }, (_, i) => `layers/${i}/norm`);
const record = (/** @type {object} */ values) => `echo '${JSON.stringify(values)}' >> $RINGSIDE_METRICS`;

/**
 * @param {string} name
 * @param {string[]} lines
 * @returns {Promise<string>}
 */
function submit(name, ...lines) {
  return submitRun({ kind: "command", name, command: lines.join("\n") });
}

/** The names whose curves the page has asked for. */
const fetched = new Set();
page.on("request", (request) => {
  const { pathname, searchParams } = new URL(request.url());
  if (request.method() !== "GET" || !/\/(metrics|marks)$/.test(pathname) || searchParams.get("max_points") === "1")
    return;
  for (const name of (searchParams.get("name") ?? "every series").split(",")) fetched.add(name);
});

const many = await submit(
  "many series",
  'for i in $(seq 40); do echo "step $i loss $((100 - i))"; done',
  gate("recorded"),
  ...[10, 20, 30].map((at) => record({ step: at, loss: 30 / at })),
  record({ step: 30, "val/top1": 0.71, "val/top5": 0.9 }),
  gate("grown"),
  `cat '${resolve("layers")}' >> $RINGSIDE_METRICS`,
  gate("ended"),
);

await step(
  "a curve says where it is from, and gives way to a better source",
  async () => {
    await openSignedIn(`/runs/${many}`);
    await chart("Loss").getByText("at step 40").waitFor();
    await chart("Loss").getByText("printed").waitFor();
    writeFileSync("recorded", "");
    await chart("Loss").getByText("from RINGSIDE_METRICS").waitFor();
    await chart("Loss").getByText("at step 30").waitFor();
    await chart("val/top1").getByText("0.71").waitFor();
    await eventually(async () => assert.ok((await pixelsOf(chart("val/top1"), "--accent")).length > 8, "no dot"));
  },
  { loads: 1 },
);

await step("of thousands of series, one page is fetched and drawn, and follows the run", async () => {
  const lineAt = (/** @type {number} */ at) =>
    JSON.stringify({ step: at, ...Object.fromEntries(layers.map((name, i) => [name, i + at])) });
  writeFileSync("layers", `${lineAt(31)}\n${lineAt(32)}\n`);
  writeFileSync("grown", "");
  await seeCharts(["Loss", "val/top1", "val/top5", ...layers.slice(0, 10)]);
  await page.getByText("1 to 12 of 2,002 charts").waitFor();
  await call(`/runs/${many}/metrics`, { series: [{ name: layers[3], points: [[33, "NaN"]] }] });
  await chart("layers/3/norm").locator("footer").getByText("NaN at step 33").waitFor();
  await inspect("series");
  await click("Next");
  await seeCharts(["Loss", ...layers.slice(10, 22)]);
  await seeLine("layers/21/norm");
  assert.ok(fetched.size < 40 && !fetched.has("every series"), `the page fetched ${[...fetched]}`);
});

await step(
  "a group and a filter choose the charts, and are in the URL",
  async () => {
    await click("val (2)");
    await seeCharts(["val/top1", "val/top5"]);
    await click("layers (2,000)");
    await page.getByLabel("Filter series").fill("norm 1999");
    await seeCharts(["layers/1999/norm"]);
    writeFileSync("ended", "");
    await seeState("succeeded");
    await page.reload();
    await seeCharts(["layers/1999/norm"]);
    await seeLine("layers/1999/norm");
    await page.getByLabel("Filter series").fill("nothing like it");
    await page.getByText("No series matches").waitFor();
  },
  { loads: 1 },
);

const dense = await submit("dense", gate("posted"), "echo \"ModuleNotFoundError: No module named 'apex'\"; exit 1");

await step(
  "a cause says what it points at",
  async () => {
    await page.goto(`/runs/${dense}`);
    await seeState("running");
    const points = Array.from({ length: 900 }, (_, at) => [at, Math.sqrt(at / 900)]);
    await call(`/runs/${dense}/metrics`, { series: [{ name: "val/top1", points }] });
    writeFileSync("posted", "");
    await seeState("failed");
    assert.match(await region("Verdict").innerText(), /Points at\s+the program/);
  },
  { loads: 1 },
);

await step(
  "Compare has the same choices, and shows one point beside a long curve",
  async () => {
    await page.goto(`/compare?runs=${many},${dense}&group=val`);
    await seeCharts(["val/top1", "val/top5"]);
    await chart("val/top1")
      .getByText(new RegExp(`run ${many}: .*from RINGSIDE_METRICS`))
      .waitFor();
    await eventually(async () => assert.ok((await pixelsOf(chart("val/top1"), "--accent")).length > 8, "no dot"));
    await click("All groups");
    await chart("layers/8/norm").getByText("at step 32").waitFor();
    assert.ok(fetched.size < 60 && !fetched.has("every series"), `the pages fetched ${[...fetched]}`);
    await inspectIfPictured("compare-series");
  },
  { loads: 1 },
);

await step(
  "hccl_test's table is drawn by its algorithm bandwidth",
  async () => {
    const run = await submit(
      "hccl_test",
      "echo 'data_size(Bytes): | aveg_time(us): | alg_bandwidth(GB/s): | check_result:'",
      "echo '1048576 | 169.13 | 6.20000 | success'; echo '16777216 | 590.75 | 28.40000 | success'",
    );
    await page.goto(`/runs/${run}`);
    await seeLine("Algorithm bandwidth");
    assert.match(await region("Sweep").innerText(), /Peak algorithm bandwidth\s+28.40 GB\/s/);
    assert.doesNotMatch(await page.locator("main").innerText(), /NaN|bus bandwidth/i);
    await inspectIfPictured("hccl");
  },
  { loads: 1 },
);

await close();
