// Uses the dashboard of 2,048 simulated nodes, with 8 GPUs each. Node N has the label rack=N/32.
import assert from "node:assert/strict";
import { call, submitRun } from "./api.js";
import { close, eventually, page, step } from "./browser.js";
import { inspect } from "./inspect.js";
import { click, field, goTo, openSignedIn, region, table } from "./parts.js";

const search = page.getByRole("searchbox");
const tiles = region("Slots").locator("a");
const reason = field("Reason");

/** @param {string[]} names */
const seeFirst = (...names) =>
  eventually(async () => {
    const shown = await table("Nodes").locator('a[href^="/nodes/"]').allInnerTexts();
    assert.deepEqual(shown.slice(0, names.length), names);
  });

/** @param {number} rows */
const seeRows = (rows) =>
  eventually(async () => assert.equal(Number(await table("Nodes").getAttribute("aria-rowcount")) - 1, rows));

/** The server's drained nodes, each as "name: reason". */
async function drained() {
  /** @type {{nodes: {name: string, state: string, reason: string}[]}} */
  const { nodes } = JSON.parse(await call("/nodes"));
  return nodes.filter(({ state }) => state === "drained").map(({ name, reason }) => `${name}: ${reason}`);
}

await step(
  "the overview has a tile for every node, and follows a run onto them",
  async () => {
    await openSignedIn();
    await page.getByText("2,048 of 2,048 ready, with 16,384 free slots").waitFor();
    assert.equal(await tiles.count(), 2048);
    const job = { kind: "command", name: "pretraining", command: "train", nodes: 256, ranks_per_node: 8 };
    const id = await submitRun(job);
    await page.getByText("with 14,336 free slots").waitFor();
    assert.equal(await region("Slots").locator(`a[title*="run ${id} on"]`).count(), 256);
  },
  { loads: 1 },
);

await step("the search finds a node that is out of sight, and the nodes of a run", async () => {
  await goTo("Nodes");
  await seeRows(2048);
  await search.fill("NODE-2047");
  await seeFirst("node-2047");
  await seeRows(1);
  await search.fill("pretraining");
  await seeRows(256);
  await search.fill("no-such-node");
  await goTo("See all nodes");
  await goTo("idle 1,792");
  await seeRows(1792);
  await goTo("all 2,048");
});

await step(
  "the search, the filter and the order outlast a reload",
  async () => {
    await search.fill("rack=1");
    await goTo("ready 32");
    await click("Node");
    await click("Node");
    await seeFirst("node-63", "node-62");
    await page.reload();
    await seeFirst("node-63", "node-62");
    await seeRows(32);
    assert.equal(await search.inputValue(), "rack=1");
    assert.equal(await page.getByRole("link", { name: "ready 32" }).getAttribute("aria-current"), "true");
  },
  { loads: 1 },
);

await step(
  "a rack is drained at once, but for a node that is drained already and one whose request fails",
  async () => {
    await call("/nodes/node-33/drain?reason=a+fan", {});
    await goTo("all 32");
    await page.getByLabel("Choose all 32").check();
    await goTo("node-63");
    await page.goBack();
    await page.route("**/nodes/node-40/drain?*", (route) => route.abort(), { times: 1 });
    await click("Drain 31 nodes");
    await reason.fill("a new switch");
    await reason.press("Enter");
    await page.getByRole("alert").getByText("1 node could not be drained. node-40: The server does not").waitFor();
    assert.equal((await drained()).length, 31);
    await inspect("fleet-nodes");

    await click("Yes, drain 1");
    await page.getByText("1 node drained").waitFor();
    const rack = Array.from({ length: 32 }, (_, i) => `node-${32 + i}: ${i === 1 ? "a fan" : "a new switch"}`);
    assert.deepEqual(
      await drained(),
      rack.map((text) => `${text}, drained by admin`),
    );
  },
  { errors: /^console: .*ERR_FAILED.*node-40\/drain/ },
);

await step("the overview leads to the drained nodes, which are resumed at once", async () => {
  await goTo("Overview");
  await page.getByText("2,016 of 2,048 ready").waitFor();
  assert.equal(await region("Slots").locator('a[title*=": drained"]').count(), 32);
  await inspect("fleet-overview");
  await goTo("All 32 nodes in trouble");
  await page.getByLabel("Choose all 32").check();
  await search.fill("node-32,node-33");
  await page.getByText("30 not in this list").waitFor();
  await click("Resume 32 nodes");
  await click("Yes, resume 32");
  await page.getByText("32 nodes resumed").waitFor();
  await page.getByText("2,048 of 2,048 ready").waitFor();
  assert.deepEqual(await drained(), []);
});

await close();
