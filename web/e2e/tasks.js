// Does a user's and an operator's tasks in the dashboard of a server with two workers, and inspects each page.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { call, token } from "./api.js";
import { close, eventually, page, seeGrow, step } from "./browser.js";
import { inspect } from "./inspect.js";
import {
  cancel,
  chart,
  click,
  currentPath,
  field,
  goTo,
  lastStep,
  logLines,
  openRun,
  openSignedIn,
  pixelsOf,
  region,
  seeLine,
  seeNode,
  seeState,
  signIn,
  signOutErrors,
  table,
} from "./parts.js";

const listed = () => table("Runs").getByRole("link").allInnerTexts();

/** @param {string} yaml */
async function submit(yaml) {
  await goTo("Submit");
  await field("YAML").fill(yaml);
  await click("Submit run");
  await region("Verdict").waitFor();
}

await step(
  "the server's errors are shown at their line, and the form mends them",
  async () => {
    await openSignedIn("/submit");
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
  await call(`${currentPath()}/metrics`, { series: [{ name: "ramp", points }] });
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
  const urgent = JSON.parse(
    await call("/runs", { kind: "command", name: "urgent", command: "true", nodes: 2, priority: 1 }),
  );
  const queue = () => table("Queue").getByRole("link").allInnerTexts();
  await eventually(async () => assert.deepEqual(await queue(), ["urgent", "patient"]));
  await goTo("Runs");
  await goTo("queued");
  await table("Runs").getByRole("columnheader", { name: "Expected start" }).waitFor();
  await call(`/runs/${urgent.id}`, { held: true }, "PATCH");
  await eventually(async () => assert.deepEqual(await listed(), ["patient", "urgent"]));
  await call(`/runs/${urgent.id}/cancel`, {});
  await goTo("Overview");
  await region("Needs attention").getByRole("link", { name: "node-2" }).click();
  await table("Runs on this node").getByText("parity").waitFor();
  await table("History").getByText("a new cable").waitFor();
  await chart("Memory used")
    .getByText(/at \d\d:\d\d/)
    .waitFor();
  await inspect("node");
  await click("Resume");
  await seeNode("ready");
  await openRun("patient");
  await seeState("succeeded");
  await table("Artifacts").getByRole("button", { name: "View" }).first().click();
  await region("Artifacts").getByText("<script>alert(1)</script>").waitFor();
});

await step(
  "a suite's file is uploaded, and the server runs it in order as one group",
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
    // The first answer is lost, so the user submits again.
    await page.route("/api/v1/groups?*", (route) => route.fetch().then(() => route.abort()), { times: 1 });
    await click("Submit group");
    await page.getByRole("alert").getByText("The server does not answer").waitFor();
    await click("Submit group");
    await seeState("succeeded");
    await region("Verdict").getByText("2 of 2 runs succeeded").waitFor();
    assert.equal(JSON.parse(await call("/groups")).groups.length, 1);
    const [second, first] = JSON.parse(await call("/runs?limit=2")).runs;
    assert.deepEqual([first.name, second.name], ["part one", "part two"]);
    assert.ok(Date.parse(second.started_at) >= Date.parse(first.ended_at), "the second run did not wait for the first");
    const report = await page.getByRole("link", { name: "JUnit report" }).getAttribute("href");
    assert.match(await (await page.request.get(report ?? "")).text(), /<testsuites .*failures="0"/);
  },
  { errors: /^console: .*net::ERR_FAILED.*\/groups\?runs=false$/ },
);

