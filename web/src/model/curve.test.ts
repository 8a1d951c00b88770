import { expect, test } from "vitest";
import { Curve, maxPoints } from "./curve";

function stepsWhere(curve: Curve, passes: (value: number) => boolean): number[] {
  return curve.steps.filter((_, i) => passes(curve.values[i] ?? 0));
}

test("non-finite values are read from their strings", () => {
  const curve = new Curve();
  curve.add([
    [1, "NaN"],
    [2, "+Inf"],
    [3, "-Inf"],
  ]);
  expect(curve.values).toEqual([Number.NaN, Infinity, -Infinity]);
});

test("steps are kept in order, each with its latest value", () => {
  const curve = new Curve();
  for (const [i, step] of [3, 1, 2, 3, 0].entries()) curve.add([[step, i]]);
  expect([curve.steps, curve.values]).toEqual([
    [0, 1, 2, 3],
    [4, 1, 2, 3],
  ]);
});

test("a long stream stays bounded and even, and keeps its ends, spikes and NaNs", () => {
  const last = 200_000;
  const odd = new Map<number, number | "NaN">([
    [777, 50],
    [778, "NaN"],
    [90_001, -50],
  ]);
  const curve = new Curve();
  let most = 0;
  for (let step = 1; step <= last; step++) {
    curve.add([[step, odd.get(step) ?? Math.sin(step)]]);
    most = Math.max(most, curve.steps.length);
  }
  expect(most).toBe(maxPoints);
  expect([curve.steps[0], curve.steps.at(-1)]).toEqual([1, last]);
  expect(stepsWhere(curve, (value) => !(Math.abs(value) <= 1))).toEqual([...odd.keys()]);
  const widestGap = Math.max(...curve.steps.map((step, i) => step - (curve.steps[i - 1] ?? 0)));
  expect(widestGap).toBeLessThan(last / 400);
});

test("a run that stays NaN is bounded too, and keeps the step where it began", () => {
  const curve = new Curve();
  for (let step = 1; step <= 5 * maxPoints; step++) curve.add([[step, step < 1234 ? 1 : "NaN"]]);
  expect(curve.steps.length).toBeLessThanOrEqual(maxPoints);
  expect(stepsWhere(curve, Number.isNaN)[0]).toBe(1234);
});
