// Runs that are easily confused: those with several passes or attempts, and those whose names and specs are nearly the same.
import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { call, submitRun, token } from "./api.js";
import { close, eventually, page, step } from "./browser.js";
import { inspect } from "./inspect.js";
import { chart, click, field, goTo, logLines, openRun, openSignedIn, region, seeState, table } from "./parts.js";

/** @param {string[]} names */
async function compare(...names) {
  await goTo("Runs");
  for (const name of names) await field(`Choose ${name}`).check();
  await goTo("Compare");
}

/** @param {string} link */
async function download(link) {
  const [file] = await Promise.all([page.waitForEvent("download"), goTo(link)]);
  return { name: file.suggestedFilename(), text: await readFile(await file.path(), "utf8") };
}

const shownLine = () => region("Logs").locator("[aria-current] > :last-child");

/**
 * Imports a made-up table of nccl-tests, which has a cycle for each bus bandwidth at 2K.
 * @param {string} name
 * @param {number[]} bandwidths
 */
async function importCycles(name, bandwidths) {
  const row = (/** @type {number} */ size, /** @type {number} */ busbw) =>
    `${size} ${size / 4} float sum -1 ${`10.0 ${busbw} ${busbw} 0 `.repeat(2)}`;
  const header = "# size count type redop root time algbw busbw #wrong time algbw busbw #wrong";
  const rows = bandwidths.flatMap((busbw) => [row(1024, 1), row(2048, busbw)]);
  const data = Buffer.from([header, ...rows, ""].join("\n"));
  const blob = await page.request.post("/api/v1/blobs", { data, headers: { Authorization: `Bearer ${token}` } });
  await call("/imports", { name, log: (await blob.json()).ref, expect: [{ busbw: { min: 30 } }] });
}

const bench = { kind: "bench", ranks_per_node: 2 };
const sizes = { min_bytes: "1K", max_bytes: "4K", factor: 2, iters: 2 };
const longName = "bert-large pretraining on the whole corpus with warm-up and cosine decay, seed";

await step(
  "the chart shows the pass that the verdict judged, and says when it shows another",
  async () => {
    await openSignedIn();
    await importCycles("three cycles", [21, 55, 44]);
    await openRun("three cycles");
    await chart("Bus bandwidth")
      .getByText(/in place 21(\.0*)?out of place/)
      .waitFor();
    await region("Verdict").getByRole("listitem").getByText("21 GB/s at 2K (pass 1, the worst of 3)").waitFor();
    await region("Sweep").getByText("This is pass 1 of 3, which decided “busbw at the largest size").waitFor();
    await field("Pass").selectOption("3");
    await chart("Bus bandwidth")
      .getByText(/in place 44(\.0*)?out of place/)
      .waitFor();
    await region("Sweep").getByText("This is pass 3 of 3. The verdict rests on pass 1 of 3.").waitFor();
    await inspect("passes");
  },
  { loads: 1 },
);

await step("the CSV numbers the passes as the page does, also for a single size", async () => {
  await submitRun({ ...bench, name: "one size", bench: { max_bytes: "1K", iters: 2, cycles: 3 } });
  await openRun("one size");
  await seeState("succeeded");
  const records = (await download("Export CSV")).text.trim().split("\n");
  assert.deepEqual(
    records.map((record) => record.split(",").at(-1)),
    ["pass", "1", "2", "3"],
  );
  await region("Sweep").getByText("This is pass 3 of 3.").waitFor();
});

await step("Compare warns of different types, and prefers one that the runs share", async () => {
  const float = await submitRun({ ...bench, name: "float", bench: sizes });
  const bfloat = await submitRun({ ...bench, name: "bfloat", bench: { ...sizes, dtype: "bfloat16" } });
  const all = await submitRun({ ...bench, name: "every type", bench: { ...sizes, dtype: "all" } });
  await openRun("every type");
  await seeState("succeeded");
  await compare("float", "bfloat");
  const warning = region("Sweeps").getByText("not like for like");
  await warning.waitFor();
  await chart("Bus bandwidth").getByText(`run ${bfloat} (all_reduce, bfloat16 sum)`).waitFor();
  await inspect("compare-types");
  await field("Collective and type").selectOption("all_reduce, float sum");
  await region("Sweeps").getByText(`run ${bfloat} has no such pass`).waitFor();
  assert.equal(await chart("Bus bandwidth").getByText(`run ${bfloat}`).count(), 0);

  await compare("every type", "float");
  await eventually(async () => {
    const drawn = await region("Sweeps").getByRole("listitem").allInnerTexts();
    assert.match(
      drawn.join("|"),
      RegExp(`^run ${all} all_reduce, float sum; pass \\d+ of 10\\|run ${float} all_reduce, float sum$`),
    );
  });
  assert.equal(await warning.count(), 0);
});

