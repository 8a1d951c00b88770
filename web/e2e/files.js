// The URL is the page of a run that ignores SIGTERM for a year, and has written one small file and one of 5 GiB.
import { close, page, step } from "./browser.js";
import { inspect } from "./inspect.js";
import { click, openSignedIn, region, seeState, table } from "./parts.js";

await step(
  "a run that will not stop is killed, and says where its files are",
  async () => {
    await openSignedIn();
    await click("Cancel run");
    await click("Yes, cancel it");
    await click("Kill now");
    await click("Yes, kill its ranks");
    await seeState("cancelled");
    await page.getByRole("link", { name: "workdir/small" }).waitFor();
    const held = table("Held files");
    await held.getByText("5 GiB").waitFor();
    await inspect("held-files");
    await held.getByRole("link", { name: "node-1" }).click();
    await region("Health").getByText("5 GiB").waitFor();
  },
  { loads: 1 },
);

await close();
