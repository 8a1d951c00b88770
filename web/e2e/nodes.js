// Follows two nodes from their joining until one is forgotten. The Go test carries out the lines that start with
// "request:". Each node's kernel log is the file NAME.log.
import assert from "node:assert/strict";
import { appendFileSync, writeFileSync } from "node:fs";
import { call, gate, submitRun } from "./api.js";
import { close, eventually, page, step } from "./browser.js";
import { inspect } from "./inspect.js";
import {
  chart,
  click,
  currentPath,
  field,
  goTo,
  openSignedIn,
  pixelsOf,
  region,
  seeNode,
  table,
  widestGap,
} from "./parts.js";

const health = region("Health");
const reason = field("Reason");
/** @param {string} name */
const rowOf = (name) => table("Nodes").getByRole("row").filter({ hasText: name });
/** @param {RegExp} pattern */
const seeHistory = (pattern) => eventually(async () => assert.match(await table("History").innerText(), pattern));

/** @param {string} name */
async function openNode(name) {
  await goTo("Nodes");
  await goTo(name);
  await health.waitFor();
}

/** @param {string} name */
const breakGPU = (name) => appendFileSync(`${name}.log`, "NVRM: Xid (PCI:0000:91:00): 79, pid=1, name=python\n");

await step(
  "the join instructions say where the token is, and outlast the first node",
  async () => {
    const token = page.getByText(/is in the file worker-token in the server's data folder/);
    await openSignedIn();
    await token.waitFor();
    await inspect("no-nodes");
    await goTo("Nodes");
    await region("Add a node").waitFor();
    console.log("request: start the workers");
    await page.getByText("2 of 2 ready").waitFor();
    assert.match(await region("Add a node").innerText(), /ringside worker --server http.*worker-token/s);
    await inspect("add-a-node");
    await click("Add a node");
    await token.waitFor({ state: "detached" });
    await goTo("Overview");
    await goTo("Add a node");
    await token.waitFor();
  },
  { loads: 1 },
);

await step("a node that a diagnosis found wrong says so until it is resumed", async () => {
  await openNode("node-2");
  await health.getByText("nothing wrong has been reported").waitFor();
  const drill = { kind: "diagnose", nodes: 2, ranks_per_node: 2, diagnose: { inject_wrong: 3 } };
  const id = await submitRun(drill);
  await health.getByText(`run ${id} found it wrong`).waitFor();
  assert.doesNotMatch(await health.innerText(), /nothing wrong/);
  assert.match(await health.innerText(), /but suspect.*in a fire drill/s);
  await goTo("Overview");
  await region("Needs attention").getByText(`run ${id} found it wrong`).waitFor();
  await openNode("node-2");
  await click("Resume");
  await health.getByText("nothing wrong has been reported since it was resumed").waitFor();
});

await step("an open node page stops showing a run as running when it ends", async () => {
  const command = `${gate("finish")}; exit 3`;
  const row = table("Runs on this node").getByRole("row").filter({ hasText: "brief" });
  await openNode("node-1");
  await call("/runs", { kind: "command", name: "brief", hosts: ["node-1"], command });
  await row.getByText("running").waitFor();
  // The history is held back, so that no refresh of it can hide a page that ignores the stream.
  let release = () => {};
  const released = new Promise((resolve) => {
    release = () => resolve(undefined);
  });
  await page.route("**/history", async (route) => {
    await released;
    await route.continue();
  });
  writeFileSync("finish", "");
  await eventually(async () => assert.doesNotMatch(await row.innerText(), /running|stopping/));
  release();
  await row.getByText("failed", { exact: true }).waitFor();
});

await step("Enter drains a node, and the next drain starts with no reason", async () => {
  await openNode("node-1");
  await click("Drain");
  await reason.fill("a <b>fan</b> & 50%");
  await reason.press("Enter");
  await health.getByText("a <b>fan</b> & 50%, drained by admin").waitFor();
  await click("Resume");
  await seeNode("ready");
  await click("Drain");
  assert.equal(await reason.inputValue(), "");
  await page.keyboard.press("Escape");
  await reason.waitFor({ state: "detached" });
});

await step("a node that the breaker keeps in service differs from one that was repaired and resumed", async () => {
  await call("/nodes/node-1/drain", {});
  await openNode("node-2");
  breakGPU("node-2");
  await health.getByText("the breaker keeps it in service").waitFor();
  await inspect("breaker-node");
  await goTo("Nodes");
  assert.match(await rowOf("node-2").innerText(), /ready\s+drain is due.*xid-79/s);
  await inspect("nodes-in-trouble");

  await goTo("node-2");
  await click("Resume");
  await health.getByText(/^Before it was resumed: Xid 79/).waitFor();
  assert.match(await health.innerText(), /nothing wrong has been reported since.*Last resumed\s+by admin/s);
  await call("/nodes/node-1/resume", {});
  await goTo("Nodes");
  await page.getByRole("link", { name: "trouble 0" }).waitFor();
  assert.match(await rowOf("node-2").innerText(), /resumed by admin .* ago, after xid-79/);
});

await step("a lost node shows that it is drained, and its history keeps both reasons", async () => {
  await call("/nodes/node-2/drain?reason=a+cable", {});
  await openNode("node-2");
  console.log("request: kill node-2");
  await seeNode("lost");
  await health.getByText("It stays drained when it returns: a cable").waitFor();
  await click("Change reason");
  await reason.fill("the whole board");
  await click("Save reason");
  await health.getByText("It stays drained when it returns: the whole board").waitFor();
  await seeHistory(/the whole board, drained by admin.*lost.*a cable, drained by admin/s);
  await click("Resume");
  await health.getByText("and drained").waitFor({ state: "detached" });
  await click("Drain");
  await click("Yes, drain it");
  await health.getByText("and drained").waitFor();
  await inspect("lost-node");
});

await step("the history has a node's return, and who resumed it", async () => {
  console.log("request: start node-2");
  await seeNode("drained");
  await click("Resume");
  await seeHistory(/resumed by admin.*returned\s+its worker is back after \w+, and it stays drained/s);
});

await step("telemetry draws no line across the outage", async () => {
  await eventually(async () => {
    const { series } = JSON.parse(await call("/nodes/node-2/telemetry?series=memory_used"));
    /** @type {number[]} */
    const times = series[0].points.map((/** @type {number[]} */ [at]) => at);
    const outage = widestGap(times);
    assert.ok(outage >= 5000, `the longest time without a sample is ${outage} ms`);
    const share = outage / Math.max(Math.max(...times) - Math.min(...times), 60_000);
    const drawn = widestGap((await pixelsOf(chart("Memory used"), "--accent")).map(([x]) => x));
    assert.ok(drawn > share / 2, `the outage is ${share} of the axis, and the line's widest gap ${drawn}`);
  });
  await inspect("returned-node");
});

await step("the readout gives no value in the outage", async () => {
  const memory = chart("Memory used");
  const values = memory.locator(".readout b");
  await values.waitFor();
  await memory.focus();
  // Each press goes back one position, and the outage has one of its own.
  await eventually(async () => {
    await page.keyboard.press("ArrowLeft");
    assert.equal(await values.count(), 0);
  });
});

await step("forgetting a node ends on the list, which says so", async () => {
  console.log("request: retire node-2");
  await click("Forget node");
  await click("Yes, forget it");
  await page.getByText("node-2 is forgotten").waitFor();
  assert.equal(currentPath(), "/nodes");
  assert.deepEqual(await table("Nodes").getByRole("link").allInnerTexts(), ["node-1"]);
});

await close();