await step("a matrix's results are sorted and overlaid, and its group is cancelled", async () => {
  await goTo("Submit");
  // No worker has this label, so the runs stay queued and have only the points that are posted here.
  await field("YAML").fill(
    "kind: command\nname: grid\ncommand: [true]\nselector: {rack: none}\nmatrix: {LR: [10, 9, 1e-4, 0.5]}",
  );
  await click("Submit group");
  await seeState("queued");
  const { runs } = JSON.parse(await call(currentPath()));
  for (const [i, last] of ["NaN", 10, 2].entries()) {
    const points = [
      [1, 20],
      [2, 12 + i],
      [3, last],
    ];
    await call(`/runs/${runs[i].id}/metrics`, { series: [{ name: "loss", points }] });
  }
  /** @param {string[]} rates */
  const seeOrder = (...rates) =>
    eventually(async () =>
      assert.deepEqual(
        await table("Results").getByRole("link").allInnerTexts(),
        rates.map((rate) => `grid LR=${rate}`),
      ),
    );
  await click("LR");
  await seeOrder("1e-4", "0.5", "9", "10");
  await click("loss");
  await seeOrder("1e-4", "9", "10", "0.5");
  await click("loss");
  await seeOrder("9", "1e-4", "10", "0.5");
  assert.equal(new URL(page.url()).search, "?sort=metric%3Aloss&order=descending");
  await chart("Loss").getByText(`run ${runs[2].id}`).waitFor();
  await inspect("group");
  await field("Draw grid LR=9").check();
  await chart("Loss").getByText(`run ${runs[2].id}`).waitFor({ state: "detached" });
  await chart("Loss").getByText(`run ${runs[1].id}`).first().waitFor();
  await goTo("grid LR=9");
  await page.getByRole("link", { name: /^group \d+$/ }).click();
  await click("Cancel group");
  await click("Yes, cancel its runs");
  await seeState("cancelled");
  await eventually(async () => assert.equal(await table("Results").getByText("cancelled").count(), 4));
  await goTo("Groups");
  await table("Groups").getByRole("link", { name: "grid" }).waitFor();
  await inspect("groups");
});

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
  assert.doesNotMatch(await page.locator("main").innerText(), /1 rank on 1 node/, "the log does not give its size");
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
    await openRun("second sweep");
    await seeState("succeeded");
    await call(currentPath(), undefined, "DELETE");
    await page.getByText(/Run \d+ was deleted/).waitFor();
    await goTo("Nodes");
    await table("Nodes").waitFor();
    await inspect("nodes");
  },
  { errors: /^console: WebSocket connection to .*run=.* 404/ },
);

await step("a run is held, edited and found by its tag, and its notes stay text", async () => {
  await submit("kind: command\nname: waiting\nnodes: 9\ntags: [draft]\ncommand: x");
  await click("Hold");
  await region("Verdict").getByText("held by admin").waitFor();
  await click("Edit");
  await field("Priority").fill("7");
  await field("Time limit").fill("3d");
  await field("New tag").fill("<i>a, b%</i>");
  await field("Keep the tag draft").uncheck();
  await field("Notes").fill("<b>loss</b> spikes\nat step 900");
  await inspect("edit");
  await click("Save");
  await region("Verdict").getByText("<b>loss</b> spikes").waitFor();
  const facts = await region("Verdict").locator(".facts").innerText();
  assert.match(facts, /Priority\s+7\s+Time limit\s+72h\s+Held by\s+admin\s+Tags\s+<i>a, b%<\/i>$/);
  await click("Release");
  await region("Verdict").getByText("waiting for 9 nodes").waitFor();
  await cancel();
  await goTo("<i>a, b%</i>");
  await eventually(async () => assert.deepEqual(await listed(), ["waiting", "<i>a, b%</i>"]));
  await field("User").fill("adm");
  await page.getByText("No run matches").waitFor();
  assert.equal(new URL(page.url()).searchParams.get("user"), "adm");
});

await step("an admin sets a limit a field at a time", async () => {
  await goTo("Settings");
  await field("Time limit, such as 3d").fill("2d");
  await click("Set limit");
  await table("Limits").getByText("48h").waitFor();
  await region("Limits").getByLabel("Priority").fill("0");
  await click("Set limit");
  await table("Limits")
    .getByRole("row", { name: /Default.* 0 48h/ })
    .waitFor();
});

