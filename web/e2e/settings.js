// Uses Settings as an admin, on a server with one worker that keeps its objects in the folder $OBJECTS.
import assert from "node:assert/strict";
import { createHash, generateKeyPairSync } from "node:crypto";
import { readdirSync, readFileSync, renameSync } from "node:fs";
import { join } from "node:path";
import { call, submitRun, token } from "./api.js";
import { close, eventually, page, step } from "./browser.js";
import { inspect } from "./inspect.js";
import { click, field, goTo, logLines, openSignedIn, region, seeState, submitAndOpen, table } from "./parts.js";

/** @param {RegExp} name */
const seeAudited = (name) => table("Audit record").getByRole("row", { name }).first().waitFor();
/** @param {string} text */
const sha256 = (text) => createHash("sha256").update(text).digest("hex");

/**
 * @param {string} name
 * @param {string} value
 */
async function pasteSecret(name, value) {
  await field("Secret's name").fill(name);
  await page.evaluate((text) => navigator.clipboard.writeText(text), value);
  await field("Value").press("ControlOrMeta+V");
  await eventually(async () => assert.notEqual(await field("Value").inputValue(), ""));
  assert.equal(
    await field("Value").evaluate((e) => getComputedStyle(e).getPropertyValue("-webkit-text-security")),
    "disc",
  );
  await click("Store secret");
  await region("Secrets").getByText(`Stored ${name}:`).waitFor();
}

/** @param {string} name */
async function makeToken(name) {
  await field("Token's name").fill(name);
  await click("Make token");
}

/**
 * @param {string} user
 * @param {number} slots
 */
async function setQuota(user, slots) {
  await region("Quotas").getByLabel("User").fill(user);
  await field("Slots").fill(String(slots));
  await click("Set quota");
  await table("Quotas").getByText(`0 of ${slots}`).waitFor();
}

await page.context().grantPermissions(["clipboard-read", "clipboard-write"]);
await step("an admin signs in", openSignedIn, { loads: 1 });

await step("a pasted key reaches a rank byte for byte, and a token without its line end", async () => {
  const key = String(generateKeyPairSync("ed25519").privateKey.export({ type: "pkcs8", format: "pem" }));
  await goTo("Settings");
  await pasteSecret("KEY", key);
  await region("Secrets").getByText("Stored KEY: 3 lines.").waitFor();
  await pasteSecret("HF_TOKEN", "hf_0123456789abcdef\n");
  assert.equal(await region("Secrets").getByRole("alert").count(), 0);
  const command = 'printf %s "$KEY" | sha256sum; printf %s "$HF_TOKEN" | sha256sum; echo "$KEY"';
  await submitAndOpen({ name: "keyed", kind: "command", nodes: 1, secrets: ["KEY", "HF_TOKEN"], command });
  await seeState("succeeded");
  const want = [`${sha256(key)}  -`, `${sha256("hf_0123456789abcdef")}  -`, "[secret:KEY]"];
  await eventually(async () => assert.deepEqual(await logLines(), want));
});

