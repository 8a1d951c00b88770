// Uses the dashboard of a server with two workers. RINGSIDE_TOKEN is an admin's token, the working folder is one
// that ranks can see, and the Go test carries out each line that starts with "request:".
import assert from "node:assert/strict";
import { existsSync, writeFileSync } from "node:fs";
import { resolve } from "node:path";
import { call, gate, token } from "./api.js";
import { close, eventually, page, seeGrow, step } from "./browser.js";
import {
  cancel,
  chart,
  click,
  currentPath,
  goTo,
  lastStep,
  logLines,
  pixelsOf,
  region,
  seeLine,
  seeState,
  signOutErrors,
  submitAndOpen,
  table,
} from "./parts.js";

const refused = /^console: .*401.*\/api\/v1\/session$/;
// Chromium's name for a request that an outage ends depends on how far the request had come.
const cutOff = [
  "INTERNET_DISCONNECTED",
  "CONNECTION_",
  "SOCKET_NOT_CONNECTED",
  "EMPTY_RESPONSE",
  "CONTENT_LENGTH_MISMATCH",
  "INCOMPLETE_CHUNKED_ENCODING",
];
const outageErrors = new RegExp(`^console: .*(WebSocket connection to .* failed|net::ERR_(${cutOff.join("|")}))`);

await step(
  "a wrong token is refused, and the right one opens the page that was asked for",
  async () => {
    await page.goto("/nodes");
    await page.getByLabel("Token").fill("not-a-token-of-this-server");
    await click("Sign in");
    await page.getByRole("alert").getByText("does not know this token").waitFor();
    await page.getByLabel("Token").fill(token);
    await click("Sign in");
    await page.getByText("2 of 2 ready, with 8 free slots").waitFor();
  },
  { loads: 1, errors: refused },
);

await step("a benchmark's rows arrive one by one, labelled cpu, until it is cancelled", async () => {
  const bench = { min_bytes: "4K", max_bytes: "64M", step_bytes: "4K", iters: 200 };
  await submitAndOpen({ kind: "bench", name: "long-sweep", bench });
  const reach = async () => (await pixelsOf(chart("Bus bandwidth"), "--accent")).reduce((a, [x]) => Math.max(a, x), 0);
  await Promise.all([
    seeGrow("the table", async () => Number(await table("Sweep rows").getAttribute("aria-rowcount"))),
    seeGrow("the curve", reach),
    seeGrow("the log", async () => Number.parseInt((await logLines()).at(-1) ?? "", 10)),
  ]);
  await chart("Bus bandwidth").getByText("GB/s on cpu").waitFor();
  assert.doesNotMatch(await region("Sweep").innerText(), /nccl/i);
  await cancel();
});

await step("training's charts move, and the nodes show who holds their slots", async () => {
  const train = { model: "repeated_mlp", batch_size: 4096, steps: 1e7 };
  await submitAndOpen({ kind: "train", name: "long-training", train });
  for (const name of ["Loss", "Gradient check"]) {
    await seeGrow(name, () => lastStep(name));
    await seeLine(name);
  }
  await chart("Gradient check").getByText("No NaN or Inf in any step").waitFor();
  assert.deepEqual(await pixelsOf(chart("Gradient check"), "--bad"), [], "a healthy run has marks");

  await goTo("Nodes");
  await page.getByText("2 of 2 ready, with 6 free slots").waitFor();
  const holders = table("Nodes").getByRole("link", { name: "long-training" });
  await eventually(async () => assert.equal(await holders.count(), 2));
  await holders.first().click();
  await cancel();
});

await step("a NaN gradient is named and drawn", async () => {
  const train = { model: "repeated_mlp", steps: 20, inject: { step: 5, rank: 1, fault: "nan_grad" } };
  await submitAndOpen({ kind: "train", name: "fire-drill", train });
  await seeState("failed");
  assert.match(
    await region("Verdict").innerText(),
    /Cause\s+nonfinite-gradient\s+Rank\s+1\s+Node\s+node-\d\s+Step\s+5\s+Tensor\s+fc\d\.\w+\s.*What to do\s+\S/s,
  );
  await chart("Gradient check").getByText("NaN at step 5").waitFor();
  // The line stops at step 4. Step 5 is the last, so its rule stands at the right edge, with the label above it.
  await seeLine("Gradient check", 0, 0.75);
  const red = await pixelsOf(chart("Gradient check"), "--bad");
  const rule = red.filter(([, y]) => y >= 0);
  assert.ok(rule.length > 50 && rule.every(([x]) => Math.abs(x - 1) < 0.01), `the rule is ${rule.join(" ")}`);
  assert.ok(red.length - rule.length > 30, "the mark has no label");
});