let restarted = "";

await step("a warning and an earlier attempt's cause lead to their lines in that attempt's log", async () => {
  const command = `echo "Über attempt $RINGSIDE_ATTEMPT"; echo "from $RINGSIDE_ATTEMPT" >"$RINGSIDE_ARTIFACTS/out.txt"
    if [ "$RINGSIDE_ATTEMPT" = 1 ]; then
      echo "step 1 loss nan"; echo "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB"; exit 1
    fi
    echo "step 1 loss 0.5"; echo "İİİ ΟΔΟΣ done"`;
  restarted = await submitRun({ kind: "command", name: "restarted", max_restarts: 1, command });
  await openRun("restarted");
  await seeState("succeeded");
  await click("Show line 2");
  assert.equal(await shownLine().innerText(), "step 1 loss nan");
  await region("Logs").getByText("Around line 2 from rank 0 in attempt 1 of 2").waitFor();
  await click("Show line 3");
  await shownLine().getByText("CUDA out of memory").waitFor();
});

await step("a search of the log says which attempt it covers, and ignores the case of any letter", async () => {
  await openRun("restarted");
  await field("Search the log").fill("οδος");
  await region("Logs").getByText("1 matching line in attempt 2 of 2").waitFor();
  assert.equal(await region("Logs").locator("mark").innerText(), "ΟΔΟΣ");
  await field("Search the log").fill("über");
  await eventually(async () => assert.deepEqual(await logLines(), ["Über attempt 2"]));
  await click("Search attempt 1");
  await region("Logs").getByText("1 matching line in attempt 1 of 2").waitFor();
  assert.deepEqual(await logLines(), ["Über attempt 1"]);
  await inspect("attempts");
});

await step("each attempt's log downloads under a name of its own", async () => {
  await openRun("restarted");
  for (const attempt of [1, 2]) {
    await field("Attempt").selectOption({ label: `Attempt ${attempt}` });
    const { name, text } = await download("Download");
    assert.equal(name, `${restarted}-attempt${attempt}.log`);
    assert.match(text, RegExp(`Über attempt ${attempt}`));
  }
});

await step("artifacts show their attempt, also on a phone, and download under different names", async () => {
  await openRun("restarted");
  await page.setViewportSize({ width: 400, height: 900 });
  const attempts = table("Artifacts").locator('[data-title="Attempt"]:visible');
  await eventually(async () => assert.deepEqual(await attempts.allInnerTexts(), ["1", "2"]));
  await page.setViewportSize({ width: 1280, height: 900 });
  assert.deepEqual(await download("attempt-1/out.txt"), { name: "attempt-1-out.txt", text: "from 1\n" });
  assert.deepEqual(await download("out.txt"), { name: "out.txt", text: "from 2\n" });
});

await step("a built-in run's cause leads to its line, or else to the log", async () => {
  const train = { model: "repeated_mlp", steps: 3, inject: { step: 2, rank: 1, fault: "nan_grad" } };
  await submitRun({ kind: "train", name: "drill", ranks_per_node: 2, on_nonfinite: "fail", train });
  await openRun("drill");
  await seeState("failed");
  await page.getByRole("button", { name: /^Show line \d+$/ }).click();
  assert.match(await shownLine().innerText(), /^ringside: .*nonfinite-gradient/);
  await region("Logs").getByText("from rank 1").waitFor();

  await submitRun({ ...bench, name: "too slow", bench: sizes, expect: [{ busbw: { min: 1e6 } }] });
  await openRun("too slow");
  await click("Show the log");
  await eventually(async () =>
    assert.ok(((await region("Logs").boundingBox())?.y ?? 900) < 900, "the log is out of sight"),
  );
});

