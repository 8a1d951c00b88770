// Charts of curves, held to the points that scripts reported: smoothing, readouts, scales, ranges and time.
import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { resolve } from "node:path";
import fc from "fast-check";
import { call, gate, submitRun } from "./api.js";
import { close, eventually, page, step } from "./browser.js";
import { inspect, inspectIfPictured } from "./inspect.js";
import { chart, click, field, lastStep, openSignedIn, pixelsOf, seeCharts, seeLine, seeState } from "./parts.js";

/** @typedef {[step: number, value: number][]} Points */

const seed = 1024;
const readout = (/** @type {string} */ name) => chart(name).locator(".readout");

/**
 * A falling loss with upward spikes, so that its extremes average to far more than it does.
 * It has a NaN every 997 steps, and no steps from 9,000 to 9,499.
 * @param {number} first
 * @param {number} last
 * @returns {Points}
 */
function lossBetween(first, last) {
  const noise = fc.sample(fc.noBias(fc.nat(1000)), { seed: seed + first, numRuns: last - first + 1 });
  /** @type {Points} */
  const points = noise.map((draw, i) => {
    const at = first + i;
    return [at, at % 997 === 0 ? Number.NaN : 0.02 + 100 / (at + 100) + 0.1 * (draw / 1000) ** 4];
  });
  return points.filter(([at]) => at < 9000 || at >= 9500);
}

/**
 * The command that records points as the loss.
 * @param {string} file
 * @param {Points} points
 */
function record(file, points) {
  writeFileSync(file, points.map(([at, loss]) => `{"step": ${at}, "loss": ${loss}}\n`).join(""));
  return `cat '${resolve(file)}' >> $RINGSIDE_METRICS`;
}

/**
 * @param {string} name
 * @param {string[]} lines
 * @returns {Promise<string>}
 */
function submit(name, ...lines) {
  return submitRun({ kind: "command", name, max_restarts: 1, command: lines.join("\n") });
}

/**
 * The moving average at a step, by its definition. With a weight of 0 it is the step's own value.
 * @param {Points} points
 * @param {number} at
 * @param {number} weight
 */
function averageAt(points, at, weight) {
  const own = points.find(([each]) => each === at)?.[1];
  if (own === undefined || Number.isNaN(own)) return own;
  const values = points.filter(([each, value]) => each <= at && !Number.isNaN(value)).reverse();
  const sum = values.reduce((total, [, value], age) => total + value * weight ** age, 0);
  return sum / values.reduce((total, _, age) => total + weight ** age, 0);
}

/**
 * Holds the loss's readout to the lines' points. A value that names no step is that of the readout's own.
 * A line that has a point at the readout's step must show that one.
 * @param {Record<string, Points>} lines
 * @param {number} weight
 */
async function checkReadout(lines, weight) {
  const text = (await readout("Loss").textContent()) ?? "";
  const toStep = (/** @type {string | undefined} */ digits) => Number(digits?.replaceAll(",", ""));
  const at = toStep(/at step ([\d,]+)$/.exec(text)?.[1]);
  const parts = await readout("Loss").locator("> span").allTextContents();
  assert.equal(parts.join(""), text, "the readout is still changing");
  for (const [label, points] of Object.entries(lines)) {
    const part = parts.find((each) => each.startsWith(label))?.slice(label.length) ?? "";
    const [, shown, own] = /^\s*([\d.]+|NaN)(?: \(step ([\d,]+)\))?$/.exec(part) ?? [];
    const hasPoint = points.some(([each]) => each === at);
    if (!shown && !hasPoint) continue;
    assert.ok(!(hasPoint && own), `${text}: ${label} has a point at step ${at}`);
    const want = averageAt(points, own ? toStep(own) : at, weight);
    assert.equal(shown, want?.toPrecision(4), `${text}: ${label} should read ${want}`);
  }
  return at;
}

/**
 * It misses if the plot is then replaced, so callers repeat it. `hover` would wait for the old position instead.
 * @param {number} fraction
 */
