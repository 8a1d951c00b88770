// Uses the overview and the heat map. The cluster has the CPU nodes "narrow" (8 slots) and "wide" (40), and 20 hosts
// with a stand-in GPU and a long name: gpu-07 is slow, and the link from gpu-10 to gpu-11 is cut. Ids start at 12340.
import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { call, gate, submitRun } from "./api.js";
import { close, eventually, page, step } from "./browser.js";
import { inspect, inspectIfPictured } from "./inspect.js";
import { click, goTo, openSignedIn, region, seeState, submitAndOpen, table } from "./parts.js";

/**
 * Submits a command, and returns its id.
 * @param {string} name
 * @param {string} command
 * @returns {Promise<string>}
 */
function submit(name, command, more = {}) {
  return submitRun({ kind: "command", name, command, hosts: ["narrow"], ...more });
}

/**
 * Returns once so many more runs have succeeded.
 * @param {number} runs
 */
async function endRuns(runs) {
  const ids = await Promise.all(Array.from({ length: runs }, () => submit("passer-by", "true")));
  for (const id of ids) {
    await eventually(async () => assert.equal(JSON.parse(await call(`/runs/${id}`)).state, "succeeded"));
  }
}

/** @param {string[]} names */
const seeAttention = (names) =>
  eventually(async () => assert.deepEqual(await region("Needs attention").getByRole("link").allInnerTexts(), names));

await step(
  "a failure needs attention however many runs end after it",
  async () => {
    await openSignedIn();
    await submit("marathon", `${gate("fail")}; exit 1`);
    await submit("broken", "exit 1");
    await seeAttention(["broken"]);
    await endRuns(12);
    await eventually(async () =>
      assert.deepEqual(await table("Ended lately").getByRole("link").allInnerTexts(), Array(10).fill("passer-by")),
    );
    await seeAttention(["broken"]);
    await page.reload();
    await seeAttention(["broken"]);
  },
  { loads: 2 },
);

await step(
  "an old run that has just failed comes first, also after a reload",
  async () => {
    writeFileSync("fail", "");
    await seeAttention(["marathon", "broken"]);
    await page.reload();
    await seeAttention(["marathon", "broken"]);
    assert.equal(await table("Ended lately").getByRole("link").first().innerText(), "marathon");
  },
  { loads: 1 },
);

await step("failures beyond the first five are counted and can be shown, and a deleted one leaves", async () => {
  const failures = ["marathon", "broken"];
  let last = "";
  for (const name of ["third", "fourth", "fifth", "sixth"]) {
    last = await submit(name, "exit 1");
    failures.unshift(name);
    await seeAttention(failures.slice(0, 5));
  }
  await click("Show 1 more run");
  await seeAttention(failures);
  assert.equal(new URL(page.url()).search, "?attention=all");
  await call(`/runs/${last}`, undefined, "DELETE");
  await seeAttention(failures.slice(1));
});

/**
 * What each held cell of a node's card shows. Its text is whole, cut off, or wholly out of sight.
 * @param {string} node
 */
function heldCells(node) {
  const cells = region("Slots").getByRole("link", { name: node }).locator("i", { hasText: /\d/ });
  return cells.evaluateAll((all) =>
    all.map((cell) => {
      const range = document.createRange();
      range.selectNodeContents(cell);
      const text = range.getBoundingClientRect();
      const box = cell.getBoundingClientRect();
      const fits = text.left >= box.left && text.right <= box.right ? "whole" : "cut";
      const colour = getComputedStyle(cell).backgroundColor;
      return { id: cell.textContent, text: text.top >= box.bottom ? "hidden" : fits, colour };
    }),
  );
}

await step("the slot map shows five-digit ids whole, and neighbouring runs in different colours", async () => {
  // Ids that lie six apart would have the same one of the six colours.
  const left = await submit("left", "sleep 1000");
  const large = await submit("large", "sleep 1000", { hosts: ["wide"], ranks_per_node: 6 });
  await endRuns(4);
  const right = await submit("right", "sleep 1000");
  const small = await submit("small", "sleep 1000", { hosts: ["wide"] });
  assert.match(left, /^\d{5}$/);
  assert.equal(Number(right) - Number(left), 6);
  for (const width of [400, 1280]) {
    await page.setViewportSize({ width, height: 900 });
    await eventually(async () => {
      const cells = [...(await heldCells("narrow")), ...(await heldCells("wide"))];
      assert.deepEqual(
        cells.map(({ id, text }) => `${id} ${text}`),
        [`${left} whole`, `${right} whole`, `${large} whole`, `${small} hidden`],
      );
    });
  }
  const cells = [...(await heldCells("narrow")), ...(await heldCells("wide"))];
  assert.equal(new Set(cells.map(({ colour }) => colour)).size, cells.length, "colours");
  for (const { id, colour } of cells) {
    const key = table("Running")
      .getByRole("cell", { name: `${id}`, exact: true })
      .locator(".swatch");
    assert.equal(await key.evaluate((swatch) => getComputedStyle(swatch).backgroundColor), colour, `run ${id}'s key`);
  }
  await region("Slots").getByText("gpu-07", { exact: true }).waitFor();
  await inspectIfPictured("slot-map");
});

