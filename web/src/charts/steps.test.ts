import fc from "fast-check";
import { expect, test } from "vitest";
import type { SeriesMark } from "../api/types";
import { seeded } from "../testing";
import { lookOf, notesOf, readingOf } from "./figure";
import { markOf, type StepTrace, stepFigure } from "./steps";

const aTrace = (index: number, steps: number[], more: Partial<StepTrace> = {}): StepTrace => ({
  ...lookOf(index, `run ${index}`),
  steps,
  values: steps.map(() => 1),
  ...more,
});

test("the server's marks are labelled by their value, and widen the axis", () => {
  const marks: SeriesMark[] = [
    { series: "grad_norm", step: 2, kind: "nonfinite", value: "NaN" },
    { series: "grad_norm", step: 3, kind: "nonfinite", elements: 3 },
    { series: "grad_norm", step: 5, kind: "skipped", value: "+Inf" },
  ];
  const figure = stepFigure([], marks.map(markOf));
  expect(figure.marks.map(({ x, label, tone }) => `${x} ${label} ${tone}`)).toEqual([
    "2 NaN bad",
    "3 non-finite bad",
    "5 skipped warn",
  ]);
  expect(figure.xScale(5).range).toEqual([2, 5]);
});

const value = fc.oneof(fc.double({ min: -9, max: 9 }), fc.constantFrom(Number.NaN, Infinity));
/** Curves as the server thins them: each with steps of its own, of which several may share a time. */
const curves = fc.array(
  fc.uniqueArray(fc.record({ step: fc.nat(60), value, smoothed: value, took: fc.nat(2) }), {
    selector: ({ step }) => step,
    minLength: 1,
  }),
  { minLength: 1, maxLength: 4 },
);
const drawings = fc.record({
  smoothing: fc.constantFrom(0, 0.9),
  isTimed: fc.boolean(),
  range: fc.option(fc.tuple(fc.nat(30), fc.option(fc.integer({ min: 30, max: 70 }), { nil: undefined })), {
    nil: undefined,
  }),
});

test("at any zoom, a readout has every point in sight, and each value with its own step", () => {
  const property = fc.property(curves, drawings, (all, drawing) => {
    const traces = all.map((unsorted, i) => {
      const points = unsorted.toSorted((a, b) => a.step - b.step);
      const column = (key: keyof (typeof points)[number]) => points.map((point) => point[key]);
      const seconds = points.map((_, n) => points.slice(0, n).reduce((sum, { took }) => sum + took, 0));
      return aTrace(i, column("step"), { values: column("value"), smoothed: column("smoothed"), seconds });
    });
    const figure = stepFigure(traces, [], drawing);
    const [from, to = Infinity] = drawing.range ?? [0];
    for (const trace of traces) {
      const values = (drawing.smoothing ? trace.smoothed : trace.values) ?? [];
      const want = trace.steps.flatMap((step, i) => (step >= from && step <= to ? [`step ${step}: ${values[i]}`] : []));
      const line = figure.lines.find(({ label, stroke }) => label === trace.label && stroke !== "faint");
      const read = figure.xs.flatMap((x, index) => {
        const reading = line && readingOf(figure, line, index);
        return reading ? [`${reading.from ?? figure.at(x)}: ${reading.value}`] : [];
      });
      expect([...new Set(read)]).toEqual(want);
    }
  });
  fc.assert(property, seeded);
});

test("the scale holds an average that lags outside the values in sight", () => {
  const { yScale } = stepFigure([aTrace(0, [5, 6], { smoothed: [40, 30] })], [], { smoothing: 0.9 });
  expect(yScale.place(40)).toBeLessThanOrEqual(yScale.range[1]);
});

test("against time, a mark stands on its own run, and a drag takes the steps around it", () => {
  const fast = aTrace(0, [10, 20, 30, 40], { seconds: [1, 2, 3, 4] });
  const slow = aTrace(1, [10, 20, 30], { seconds: [10, 20, 30] });
  const figure = stepFigure([fast, slow], [{ x: 20, label: "NaN", tone: "bad", of: "run 0" }], { isTimed: true });
  expect(figure.marks.map(({ x }) => x)).toEqual([2]);
  expect(figure.stepsBetween?.(2.5, 2.6)).toEqual([20, 30]);
  expect(figure.stepsBetween?.(5, 6)).toBeUndefined();
});

test("a figure says when it cannot be drawn as asked", () => {
  const traces = [aTrace(0, [1], { values: [-1], seconds: [5] }), aTrace(1, [1], { values: [0] })];
  const figure = stepFigure(traces, [], { isTimed: true, scale: "log" });
  expect(figure.against).toBe("step");
  expect(notesOf(figure)).toEqual([
    "No value is above 0, so the scale is linear.",
    "Drawn against steps: no times are known for run 1.",
  ]);
});
