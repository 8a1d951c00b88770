import fc from "fast-check";
import { expect, test } from "vitest";
import { seeded } from "../testing";
import { autoScale, elapsedScale, linearScale, logScale, type Scale, sizeScale, stepScale } from "./scale";

const labels = ({ ticks }: Scale) => ticks.map(({ label }) => label).join(", ");

test("ticks are round, and labelled without noise", () => {
  expect(labels(linearScale([0.12, 0.58, Number.NaN]))).toBe("0.1, 0.2, 0.3, 0.4, 0.5, 0.6");
  expect(labels(linearScale([-9000, 31000]))).toBe("-10k, 0, 10k, 20k, 30k, 40k");
  expect(labels(logScale([0, 0.0002, 3]))).toBe("0.0001, 0.001, 0.01, 0.1, 1, 10");
  expect(labels(stepScale(1, 3, 8))).toBe("1, 2, 3");
  expect(labels(sizeScale(8, 64 << 20, 5))).toBe("32 B, 1 KiB, 32 KiB, 1 MiB, 32 MiB");
});

test("elapsed time is labelled as finely as its ticks lie", () => {
  expect(labels(elapsedScale(0.9, 1.6, 4))).toBe("1.0 s, 1.2 s, 1.4 s, 1.6 s");
  expect(labels(elapsedScale(0, 100, 4))).toBe("0:00, 0:30, 1:00, 1:30");
  expect(labels(elapsedScale(3599.4, 3600.6, 3))).toBe("59:59.5, 1:00:00.0, 1:00:00.5");
  expect(labels(elapsedScale(0, 400_000, 3))).toBe("0:00, 48:00:00, 96:00:00");
});

test("a linear axis has one notation", () => {
  expect(labels(linearScale([4100, 11500]))).toBe("4k, 6k, 8k, 10k, 12k");
  expect(labels(linearScale([0, 0.95e-4]))).toBe("0, 2e-5, 4e-5, 6e-5, 8e-5, 1e-4");
});

test("a flat line is drawn against zero", () => {
  expect(labels(linearScale([0.5, 0.5]))).toBe("0, 0.1, 0.2, 0.3, 0.4, 0.5");
});

test("a count has only whole ticks", () => {
  expect(labels(linearScale([0, 0]))).toBe("0, 1");
  expect(labels(linearScale([0, 1, 2]))).toBe("0, 1, 2");
});

test("the scale is logarithmic only for positive values that span decades", () => {
  const samples = [[0.01, 2, Number.NaN], [1, 50], [0, 1000], [-1, 1000], []];
  expect(samples.map((values) => autoScale(values).isLog)).toEqual([true, false, false, false, false]);
  expect(logScale([0, 0]).isLog).toBe(false);
});

test("any values at all get a short axis that holds every finite one", () => {
  const value = fc.oneof(fc.double(), fc.constantFrom(0, 1, 1 + 1e-15, Number.MAX_VALUE, Number.NaN, -Infinity));
  fc.assert(
    fc.property(fc.array(value), fc.constantFrom(autoScale, linearScale), (values, scaleOf) => {
      const { range, ticks, place } = scaleOf(values);
      expect(range[1] - range[0]).toBeGreaterThanOrEqual(1);
      expect(ticks.length).toBeLessThanOrEqual(8);
      expect(new Set(ticks.map(({ label }) => label)).size).toBe(ticks.length);
      for (const value of values) {
        const at = place(value);
        expect(at !== null && at >= range[0] - 1e-9 && at <= range[1] + 1e-9).toBe(Number.isFinite(value));
      }
    }),
    { ...seeded, numRuns: 2000 },
  );
});