await step("a run keeps its colour when its neighbour ends", async () => {
  const [left, ...others] = await heldCells("narrow");
  await call(`/runs/${left?.id}/cancel`, {});
  await eventually(async () => assert.deepEqual(await heldCells("narrow"), others));
});

await step("the tables have room for five-digit ids", async () => {
  /** @param {string} name */
  async function seeIdsFit(name) {
    const cell = table(name).locator("tbody tr[data-index] td").first();
    const { lines, spill } = await cell.evaluate((td) => {
      const range = document.createRange();
      range.selectNode(/** @type {Node} */ ((td.querySelector("label") ?? td).lastChild));
      const edge = td.getBoundingClientRect().right - Number.parseFloat(getComputedStyle(td).paddingRight);
      return { lines: range.getClientRects().length, spill: range.getBoundingClientRect().right - edge };
    });
    assert.equal(lines, 1, `the lines of an id in ${name}`);
    assert.ok(spill <= 0, `an id in ${name} is ${spill} pixels too wide`);
  }
  await seeIdsFit("Running");
  await seeIdsFit("Ended lately");
  await goTo("Runs");
  await seeIdsFit("Runs");
});

const hosts = Array.from({ length: 20 }, (_, i) => `gpu-${String(i + 1).padStart(2, "0")}`);
/** @param {string} host */
const inFull = (host) => `${host}.us-east.prod.internal`;
const heatMap = page.getByRole("img", { name: "Bus bandwidth of each pair of nodes" });

/** Each cell's title, and the words that are drawn in it. */
const heatCells = () =>
  heatMap.locator("g:has(> title):has(> rect)").evaluateAll((cells) =>
    cells.map((cell) => ({
      title: cell.querySelector("title")?.textContent ?? "",
      words: [...cell.querySelectorAll("text")].map(({ textContent }) => textContent).join(" "),
    })),
  );

await step("the heat map of 20 long names tells them apart, and marks the slow node", async () => {
  const diagnose = { bytes: "64K", matrix: 32, memory: "1M" };
  await submitAndOpen({
    kind: "diagnose",
    name: "twenty",
    device: "cuda",
    nodes: 20,
    hosts: hosts.map(inFull),
    diagnose,
  });
  await seeState("failed");
  assert.deepEqual(
    await heatMap.locator("text[text-anchor=end]").allTextContents(),
    hosts.map((host) => (host === "gpu-07" ? `! ${host}` : host)),
  );
});

await step("its cells have their figures, under a scale, and the cut link is dead both ways", async () => {
  const cells = await heatCells();
  const cut = [`${inFull("gpu-10")} ↔ ${inFull("gpu-11")}: dead`, `${inFull("gpu-11")} ↔ ${inFull("gpu-10")}: dead`];
  for (const { title, words } of cells) {
    const speed = title.includes("gpu-07") ? "slow 25" : "50";
    assert.equal(words, cut.includes(title) ? "dead" : speed, title);
  }
  assert.deepEqual(new Set(cells.map(({ words }) => words)), new Set(["50", "slow 25", "dead"]));
  assert.equal(cells.filter(({ words }) => words === "dead").length, 2);
  await region("Bandwidth between nodes")
    .getByText(/^0\s+50(\.0)? GB\/s$/)
    .waitFor();
  assert.match(await region("Verdict").innerText(), /Suspect nodes\s+gpu-07\S+\s+Suspect links\s+gpu-10\S+ ↔ gpu-11/);
  await inspect("heat-map");
});

await step("a day later, the failures have left an open overview", async () => {
  await goTo("Overview");
  await region("Needs attention").getByRole("link", { name: "fifth" }).waitFor();
  await page.clock.setFixedTime(Date.now() + 25 * 3_600_000);
  await region("Needs attention").getByRole("link", { name: "fifth" }).waitFor({ state: "detached" });
});

await close();
