// The URL is the page of a run that ignores SIGTERM for a year, and has written one small file and one of 5 GiB.
import { close, page, start, step } from "./browser.js";
import { inspect } from "./inspect.js";
import { seeState } from "./parts.js";

await step(
  "a run that will not stop is killed, and says where its files are",
  async () => {
    await page.request.post("/api/v1/session", { data: { token: process.env.RINGSIDE_TOKEN } });
    await page.goto(start.href);
    await page.getByRole("button", { name: "Cancel run" }).click();
    await page.getByRole("button", { name: "Yes, cancel it" }).click();
    await page.getByRole("button", { name: "Kill now" }).click();
    await page.getByRole("button", { name: "Yes, kill its ranks" }).click();
    await seeState("cancelled");
    await page.getByRole("link", { name: "workdir/small" }).waitFor();
    const held = page.getByRole("table", { name: "Held files" });
    await held.getByText("5 GiB").waitFor();
    await inspect("held-files");
    await held.getByRole("link", { name: "node-1" }).click();
    await page.getByRole("region", { name: "Health" }).getByText("5 GiB").waitFor();
  },
  { loads: 1 },
);

await close();
