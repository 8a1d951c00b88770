// The URL is the page of a script's run that printed the steps 1 to 34, crashed, and went on from 31 to 60.
import { close, page, start, step } from "./browser.js";
import { chart, openSignedIn, seeLine, seeState } from "./parts.js";

await step(
  "the loss that a script printed is drawn over both attempts",
  async () => {
    await openSignedIn();
    await seeState("succeeded");
    await chart("Loss").getByText("at step 60").waitFor();
    await seeLine("Loss");
    // Both attempts reported step 33.
    await page.goto(`${start.href}?from=29&to=33`);
    await chart("Loss")
      .getByText(/attempt 1 [\d.]+attempt 2 [\d.]+at step 33/)
      .waitFor();
    await page.getByRole("list", { name: "Attempts" }).getByText("ValueError: a bad batch").waitFor();
  },
  { loads: 2 },
);

await step("each attempt's time is drawn by what it went into", async () => {
  const goodput = page.getByRole("figure", { name: "Goodput" });
  await goodput.getByText(/Goodput \d+\.\d%/).waitFor();
  await goodput.getByText(/A checkpoint every .* it failed 1 time in/).waitFor();
  const attempts = page.getByRole("list", { name: "Attempts" }).getByRole("listitem");
  await attempts.first().getByTitle("restarting:").waitFor();
  await attempts.last().getByTitle("starting:").waitFor();
  await attempts.last().getByTitle("finishing:").waitFor();
});

await close();