await step("a secret whose value is a plain word leaves an unrelated run alone", async () => {
  await goTo("Settings");
  await pasteSecret("STAGE", "test");
  await region("Secrets").getByRole("alert").getByText("masked only in runs that use it").waitFor();
  await submitAndOpen({
    name: "smoke test",
    kind: "command",
    nodes: 1,
    env: { MODE: "test" },
    command: "echo latest $MODE",
  });
  await eventually(async () => assert.deepEqual(await logLines(), ["latest test"]));
  assert.doesNotMatch(await page.locator("main").innerText(), /\[secret:/);
});

await step(
  "a blank token is refused, and one that acts as the admin says so",
  async () => {
    const alert = region("Tokens").getByRole("alert");
    await goTo("Settings");
    await makeToken(" ");
    await alert.getByText("is blank").waitFor();
    await makeToken(" ada ");
    await region("Tokens").getByText("Copy the token of ada now").waitFor();
    assert.equal(await alert.count(), 0);
    await makeToken("admin");
    await alert.getByText('This token acts as the user "admin", who is an admin').waitFor();
    await table("Tokens")
      .getByRole("row", { name: /^admin member/ })
      .getByRole("button", { name: "Revoke" })
      .click();
    await click("Yes, revoke it");
    await region("Tokens").getByText("Copy the token of admin now").waitFor({ state: "detached" });
  },
  { errors: /^console: .*422.*\/tokens$/ },
);

await step("a quota for a name with a space limits that user, and one for nobody says so", async () => {
  await setQuota("ada ", 0);
  assert.doesNotMatch(await table("Quotas").innerText(), /nobody/);
  const ada = JSON.parse(await call("/tokens", { name: "laptop", user: "ada", role: "member" })).token;
  const headers = { Authorization: `Bearer ${ada}` };
  const submitted = await page.request.post("/api/v1/runs", { headers, data: { kind: "command", command: "true" } });
  const { id } = await submitted.json();
  await eventually(async () => assert.match(JSON.parse(await call(`/runs/${id}`)).reason, /quota/));
  await setQuota("adda", 7);
  await table("Quotas")
    .getByRole("row", { name: /"adda", so this quota applies to nobody/ })
    .waitFor();
  await region("Limits").getByLabel("User").fill("adda");
  await region("Limits").getByLabel("Priority").fill("1");
  await click("Set limit");
  await table("Limits").getByText("this limit applies to nobody").waitFor();
});

await step(
  "a backup that fails says why and saves nothing, and the next one is whole",
  async () => {
    let downloads = 0;
    page.on("download", () => downloads++);
    await call("/blobs", { some: "upload".repeat(20_000) });
    const objects = process.env.OBJECTS ?? "";
    const [folder = ""] = readdirSync(objects, { recursive: true, encoding: "utf8" }).filter((path) =>
      path.endsWith("/blobs"),
    );
    renameSync(join(objects, folder), join(objects, "away"));
    await click("Download a backup");
    await page
      .getByRole("alert")
      .getByText(/No backup was saved: .*object/)
      .waitFor();
    await seeAudited(/backup \/backup failed: .*object/);
    await inspect("settings-warnings");
    assert.equal(downloads, 0);

    renameSync(join(objects, "away"), join(objects, folder));
    const saving = page.waitForEvent("download");
    await click("Download a backup");
    const saved = await saving;
    assert.equal(saved.suggestedFilename(), "ringside-backup.db");
    const file = readFileSync(await saved.path());
    assert.equal(file.toString("latin1", 0, 15), "SQLite format 3");
    assert.equal(file.length, file.readUInt16BE(16) * file.readUInt32BE(28), "the size that the file's header gives");
    await page.getByText("The backup is whole").waitFor();
    await seeAudited(/backup \/backup [\d.]+[KM]iB/);
  },
  { errors: /^console: .*status of [45]\d\d.*\/backup$/ },
);

await step(
  "the audit record has a quota's numbers and a revoked token's name, and goes back to the start",
  async () => {
    await setQuota("adda", 9);
    await seeAudited(/setQuota \/quotas\/adda 9 slots; was 7 slots/);
    const laptop = table("Tokens").getByRole("row", { name: /^laptop/ });
    await laptop.getByRole("button", { name: "Revoke" }).click();
    await click("Yes, revoke it");
    await seeAudited(/revokeToken \/tokens\/\d+ \(laptop, member\) user ada/);

    for (let slots = 100; slots < 200; slots++) await page.request.put("/api/v1/quotas/ada", { data: { slots } });
    await setQuota("adda", 11);
    await region("Audit record").getByText("The last 100 changes.").waitFor();
    await click("Load older changes");
    const { changes } = JSON.parse(await call("/audit?limit=5000"));
    await region("Audit record").getByText(`The whole record: ${changes.length} changes.`).waitFor();
    await eventually(async () => {
      await table("Audit record").evaluate((e) => e.parentElement?.scrollTo(0, 1e6));
      assert.match(await table("Audit record").innerText(), /setSecret\s+\/secrets\/KEY/);
    });
  },
);

await step(
  "Sign out reaches the other tabs, and the server closes their streams",
  async () => {
    const spec = { kind: "command", command: "while sleep 0.2; do echo tick; done" };
    const id = await submitRun(spec);
    const following = await page.context().newPage();
    await following.goto(`/runs/${id}`);
    await following.getByRole("region", { name: "Logs" }).getByText("tick").first().waitFor();
    // The dashboard does not know of this socket, so only the server can close it.
    const socket = await following.evaluateHandle(async (id) => {
      const socket = new WebSocket(`ws://${location.host}/api/v1/stream?run=${id}`);
      await new Promise((resolve) => socket.addEventListener("message", resolve));
      return socket;
    }, id);

    // This script's own page is on Settings, which has no stream.
    await following.getByRole("button", { name: "Sign out" }).click();
    await field("Token").waitFor();
    await eventually(async () => assert.ok(await socket.evaluate(({ readyState }) => readyState === WebSocket.CLOSED)));

    await field("Token").fill(token);
    await click("Sign in");
    await following.getByRole("region", { name: "Logs" }).getByText("tick").first().waitFor();
    await click("Sign out");
    await following.getByLabel("Token").waitFor();
  },
  { errors: /^console: .*401.*\/session$/ },
);

await close();
