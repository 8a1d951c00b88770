// Drafts, reviews and submits specs, and imports logs, on a server with two workers.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { call } from "./api.js";
import { close, eventually, page, step } from "./browser.js";
import { inspect } from "./inspect.js";
import { click, currentPath, field, goTo, openSignedIn, region, seeState, signIn, table } from "./parts.js";

/** @param {string} name */
const items = (name) => page.getByRole("list", { name, exact: true }).getByRole("listitem").allInnerTexts();
const text = () => field("YAML").inputValue();
const allClear = () => page.getByText("The server finds no error");

/** @param {string} want */
const seeText = (want) => eventually(async () => assert.equal(await text(), want));
const seeStarter = () => eventually(async () => assert.match(await text(), /^# All-reduce.*factor: 2\n$/s));

/**
 * @param {string} list
 * @param {...RegExp} want
 */
const seeItems = (list, ...want) =>
  eventually(async () => {
    const got = await items(list);
    assert.equal(got.length, want.length, got.join("\n"));
    for (const [i, pattern] of want.entries()) assert.match(got[i] ?? "", pattern);
  });

/** @param {RegExp} error */
async function seeRefusal(error) {
  await seeItems("Errors", error);
  assert.equal(await allClear().count(), 0);
}

/** @param {string} name */
const memberToken = async (name) => JSON.parse(await call("/tokens", { name, role: "member" })).token;

/**
 * @param {string} name
 * @param {string | Buffer} content
 */
const file = (name, content) => ({ name, mimeType: "application/octet-stream", buffer: Buffer.from(content) });

await step(
  "the starter draft is a benchmark template that measures every size",
  async () => {
    await openSignedIn("/submit");
    await field("Least size").fill("1K");
    await field("Largest size").fill("512K");
    await field("Iterations").fill("2");
    await click("Submit run");
    await seeState("succeeded");
    const { sweeps } = JSON.parse(await call(`${currentPath()}/sweeps`));
    assert.equal(sweeps[0].rows.length, 10);
    await goTo("Submit");
    await seeStarter();
    assert.equal(await field("Template").inputValue(), "all-reduce");
  },
  { loads: 1 },
);

await step("a range of sizes that would give one row is warned of", async () => {
  await field("Largest size").fill("512K");
  await field("Size factor").fill("");
  await seeItems("Warnings", /only that size is measured; set factor: 2/);
  assert.equal(await allClear().count(), 0);
  await field("Size step, if factor is 1").fill("64K");
  await allClear().waitFor();
});

await step("a field's edit and a resubmission change no other value", async () => {
  const spec = `kind: train
name: 007
nodes: 1 # for now
env: {AGENT: 007, VERSION: 1.10, MASK: 0x1F}
train: {model: repeated_mlp, steps: 1, seed: 1234567890123456789}
`;
  await field("YAML").fill(spec);
  await field("Nodes").fill("2");
  await seeText(spec.replace("nodes: 1", "nodes: 2"));
  assert.equal(await field("Name").inputValue(), "007");
  await click("Submit run");
  await seeState("succeeded");
  await goTo("Resubmit");
  await field("Steps").fill("2");
  await click("Submit run");
  await seeState("succeeded");
  await region("Spec").getByText("seed: 1234567890123456789").waitFor();
  const stored = await call(currentPath());
  assert.match(stored, /"seed":1234567890123456789,.*"steps":2,/);
  assert.deepEqual(JSON.parse(stored).spec.env, { AGENT: "007", VERSION: "1.10", MASK: "0x1F" });
});

await step("seeds that differ in their 19th digit are told apart", async () => {
  const id = currentPath().split("/").at(-1) ?? "";
  await goTo("Resubmit");
  await field("Name").fill("next seed");
  await field("YAML").fill(`${(await text()).replace("456789\n", "456788\n")}selector: {rack: none}\n`);
  await click("Submit run");
  await seeState("queued");
  await goTo("Runs");
  await field("Choose next seed").check();
  await field("Choose 007").first().check();
  await goTo("Compare");
  await table("Differences")
    .getByRole("row", { name: /train\.seed/ })
    .filter({ hasText: /456788.*456789/ })
    .waitFor();
  await table("Compared runs").getByRole("link", { name: "007" }).click();
  await page.waitForURL(`/runs/${id}`);
});

await step("a deleted run is refused in resume", async () => {
  const id = currentPath().split("/").at(-1);
  await click("Delete run");
  await click("Yes, delete it");
  await page.waitForURL("/runs");
  await goTo("Submit");
  await field("YAML").fill(`kind: train\ntrain: {model: repeated_mlp, resume: ${id}}`);
  await seeRefusal(/^Line 2 train.resume names run \d+, which does not exist or has been deleted/);
});

await step("an unknown key, an impossible range and a missing secret are shown at once", async () => {
  await field("YAML").fill("kind: bench\nnodez: 2\nsecrets: [KEY]\nbench:\n  min_bytes: 2G\n  max_bytes: 1G\n");
  await seeItems("Errors", /^Line 2 nodez is not a known key/, /^Line 3 .*no secret KEY/, /^Line 5 .*2G is more than/);
});

let draft = "";

await step("a zip is refused as the work folder, and can be replaced", async () => {
  await field("YAML").fill("kind: command\ncommand: cat note # mine\nworkdir: src\nsecrets: [KEY]\n");
  await page.getByLabel("Upload src").setInputFiles(file("src.zip", "PK\x03\x04"));
  await seeItems("Errors", /^Line 3 workdir names an upload that is a zip archive/, /no secret KEY/);
  await inspect("submit-refused");
  writeFileSync("note", "from the upload\n");
  const archive = execFileSync("tar", ["-cz", "note"]);
  await page.getByLabel("src.zip was uploaded for src").setInputFiles(file("src.tar.gz", archive));
  await seeRefusal(/no secret KEY/);
  draft = await text();
});

await step("a draft outlasts a visit to Settings for its secret", async () => {
  await goTo("Settings");
  await field("Secret's name").fill("KEY");
  await field("Value").fill("a value that stays hidden");
  await click("Store secret");
  await region("Secrets").getByRole("cell", { name: "KEY", exact: true }).waitFor();
  await goTo("Submit");
  await seeText(draft);
  await allClear().waitFor();
});

await step("a draft outlasts an arrow key in the list of templates", async () => {
  await field("Template").press("ArrowDown");
  await eventually(async () => assert.notEqual(await text(), draft));
  await field("Template").press("ArrowUp");
  await seeText(draft);
  await field("Template").selectOption("train");
  await goTo("Draft from all-reduce");
  await seeText(draft);
});

await step(
  "a draft and its upload outlast other kinds and a reload, and then run",
  async () => {
    await field("Kind").selectOption("bench");
    await field("Iterations").fill("7");
    await field("Kind").selectOption("train");
    await page.reload();
    await field("Kind").selectOption("bench");
    assert.equal(await field("Iterations").inputValue(), "7");
    await field("Kind").selectOption("command");
    await seeText(draft);
    await page.getByLabel("src.tar.gz was uploaded for src").waitFor();
    await click("Submit run");
    await seeState("succeeded");
    await region("Logs").getByText("from the upload").waitFor();
  },
  { loads: 1 },
);

await step("a draft's changes can be discarded", async () => {
  await goTo("Submit");
  await field("Name").fill("unwanted");
  await click("Discard changes");
  await click("Yes, discard them");
  await seeStarter();
});

await step(
  "each dropped log is imported or named with its fault",
  async () => {
    const dataTransfer = await page.evaluateHandle(() => {
      const dropped = new DataTransfer();
      dropped.items.add(new File(["step 1 loss 2.5\n"], "first.log"));
      dropped.items.add(new File(["hello\n"], "<b>notes.txt"));
      dropped.items.add(new File(["step 1 loss 1.5\n"], "last.log"));
      return dropped;
    });
    await page.dispatchEvent("main", "drop", { dataTransfer });
    await seeItems(
      "Files",
      /^first.log was imported as run \d+$/,
      /^<b>notes.txt was not imported: log has nothing to read/,
      /^last.log was imported as run \d+$/,
    );
    await field("Name").fill("kept");
    await field("Template").selectOption("train");
    await inspect("submit-imported");
    await goTo("Compare them");
    for (const name of ["first.log", "last.log"]) await page.getByRole("link", { name }).first().waitFor();
  },
  { errors: /^console: .*422.*\/imports$/ },
);

const stored = () => page.evaluate(() => JSON.stringify({ ...sessionStorage, ...localStorage }));

await step(
  "a draft waits for its user after a lost session, and passes to no other",
  async () => {
    const ada = await memberToken("ada");
    assert.match(await stored(), /name: kept/);
    await click("Sign out");
    await field("Token").waitFor();
    assert.doesNotMatch(await stored(), /name: kept/);
    await signIn(ada);
    await goTo("Submit");
    await seeStarter();
    await field("Name").fill("private");
    const expireAndSignIn = async (/** @type {string} */ as) => {
      await page.context().clearCookies();
      await page.reload();
      await signIn(as);
    };
    await expireAndSignIn(ada);
    assert.equal(await field("Name").inputValue(), "private");
    await expireAndSignIn(await memberToken("bob"));
    await seeStarter();
    assert.doesNotMatch(await stored(), /private/);
  },
  { loads: 2, errors: /^console: .*401/ },
);

await step("a member is told that only an admin may drain", async () => {
  await field("Kind").selectOption("diagnose");
  await allClear().waitFor();
  await field("Drain suspects").selectOption("true");
  await seeRefusal(/diagnose.drain is not allowed, since only an admin may drain/);
});

await close();