await step("a user sets a webhook, sees why its test fails and removes it", async () => {
  await goTo("Settings");
  await field("URL").fill(process.env.WEBHOOK_URL ?? "");
  await region("Webhook").getByLabel("run.ended").uncheck();
  await click("Set webhook");
  await region("Webhook").locator(".command code").waitFor();
  await click("Send a test");
  await region("Webhook").getByText("it answered 404").waitFor();
  assert.doesNotMatch(await region("Webhook").locator(".facts").innerText(), /hidden|run\.ended/);
  await inspect("webhook");
  await click("Remove");
  await click("Yes, remove it");
  await region("Webhook").getByText("You have none.").waitFor();
  assert.equal(await region("Webhook").locator(".command").count(), 0, "the removed webhook's key is still shown");
});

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
      await signIn(as);
    };
    await become(viewer);
    const changes = page
      .locator("main :is(button, a)")
      .filter({ hasText: /^(Cancel|Delete|Diagnose|Drain|Edit|Hold|Lift|Resubmit|Run$|Store|Make|Set |Revoke)/ })
      .or(page.getByRole("link", { name: "Submit" }));
    await region("Quotas").waitFor();
    assert.deepEqual(await changes.allInnerTexts(), []);
    await openRun("script");
    await seeState("running");
    assert.deepEqual(await changes.allInnerTexts(), []);
    assert.equal(
      await page.evaluate(
        async (path) => (await fetch(`/api/v1${path}/cancel`, { method: "POST" })).status,
        currentPath(),
      ),
      403,
    );
    await table("Ranks").getByRole("link", { name: "node-1" }).click();
    await seeNode("ready");
    assert.deepEqual(await changes.allInnerTexts(), []);
    await become(token);
    await openRun("script");
    await cancel();
  },
  { errors: new RegExp(`^console: .*403.*/cancel$|${signOutErrors.source}`) },
);

await step("a node's page shows the verdict that blamed it, and its test", async () => {
  await submit("kind: command\nname: unlucky\nmax_restarts: 1\ncommand: '[ $RINGSIDE_NODE != node-1 ]'");
  await seeState("succeeded");
  await goTo("Nodes");
  await page.getByRole("link", { name: "node-1", exact: true }).click();
  await table("Blames").getByRole("link", { name: "unlucky" }).waitFor();
  await table("Blames").getByText("passed", { exact: true }).waitFor();
  await region("Health").getByText("a run has blamed it").waitFor();
  await inspect("blamed-node");
});

await step(
  "usage is shown by node and by tag, for the chosen days, and is exported",
  async () => {
    await goTo("Usage");
    await goTo("by node");
    await table("Usage").getByText("node-2").waitFor();
    await inspect("usage");
    const link = await page.getByRole("link", { name: "Export CSV" }).getAttribute("href");
    assert.match(await (await page.request.get(link ?? "")).text(), /^node,runs,slot_hours,.*\nnode-\d,/);
    await goTo("by tag");
    await table("Usage").getByText("no tag").waitFor();
    await field("To").fill("2020-01-01");
    await page.getByText("No run had an attempt in this period").waitFor();
    await field("From").fill("2020-01-02");
    await page.getByRole("alert").getByText("is after to").waitFor();
  },
  { errors: /^console: .*422.*\/usage/ },
);

await step("a schedule is added, submits a group at its tick, and is removed", async () => {
  await goTo("Schedules");
  await field("Name").fill("often");
  await field("Cron, such as 0 2 * * *").fill("@every 1s");
  await field("A spec or a suite, in YAML").fill("kind: command\nname: ticked\ncommand: sleep 600");
  await click("Add schedule");
  await table("Schedules").getByText("had not ended").waitFor();
  await inspect("schedules");
  const group = await table("Schedules").getByRole("link").getAttribute("href");
  await click("Remove");
  await click("Yes, remove it");
  await page.getByText("There are no schedules").waitFor();
  await goTo("Groups");
  await page.locator(`a[href="${group}"]`).first().click();
  await page.getByRole("link", { name: "ticked" }).first().waitFor();
});

await close();
