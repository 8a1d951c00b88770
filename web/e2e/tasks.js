// Does a user's and an operator's tasks in the dashboard of a server with two workers, and inspects each page.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { close, eventually, page, seeGrow, step } from "./browser.js";
import { inspect } from "./inspect.js";
import {
  call,
  cancel,
  chart,
  click,
  goTo,
  lastStep,
  logLines,
  pixelsOf,
  region,
  seeLine,
  seeState,
  table,
  token,
} from "./parts.js";

/** @param {string} name */
const field = (name) => page.getByLabel(name, { exact: true });
const runPath = () => new URL(page.url()).pathname;
const listed = () => table("Runs").getByRole("link").allInnerTexts();

/** @param {string} yaml */
async function submit(yaml) {
  await goTo("Submit");
  await field("YAML").fill(yaml);
  await click("Submit run");
  await region("Verdict").waitFor();
}

/** @param {string} name */
async function open(name) {
  await goTo("Runs");
  await table("Runs").getByRole("link", { name, exact: true }).click();
}

/** @param {string} state */
const seeNode = (state) => region("Health").getByText(state, { exact: true }).waitFor();

await step(
  "the server's errors are shown at their line, and the form mends them",
  async () => {
    await page.request.post("/api/v1/session", { data: { token } });
    await page.goto("/submit");
    await field("Template").selectOption("train");
    await eventually(async () => assert.match(await field("YAML").inputValue(), /^# A small model/));
    await field("Nodes").fill("-3");
    await page
      .getByRole("list", { name: "Errors" })
      .getByText(/Line 3 nodes/)
      .waitFor();
    await inspect("submit");
    await field("Nodes").fill("2");
    await field("Name").fill("<b>adam</b>");
    await field("Steps").fill("300");
    await field("Steps").press("Tab");
    await page.getByRole("button", { name: "Submit run" }).press("Enter");
    await page.getByRole("heading", { name: "<b>adam</b>" }).waitFor();
    await seeState("succeeded");
    await chart("Loss").getByText("at step 300").waitFor();
    assert.equal(await table("Time by rank").locator("tbody tr").count(), 2);
    await region("Ranks by wait").getByLabel("World rank").selectOption("1");
    await region("Ranks by wait").getByText("Rank 1 on node-2: a step has").waitFor();
    await chart("A typical step").getByText("Computing").waitFor();
    await chart("Step time").getByText("at step 300").waitFor();
    assert.equal(await region("Stacks").count(), 0, "built-in ranks have no Python stacks");
    await inspect("train");
  },
  { loads: 1 },
);

await step("the form leaves a script of several lines to the text", async () => {
  await goTo("Submit");
  await field("YAML").fill("kind: command\ncommand: |\n  cd data\n  ls\n");
  assert.ok(await field("Command").isDisabled(), "a field of one line would join the script's lines");
  await page.goBack();
});

await step("a resubmitted run is compared with the first", async () => {
  await goTo("Resubmit");
  await field("Name").fill("sharded");
  await field("ZeRO stage").fill("3");
  await field("Batch per rank").fill("64");
  await click("Submit run");
  await seeState("succeeded");
  await goTo("Runs");
  for (const name of ["<b>adam</b>", "sharded"]) await field(`Choose ${name}`).check();
  await goTo("Compare");
  await table("Differences")
    .getByRole("row", { name: /train\.zero.*3/ })
    .waitFor();
  await seeLine("Loss");
  assert.ok((await pixelsOf(chart("Loss"), "--green")).length > 50, "the second run is not drawn");
  await inspect("compare");
});

await step("parity draws both losses, and lists each tensor's error", async () => {
  await submit("kind: parity\nname: parity\nnodes: 2\ntrain: {model: repeated_mlp, zero: 3, precision: fp16}");
  await seeState("succeeded");
  await chart("Loss")
    .getByText(/float32 reference [\d.]+at step 5/)
    .waitFor();
  await table("Tensors")
    .getByRole("row", { name: /weight.*[1-9]/ })
    .first()
    .waitFor();
  await inspect("parity");
});

await step("a benchmark is drawn against its threshold and the run before, and exported", async () => {
  const spec = "kind: bench\nnodes: 2\nbench: {min_bytes: 1K, max_bytes: 1M, factor: 2, iters: 5}\n";
  for (const more of ["name: first sweep", "name: second sweep\nexpect: [{busbw: {size: 1M, min: 0.001}}]"]) {
    await submit(spec + more);
    await seeState("succeeded");
  }
  await chart("Bus bandwidth")
    .getByText(/baseline [\d.]+.*threshold \(1 MiB\) 0\.001/)
    .waitFor();
  const [download] = await Promise.all([page.waitForEvent("download"), goTo("Export CSV")]);
  assert.equal(
    readFileSync(await download.path(), "utf8")
      .trim()
      .split("\n").length,
    1 + 11,
  );
  await inspect("bench");
});

await step("a diagnosis of the ready nodes draws their bandwidth, and a drill's suspect is marked", async () => {
  await goTo("Nodes");
  await goTo("Diagnose the ready nodes");
  await field("Every pair").selectOption("true");
  await click("Submit run");
  await seeState("succeeded");
  assert.match((await region("Bandwidth between nodes").textContent()) ?? "", /node-1 ↔ node-2: passed, [\d.]+/);
  await submit("kind: diagnose\nnodes: 2\nranks_per_node: 2\ndiagnose: {inject_wrong: 3}");
  await seeState("failed");
  assert.match(await region("Verdict").innerText(), /Suspect nodes\s+node-2/);
  await region("Bandwidth between nodes").getByText("! node-2").first().waitFor();
  await inspect("diagnosis");
});

await step("a script's points arrive, a command runs beside it, and zooming fetches every step", async () => {
  await submit(
    `kind: command\nname: script\nnodes: 2\ncommand: 'for i in $(seq 9999); do echo "step $i loss 0.$((9999-i))"; sleep 0.1; done'`,
  );
  await seeGrow("the loss", () => lastStep("Loss"));
  await field("Environment of rank").selectOption("1");
  await region("Environment")
    .getByText(/^RANK=1$/m)
    .waitFor();
  await field("Beside rank").selectOption("1");
  await field("Command").fill("echo µ-$RANK; exit 3");
  await click("Run");
  await page.getByText("exit code 3").waitFor();
  await page.getByText("µ-1", { exact: true }).waitFor();

  const points = Array.from({ length: 50_000 }, (_, at) => [at, at]);
  await call(`${runPath()}/metrics`, { series: [{ name: "ramp", points }] });
  await chart("ramp").getByText("at step 49,999").waitFor();
  const plot = chart("ramp").locator(".u-over");
  await plot.dragTo(plot, { sourcePosition: { x: 300, y: 40 }, targetPosition: { x: 330, y: 40 }, steps: 3 });
  await page.waitForURL(/from=\d+&to=\d+/);
  const from = Number(await field("From step").inputValue());
  await page.mouse.move(0, 0);
  await eventually(async () => {
    for (const key of ["Home", "ArrowRight", "ArrowRight"]) await chart("ramp").press(key);
    assert.equal(await lastStep("ramp"), from + 2);
  });
  await click("Show all steps");
});

await step("a drained node takes no run until it is resumed, and the overview says why", async () => {
  await goTo("Overview");
  await region("Slots")
    .getByRole("link", { name: /node-2/ })
    .click();
  await click("Drain");
  await field("Reason").fill("a new cable");
  await click("Yes, drain it");
  await seeNode("drained");
  await submit(
    `kind: command\nname: patient\nnodes: 2\ncommand: 'echo "<script>alert(1)</script>" > $RINGSIDE_ARTIFACTS/page-$RANK.html'`,
  );
  await goTo("Overview");
  await table("Queue")
    .getByText(/drained/)
    .waitFor();
  await table("Running")
    .getByText(/^step \d+/)
    .waitFor();
  await inspect("overview");
  await region("Needs attention").getByRole("link", { name: "node-2" }).click();
  await table("Runs on this node").getByText("parity").waitFor();
  await table("History").getByText("a new cable").waitFor();
  await chart("Memory used")
    .getByText(/at \d\d:\d\d/)
    .waitFor();
  await inspect("node");
  await click("Resume");
  await seeNode("ready");
  await open("patient");
  await seeState("succeeded");
  await table("Artifacts").getByRole("button", { name: "View" }).first().click();
  await region("Artifacts").getByText("<script>alert(1)</script>").waitFor();
});

await step(
  "a suite's file is uploaded, and its runs go in order while other pages are open",
  async () => {
    await goTo("Submit");
    const spec = (/** @type {string} */ name) =>
      `kind: train\nname: ${name}\ntrain: {model: bert_classifier, steps: 2, config: c.json}\n`;
    await field("YAML").fill(`${spec("part one")}---\n${spec("part two")}`);
    await page.getByLabel("Upload c.json").setInputFiles({
      name: "c.json",
      mimeType: "text/plain",
      buffer: Buffer.from(
        JSON.stringify({
          vocab_size: 64,
          hidden_size: 16,
          num_hidden_layers: 1,
          num_attention_heads: 2,
          intermediate_size: 32,
        }),
      ),
    });
    await page.getByText("The server finds no error").waitFor();
    // The answer to the second submission is lost, so the page has to ask again.
    let submissions = 0;
    await page.route("/api/v1/runs", async (route) => {
      const response = await route.fetch();
      await (++submissions === 2 ? route.abort() : route.fulfill({ response }));
    });
    await click("Run 2 in order");
    await table("Runs").waitFor();
    await goTo("Nodes");
    await region("Suite").getByText("2 of 2 runs succeeded.").waitFor();
    const [second, first] = JSON.parse(await call("/runs?limit=2")).runs;
    assert.deepEqual([first.name, second.name], ["part one", "part two"]);
    assert.ok(Date.parse(second.created_at) >= Date.parse(first.ended_at), "the second run did not wait for the first");
    assert.equal(submissions, 3);
    await page.unrouteAll();
    await inspect("suite");
    await click("Close");
  },
  { errors: /^console: .*net::ERR_FAILED.*\/runs$/ },
);

await step("a dropped log is imported, and its cause's line is found", async () => {
  await goTo("Submit");
  await region("Import saved logs").waitFor();
  const lines = Array.from({ length: 700 }, (_, i) => `step ${i + 1} loss ${(9 / (i + 2)).toFixed(4)}`);
  lines[700] = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB";
  const dataTransfer = await page.evaluateHandle((text) => {
    const dropped = new DataTransfer();
    dropped.items.add(new File([text], "saved.log"));
    return dropped;
  }, lines.join("\n"));
  await page.dispatchEvent("main", "drop", { dataTransfer });
  await click("Show line 701");
  await region("Logs").locator("[aria-current]").getByText("CUDA out of memory").waitFor();
  await inspect("imported");
  await field("Search the log").fill("STEP 89 ");
  await eventually(async () => assert.deepEqual(await logLines(), [lines[88]]));
});

await step(
  "runs are searched and sorted, and a deleted one leaves the list",
  async () => {
    await goTo("Runs");
    await table("Runs").getByText("300 / 300").first().waitFor();
    await inspect("runs");
    await field("Search name, user or reason").fill("SWEEP");
    await eventually(async () => assert.deepEqual(await listed(), ["second sweep", "first sweep"]));
    await field("Order").selectOption("name");
    await eventually(async () => assert.deepEqual(await listed(), ["first sweep", "second sweep"]));
    await goTo("first sweep");
    await click("Delete run");
    await click("Yes, delete it");
    await eventually(async () =>
      assert.deepEqual(
        (await listed()).filter((name) => name.includes("sweep")),
        ["second sweep"],
      ),
    );
    await open("second sweep");
    await seeState("succeeded");
    await page.request.delete(`/api/v1${runPath()}`, { headers: { Authorization: `Bearer ${token}` } });
    await page.getByText(/Run \d+ was deleted/).waitFor();
    await goTo("Nodes");
    await table("Nodes").waitFor();
    await inspect("nodes");
  },
  { errors: /^console: WebSocket connection to .*run=.* 404/ },
);

await step(
  "an admin stores a secret and makes a viewer, who is offered no change",
  async () => {
    await goTo("Settings");
    await field("Secret's name").fill("HF_TOKEN");
    await field("Value").fill("a value that stays hidden");
    await click("Store secret");
    await table("Secrets").getByText("HF_TOKEN").waitFor();
    await field("Token's name").fill("onlooker");
    await field("Role").selectOption("viewer");
    await click("Make token");
    const viewer = await region("Tokens").locator(".command code").innerText();
    await inspect("settings");
    /** @param {string} as */
    const become = async (as) => {
      await click("Sign out");
      await field("Token").fill(as);
      await field("Token").press("Enter");
      await page.getByRole("button", { name: "Sign out" }).waitFor();
    };
    await become(viewer);
    const changes = page
      .locator("main :is(button, a)")
      .filter({ hasText: /^(Cancel|Delete|Diagnose|Drain|Resubmit|Run$|Store|Make|Set |Revoke)/ })
      .or(page.getByRole("link", { name: "Submit" }));
    await region("Quotas").waitFor();
    assert.deepEqual(await changes.allInnerTexts(), []);
    await open("script");
    await seeState("running");
    assert.deepEqual(await changes.allInnerTexts(), []);
    assert.equal(
      await page.evaluate(async (path) => (await fetch(`/api/v1${path}/cancel`, { method: "POST" })).status, runPath()),
      403,
    );
    await table("Ranks").getByRole("link", { name: "node-1" }).click();
    await seeNode("ready");
    assert.deepEqual(await changes.allInnerTexts(), []);
    await become(token);
    await open("script");
    await cancel();
  },
  { errors: /^console: .*(403.*\/cancel|401.*\/session)$/ },
);

await close();