/**
 * Fails if a link with the long name is cut short.
 * @param {import("playwright-core").Locator} within
 * @param {number} count how many such links to wait for
 */
async function assertWhole(within, count) {
  const links = within.getByRole("link", { name: longName });
  await links.nth(count - 1).waitFor();
  const cut = await links.evaluateAll((all) =>
    all.filter((link) => link.scrollHeight > link.clientHeight || link.scrollWidth > link.clientWidth),
  );
  assert.equal(cut.length, 0, "names are cut short");
}

await step("names that differ only at the end are shown whole", async () => {
  for (const seed of [1, 2]) {
    const command = `false --model bert --lr ${seed}e-4 --layers 24 --optimizer ${seed === 1 ? "adam" : "lamb"} --amp`;
    await submitRun({ kind: "command", name: `${longName} ${seed}`, tags: ["pair"], command });
  }
  await submitRun({ kind: "command", name: `${longName} 3`, command: "sleep 600" });
  await goTo("Runs");
  await assertWhole(table("Runs"), 3);
  await inspect("long-names");
  await goTo("Nodes");
  await assertWhole(table("Nodes"), 1);
  await table("Nodes").getByRole("link", { name: "node-1" }).click();
  await assertWhole(table("Runs on this node"), 3);
  await goTo("Overview");
  await assertWhole(region("Needs attention"), 2);
});

await step("Differences marks the words that differ", async () => {
  await compare(`${longName} 1`, `${longName} 2`);
  const marks = table("Differences").locator("mark");
  await eventually(async () => assert.deepEqual(await marks.allInnerTexts(), ["1e-4", "adam", "2e-4", "lamb"]));
  await assertWhole(table("Compared runs"), 2);
  await inspect("differences");
});

await step(
  "ticks outlast Back from Compare, a filter and a reload",
  async () => {
    await goTo("Runs");
    await compare("float", `${longName} 1`);
    await table("Differences").waitFor();
    const compared = page.url();
    await page.goBack();
    assert.ok(await field("Choose float").isChecked());
    await table("Runs").getByRole("link", { name: "pair" }).first().click();
    await goTo("cancelled");
    await page.getByText("No run matches").waitFor();
    await page.reload();
    await page.getByText("2 runs chosen").waitFor();
    await goTo("Compare");
    assert.equal(page.url(), compared);
  },
  { loads: 1 },
);

await step("the search of runs ignores the case of any letter", async () => {
  await submitRun({ kind: "command", name: "Über", command: "true" });
  await goTo("Runs");
  await field("Search name, user or reason").fill("über");
  await eventually(async () => assert.deepEqual(await table("Runs").getByRole("link").allInnerTexts(), ["Über"]));
});

await step("a group says which of its runs the charts show, however many have results", async () => {
  // No worker has this label, so the runs stay queued and have only the points that are posted here.
  const matrix = { N: Array.from({ length: 13 }, (_, i) => String(i)) };
  const grid = { kind: "command", name: "grid", command: "true", selector: { rack: "none" }, matrix };
  /** @type {{runs: {id: string}[]}} */
  const { runs } = JSON.parse(await call("/groups", grid));
  const results = { series: [{ name: "loss", points: [[1, 2]] }] };
  /**
   * @param {number} from
   * @param {number} to
   */
  async function post(from, to) {
    for (const { id } of runs.slice(from, to)) await call(`/runs/${id}/metrics`, results);
  }
  await post(0, 1);
  await goTo("Groups");
  await table("Groups").getByRole("link", { name: "grid" }).click();
  await region("Results").getByText("The charts show the only run with results").waitFor();
  await post(1, 2);
  await region("Results").getByText("The charts show the 2 runs with results.").waitFor();
  await post(2, 13);
  await region("Results").getByText("The charts show the first 12 of 13 runs with results.").waitFor();
  await field("Draw grid N=0").check();
  await region("Results").getByText("The charts show the ticked run").waitFor();
});

await close();