await step("a search gains a new run that matches it, and a NaN that is posted is marked and warned of", async () => {
  await goTo("Runs");
  await page.getByLabel("Search name, user or reason").fill("needle");
  await page.getByText("No run matches").waitFor();
  await call("/runs", { kind: "command", name: "a-needle", command: "sleep 600" });
  await goTo("a-needle");
  await seeState("running");
  const report = (/** @type {number} */ at, /** @type {number | string} */ loss) =>
    call(`${currentPath()}/metrics`, { series: [{ name: "loss", points: [[at, loss]] }] });
  await report(1, 0.5);
  await chart("Loss").getByText("at step 1").waitFor();
  await report(2, "NaN");
  await chart("Loss").locator("footer").getByText("NaN at step 2").waitFor();
  await region("Verdict").getByText("the loss was not finite at step 2").waitFor();
  await cancel();
});

await step("on a phone, neither the page nor a table is wider than the screen", async () => {
  const overflowing = () =>
    [...document.querySelectorAll("html, .table")].filter((each) => each.scrollWidth > each.clientWidth).length;
  await page.setViewportSize({ width: 400, height: 800 });
  for (const name of ["Ranks", "Nodes", "Runs"]) {
    if (name !== "Ranks") await goTo(name);
    await table(name).waitFor();
    await eventually(async () => assert.equal(await page.evaluate(overflowing), 0, name));
  }
  await page.setViewportSize({ width: 1280, height: 900 });
});

await step("logs are followed, filtered by rank and shown as text", async () => {
  const command = `seq 3000; printf 'working\\r\\033[31m<i>rank %s</i>\\033[0m\\n' "$RANK"`;
  await submitAndOpen({ kind: "command", name: "chatter", command });
  await seeState("succeeded");
  for (const rank of ["0", "1"]) {
    await region("Logs").getByLabel("Rank", { exact: true }).selectOption(rank);
    await region("Logs").locator(".ansi-red").getByText(`<i>rank ${rank}</i>`, { exact: true }).waitFor();
    await eventually(async () => {
      const gutters = await region("Logs").locator(".log-rank").allInnerTexts();
      assert.deepEqual(new Set(gutters), new Set([rank]));
      assert.ok(gutters.length < 100, "lines out of sight are in the page");
    });
  }
});

await step("the page asks only for the log that it shows, and a search can be stopped", async () => {
  const stream = (/** @type {RegExp} */ query) => page.waitForEvent("websocket", (socket) => query.test(socket.url()));
  await Promise.all([
    stream(/log&rank=0&attempt=1$/),
    region("Logs").getByLabel("Rank", { exact: true }).selectOption("0"),
  ]);

  await page.route("**/log-search?*", () => {}); // never answered
  await Promise.all([stream(/sweep_row$/), region("Logs").getByLabel("Search the log").fill("2999")]);
  await click("Stop");
  await region("Logs").getByText("0 matching lines from rank 0; stopped at 0%").waitFor();
  await page.unroute("**/log-search?*");
  await click("Search again");
  await eventually(async () => assert.deepEqual(await logLines(), ["2999"]));
});

await step(
  "after a restart of the server, the page catches up with no gap and nothing twice",
  async () => {
    const command = `${gate("open")}; seq 1 5
      ${gate("down")}; seq 6 10; touch '${resolve("written")}'
      ${gate("back")}; seq 11 15`;
    const run = await submitAndOpen({ kind: "command", name: "survivor", nodes: 1, command });
    const upTo = (/** @type {number} */ last) => Array.from({ length: last }, (_, i) => i + 1);
    const seeLog = (/** @type {number} */ last) =>
      eventually(async () => assert.deepEqual((await logLines()).map(Number), upTo(last)));
    const report = (/** @type {number[]} */ ...steps) =>
      call(`${run}/metrics`, { series: [{ name: "loss", rank: null, points: steps.map((at) => [at, 10 * at]) }] });
    // Lines that come by the stream are the ones that a stale cursor would repeat.
    writeFileSync("open", "");
    await seeLog(5);
    await report(1, 2);
    await chart("Loss").getByText("at step 2").waitFor();

    console.log("request: kill the server");
    const notice = page.getByText("Disconnected from the server");
    await notice.waitFor();
    // The page stays away until the new server holds what it missed, so only its cursor can bring that back.
    await page.context().setOffline(true);
    writeFileSync("down", "");
    await eventually(async () => assert.ok(existsSync("written")));
    console.log("request: start the server");
    await eventually(async () => assert.match(await call(`${run}/logs`), /10\n/));
    await report(3, 4);
    await seeLog(5);
    await page.context().setOffline(false);

    await notice.waitFor({ state: "hidden" });
    await seeLog(10);
    await report(5);
    writeFileSync("back", "");
    await seeState("succeeded");
    await seeLog(15);
    const plot = chart("Loss").locator(".u-over");
    const { width = 0 } = (await plot.boundingBox()) ?? {};
    for (const at of upTo(5)) {
      await plot.hover({ position: { x: 2 + ((width - 4) * (at - 1)) / 4, y: 20 } });
      await chart("Loss")
        .getByText(`${10 * at}at step ${at}`)
        .waitFor();
    }
  },
  { errors: outageErrors },
);

await step(
  "signing out lasts, and a link that has expired says so",
  async () => {
    await click("Sign out");
    await page.getByLabel("Token").waitFor();
    await page.goto("/signin?code=never-issued");
    await page.getByText("That link has expired").waitFor();
  },
  { loads: 1, errors: signOutErrors },
);

await close();