async function pointAt(fraction) {
  const plot = chart("Loss").locator(".u-over");
  await plot.scrollIntoViewIfNeeded();
  const { x, y, width } = (await plot.boundingBox()) ?? assert.fail("the plot is gone");
  await page.mouse.move(x + 1 + (width - 2) * fraction, y + 30);
}

/** Changes the address as the page's own controls do, without a load. */
const visit = (/** @type {string} */ url) => page.evaluate((to) => history.pushState(null, "", to), url);

const early = lossBetween(1, 12_000);
const late = lossBetween(12_001, 20_000);
const steady = [...early, ...late];
const long = await submit("long", record("early", early), gate("grown"), record("late", late), gate("ended"));

await step(
  "smoothing averages every point of a long run, also as it grows",
  async () => {
    await openSignedIn(`/runs/${long}`);
    await field("Smoothing").selectOption("99");
    await eventually(async () => assert.equal(await checkReadout({ "": early }, 0.99), 12_000));
    writeFileSync("grown", "");
    await eventually(async () => assert.equal(await checkReadout({ "": steady }, 0.99), 20_000));
    writeFileSync("ended", "");
    await seeState("succeeded");
  },
  { loads: 1 },
);

const crashed = lossBetween(2, 7000);
const resumed = lossBetween(5001, 20_000);
const joined = [...crashed.filter(([at]) => at < 5001), ...resumed];
const again = resolve("again");
const restarted = await submit(
  "restarted",
  `if [ ! -e '${again}' ]; then touch '${again}'; ${record("crashed", crashed)}; exit 1; fi`,
  record("resumed", resumed),
);
const compared = { [`run ${long}`]: steady, [`run ${restarted}`]: joined };

await step("Compare ends on the same averages as the runs' own pages", async () => {
  await visit(`/runs/${restarted}?smooth=99`);
  await seeState("succeeded");
  await eventually(async () => assert.equal(await checkReadout({ "attempt 2": joined }, 0.99), 20_000));
  await visit(`/compare?runs=${long},${restarted}&smooth=99`);
  await eventually(async () => assert.equal(await checkReadout(compared, 0.99), 20_000));
});

await step("Compare reads each run at the step that it names", async () => {
  await field("Smoothing").selectOption("");
  await chart("Loss").getByText("smoothed").waitFor({ state: "detached" });
  for (const fraction of [0.022, 0.3, 0.8]) {
    await eventually(async () => {
      await pointAt(fraction);
      const at = await checkReadout(compared, 0);
      assert.ok(Math.abs(at - 20_000 * fraction) < 100, `step ${at} is not at ${fraction} of the axis`);
    });
  }
  await inspectIfPictured("compare-readout");
});

await step("at any zoom, smoothing and readouts hold to the reported points", async () => {
  const zooms = fc.record({
    from: fc.nat(8000),
    length: fc.constantFrom(3, 40, 900, 6000, 12_000),
    smooth: fc.constantFrom(0, 60, 90, 99),
    percent: fc.nat(100),
  });
  const samples = fc.sample(fc.noBias(zooms), { seed, numRuns: 6 });
  // The second attempt's average goes on from step 5,000 of the first. Both attempts have the steps from there to 7,000.
  const pages = [
    { url: `/compare?runs=${long},${restarted}&`, lines: compared, least: 2 },
    { url: `/runs/${restarted}?`, lines: { "attempt 1": crashed, "attempt 2": joined }, least: 5001 },
  ];
  for (const { url, lines, least } of pages) {
    for (const { from, length, smooth, percent } of samples) {
      const first = least + (from % (7000 - least));
      const query = `from=${first}&to=${first + length}&smooth=${smooth}`;
      await visit(url + query);
      await eventually(async () => {
        await pointAt(percent / 100);
        const at = await checkReadout(lines, smooth / 100);
        // Thinning and the gap in the steps leave the nearest point a little way from the pointer.
        const isNear = Math.abs(at - first - (length * percent) / 100) <= 1 + length / 20;
        assert.ok(isNear, `step ${at} is not at ${percent}% of ${query}`);
      });
    }
  }
  await page.mouse.move(0, 0);
});

