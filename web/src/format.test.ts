import { expect, test } from "vitest";
import { bytes, count, duration, fixed, number, ranges, scientific } from "./format";

test.each([
  [0, "0"],
  [-0, "0"],
  [0.5, "0.5000"],
  [0.00123456, "0.001235"],
  [0.0001, "1e-4"],
  [-1.2e-10, "-1.2e-10"],
  [999.96, "1,000"],
  [65536, "65,536"],
  [12345.6, "12,346"],
  [1e30, "1e30"],
  [Number.NaN, "NaN"],
  [Infinity, "+Inf"],
  [-Infinity, "-Inf"],
])("the number %s reads %s", (value, text) => {
  expect(number(value)).toBe(text);
});

test("a fixed column still spells what is not finite", () => {
  expect([fixed(1.25, 3), fixed(Infinity, 3)]).toEqual(["1.250", "+Inf"]);
});

test("a scientific column has one notation", () => {
  expect([95.76, 0.001987, 0, Number.NaN].map(scientific).join()).toBe("9.58e+1,1.99e-3,0,NaN");
});

test("sizes are in powers of 1024", () => {
  expect([0, 1023, 1024, 1536, 64 << 20, 2 ** 51].map(bytes).join()).toBe("0 B,1023 B,1 KiB,1.5 KiB,64 MiB,2048 TiB");
});

test("durations keep their largest units", () => {
  expect([-5, 59, 60, 3905, 90000].map((s) => duration(s * 1000)).join()).toBe("0s,59s,1m 00s,1h 05m,1d 01h");
  expect(duration(3905_000, 1)).toBe("1h");
});

test("counts and ranges are worded", () => {
  expect([count(1, "rank"), count(2048, "node")]).toEqual(["1 rank", "2,048 nodes"]);
  expect(ranges([10, 2, 0, 1, 9, 6])).toBe("0–2, 6, 9–10");
});
