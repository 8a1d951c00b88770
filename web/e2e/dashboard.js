// Uses the dashboard of a fresh `ringside up --demo` as a person would. The Go test in
// e2e/dashboard_test.go starts the cluster and runs:  node dashboard.js CHROMIUM LINK
// with an admin's token in RINGSIDE_TOKEN.
import assert from "node:assert/strict";
import { launch, openPage, pixelsOf, seeGrow } from "./browser.js";

const [executable = "", link = ""] = process.argv.slice(2);
const token = process.env.RINGSIDE_TOKEN ?? "";
const { origin } = new URL(link);

/** @type {string[]} */
const problems = [];
const browser = await launch(executable);
let page = await openPage(browser, origin, problems);
let loads = 0;
page.on("load", () => loads++);

/** @param {string} name */
const region = (name) => page.getByRole("region", { name, exact: true });
/** @param {string} name */
const chart = (name) => page.getByRole("figure", { name, exact: true });
/** @param {string} name */
const table = (name) => page.getByRole("table", { name, exact: true });
/** @param {string} name */
const click = (name) => page.getByRole("button", { name, exact: true }).click();
/** @param {string} name */
const goTo = (name) => page.getByRole("link", { name, exact: true }).click();
/** @param {string} state */
const seeState = (state) => region("Verdict").getByRole("status").getByText(state, { exact: true }).waitFor();

/**
 * Submits a run behind the page's back, and opens it when it appears in the list.
 * @param {{name: string} & Record<string, unknown>} spec
 */
async function submitAndOpen(spec) {
  await goTo("Runs");
  await table("Runs").waitFor();
  const response = await fetch(`${origin}/api/v1/runs`, {
    method: "POST",
    headers: { Authorization: `Bearer ${token}`, "Content-Type": "application/json" },
    body: JSON.stringify({ nodes: 2, ...spec }),
  });
  assert.equal(response.status, 201, await response.text());
  await goTo(spec.name);
}

async function cancel() {
  await click("Cancel run");
  await click("Yes, cancel it");
  await seeState("cancelled");
}

/** @param {string} name */
async function lastStep(name) {
  const readout = await chart(name).locator(".readout").innerText();
  return Number(/at step ([\d,]+)/.exec(readout)?.[1]?.replaceAll(",", ""));
}

const steps = {
  async "the printed link signs in, and the demo's runs succeed"() {
    await page.goto(link);
    for (const [kind, drawn] of Object.entries({ bench: "Bus bandwidth", train: "Loss" })) {
      const row = table("Runs")
        .getByRole("row")
        .filter({ has: page.getByRole("cell", { name: kind, exact: true }) });
      await row.getByRole("link").click();
      await seeState("succeeded");
      assert.ok((await pixelsOf(chart(drawn), "--accent")).length > 200, `${drawn} has no line`);
      await goTo("Runs");
    }
  },

  async "a benchmark's rows arrive one by one, labelled cpu, until it is cancelled"() {
    const bench = { min_bytes: "4K", max_bytes: "64M", step_bytes: "4K", iters: 100 };
    await submitAndOpen({ kind: "bench", name: "long-sweep", bench });
    await seeGrow("the table", async () => Number(await table("Sweep rows").getAttribute("aria-rowcount")));
    await seeGrow("the curve", async () => Math.max(...(await pixelsOf(chart("Latency"), "--accent")).map(([x]) => x)));
    await chart("Bus bandwidth").getByText("GB/s on cpu").waitFor();
    assert.doesNotMatch(await region("Sweep").innerText(), /nccl/i);
    await cancel();
  },

  async "loss points arrive, and the nodes show who holds their slots"() {
    await submitAndOpen({ kind: "train", name: "long-training", train: { model: "repeated_mlp", steps: 1e9 } });
    await seeGrow("the loss", () => lastStep("Loss"));
    await chart("Gradient check").getByText("No NaN or Inf in any step").waitFor();
    assert.deepEqual(await pixelsOf(chart("Gradient check"), "--bad"), [], "a healthy run has marks");

    await goTo("Nodes");
    await page.getByText("2 of 2 ready").waitFor();
    const holders = table("Nodes").getByRole("link", { name: "long-training" });
    assert.equal(await holders.count(), 2);
    await holders.first().click();
    await cancel();
  },

  async "a NaN gradient is named and drawn"() {
    const train = { model: "repeated_mlp", steps: 20, inject: { step: 5, rank: 1, fault: "nan_grad" } };
    await submitAndOpen({ kind: "train", name: "fire-drill", train });
    await seeState("failed");
    assert.match(
      await region("Verdict").innerText(),
      /Cause\s+nonfinite-gradient\s+Rank\s+1\s+Node\s+\S+\s+Step\s+5\s+Tensor\s+\S+\s+Evidence\s.*\sWhat to do\s+\S/s,
    );

    const check = chart("Gradient check");
    await check.getByText("NaN at step 5").waitFor();
    // Step 5 is the last, so its rule stands at the right edge, with the label above it.
    const red = await pixelsOf(check, "--bad");
    const rule = red.filter(([, y]) => y >= 0);
    assert.ok(rule.length > 50 && rule.every(([x]) => Math.abs(x - 1) < 0.01), `the rule is ${rule.join(" ")}`);
    assert.ok(red.length - rule.length > 30, "the mark has no label");
    const line = (await pixelsOf(check, "--accent")).map(([x]) => x);
    assert.ok(Math.min(...line) < 0.02 && Math.abs(Math.max(...line) - 0.75) < 0.02, "steps 1 to 4 are not drawn");
  },

  async "logs are followed, filtered and shown as text"() {
    const command = `seq 3000; printf 'working\\r\\033[31m<i>rank %s</i>\\033[0m\\n' "$RANK"`;
    await submitAndOpen({ kind: "command", name: "chatter", command });
    await seeState("succeeded");
    for (const rank of ["0", "1"]) {
      await region("Logs").getByLabel("Rank", { exact: true }).selectOption(rank);
      const last = region("Logs").locator(".ansi-red");
      await last.getByText(`<i>rank ${rank}</i>`, { exact: true }).waitFor();
      await page.waitForFunction((rank) => {
        const shown = [...document.querySelectorAll(".log-rank")];
        return shown.length < 100 && shown.every((gutter) => gutter.textContent === rank);
      }, rank);
    }
    assert.equal(loads, 1, "the page was reloaded along the way");
  },

  async "a wrong token is refused, and the right one opens the page that was asked for"() {
    page = await openPage(browser, origin, problems);
    await page.goto("/nodes");
    await page.getByLabel("Token").fill("not-a-token-of-this-server");
    await click("Sign in");
    await page.getByRole("alert").getByText("does not know this token").waitFor();
    await page.getByLabel("Token").fill(token);
    await click("Sign in");
    await table("Nodes").waitFor();

    await click("Sign out");
    await page.getByLabel("Token").waitFor();
    await page.goto("/signin?code=never-issued");
    await page.getByText("That link has expired").waitFor();
  },
};

try {
  for (const [name, step] of Object.entries(steps)) {
    console.log(name);
    await step();
  }
  assert.deepEqual(problems, []);
} catch (error) {
  console.error(`At ${page.url()}:\n${await page.locator("body").innerText()}\n${problems.join("\n")}`);
  throw error;
} finally {
  await browser.close();
}