await step("a range that is reversed, or is not of steps, says so", async () => {
  await visit(`/runs/${long}`);
  await chart("Loss").getByText("at step 20,000").waitFor();
  await field("From step").fill("500");
  await field("To step").fill("100");
  await page.getByRole("alert").getByText("Step 500 comes after step 100, so all steps are shown").waitFor();
  await inspectIfPictured("reversed-range");
  await click("Swap them");
  await chart("Loss").getByText("at step 500").waitFor();
  await seeLine("Loss");
  await field("To step").fill("100");
  await chart("Loss").getByText("at step 100").waitFor();
  await field("From step").fill("-5");
  await page.getByRole("alert").getByText("-5 is not a step").waitFor();
});

const layers = Array.from({ length: 14 }, (_, i) => `\\"layer/${i}\\": $i`).join(", ");
const values = `\\"loss\\": $((100 - i)), \\"reward/mean\\": $((i - 10)), \\"reward/least\\": -$i, ${layers}`;
const stepsOf = (/** @type {string} */ numbers) =>
  `for i in $(seq ${numbers}); do echo "{\\"step\\": $i, ${values}}" >> $RINGSIDE_METRICS; done`;
const submitted = Date.now();
const paused = await submit(
  "paused",
  stepsOf("1 10"),
  gate("go on"),
  stepsOf("11 11"),
  gate("finish"),
  stepsOf("12 20"),
);

await step("time as the axis shows a pause, on a live run and in Compare", async () => {
  await visit(`/runs/${paused}`);
  await chart("Loss").getByText("at step 10").waitFor();
  const pauseBegan = Date.now();
  await field("Horizontal axis").selectOption("time");
  await page.waitForURL(/x=time/);
  const secondsAt = async (/** @type {number} */ at) => {
    const text = (await readout("Loss").textContent()) ?? "";
    const [, shown] = new RegExp(`^${100 - at} \\(step ${at}\\)at ([\\d.]+) s$`).exec(text) ?? assert.fail(text);
    return Number(shown);
  };
  const pause = (Date.now() - pauseBegan) / 1000;
  writeFileSync("go on", "");
  await eventually(async () => void (await secondsAt(11)));
  const after = await secondsAt(11);
  assert.ok(after <= (Date.now() - submitted) / 1000, `step 11 is at ${after} s, which is still to come`);
  await chart("Loss").press("ArrowLeft");
  assert.ok(after - (await secondsAt(10)) >= pause, `step 11 is not ${pause} s after step 10`);
  await chart("Loss").blur();
  writeFileSync("finish", "");
  await seeState("succeeded");
  await chart("Loss").getByText("(step 20)").waitFor();
  await chart("Loss").getByText("approximate time since start").waitFor();

  await visit(`/compare?runs=${long},${paused}&x=time&series=loss`);
  await chart("Loss").getByText("approximate time since start").waitFor();
  assert.ok((await pixelsOf(chart("Loss"), "--green")).length > 20, "the second run is not drawn");
  await inspectIfPictured("compare-time");
});

await step("a series with no times says so, and stays against its steps", async () => {
  await call(`/runs/${paused}/metrics`, { series: [{ name: "reward/later", points: [[70, 1]] }] });
  await visit(`/runs/${paused}?x=time`);
  await field("Filter series").fill("later");
  await chart("reward/later").getByText("Drawn against steps: no times are known").waitFor();
  assert.equal(await lastStep("reward/later"), 70);
  await field("Filter series").fill("");
});

await step("a group narrows the charts, and a log scale says what it leaves out", async () => {
  await click("reward (3)");
  const titles = ["reward/later", "reward/least", "reward/mean"];
  await seeCharts(titles);
  await field("Scale").selectOption("log");
  await chart("reward/mean").getByText("The log scale leaves out values of 0 and below").waitFor();
  await chart("reward/least").getByText("No value is above 0, so the scale is linear").waitFor();
  assert.doesNotMatch(await chart("reward/later").innerText(), /leaves out|is linear/);
  await inspect("curves");
});

await close();
