// Signs in and follows a log through a TLS proxy, from the link that `ringside up` printed.
import assert from "node:assert/strict";
import { token } from "./api.js";
import { close, page, seeGrow, start, step } from "./browser.js";
import { click, goTo, logLines, signOutErrors, submitAndOpen } from "./parts.js";

const seeSignedIn = () => page.getByRole("button", { name: "Sign out" }).waitFor();
const seeLogGrow = () => seeGrow("the log", async () => (await logLines()).length);

async function signOut() {
  await click("Sign out");
  await page.getByLabel("Token").waitFor();
  assert.deepEqual(await page.context().cookies(), []);
}

async function wantSecureCookie() {
  const cookies = await page.context().cookies();
  assert.deepEqual(
    cookies.map(({ secure, httpOnly }) => ({ secure, httpOnly })),
    [{ secure: true, httpOnly: true }],
  );
}

await step(
  "the link signs in over HTTPS, and works again, as the sign-in page says",
  async () => {
    await page.goto(start.href);
    await seeSignedIn();
    assert.equal(page.url(), `${start.origin}/`);
    await wantSecureCookie();
    await signOut();
    await page.getByText("any number of times for 12 hours").waitFor();
    await page.goto(start.href);
    await seeSignedIn();
  },
  { loads: 2, errors: signOutErrors },
);

await step("a log arrives over a secure websocket", async () => {
  const opened = page.waitForEvent("websocket", (socket) => socket.url().includes("run="));
  await submitAndOpen({ name: "ticking", kind: "command", nodes: 1, command: "while sleep 0.2; do echo tick; done" });
  assert.equal(new URL((await opened).url()).protocol, "wss:");
  await seeLogGrow();
});

await step(
  "a token signs in and the log arrives where the proxy rewrites Host",
  async () => {
    await signOut();
    assert.ok((await fetch(`${start.origin}/rewrite-host`, { method: "POST" })).ok);
    await page.getByLabel("Token").fill(token);
    await click("Sign in");
    await seeSignedIn();
    await wantSecureCookie();
    await seeLogGrow();
  },
  { errors: signOutErrors },
);

await step(
  "a backup that breaks off on its way is not saved",
  async () => {
    let downloads = 0;
    page.on("download", () => downloads++);
    await goTo("Settings");
    await click("Download a backup");
    await page.getByRole("alert").getByText("No backup was saved: the download broke off").waitFor();
    assert.equal(downloads, 0);
  },
  { errors: /^console: .*net::ERR_.*\/backup$/ },
);

await close();
