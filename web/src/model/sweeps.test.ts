import { expect, test } from "vitest";
import serverCases from "../../../spec/testdata/passes.json";
import { aRow } from "../testing";
import { maxRows, Sweeps, summarise } from "./sweeps";

test("a pass ends with its type, its sweep or its climb", () => {
  const sweeps = new Sweeps([]);
  const half = { type: "half", redop: "none", root: 2 };
  const rows = [aRow(0), aRow(0), aRow(8), aRow(4), aRow(8, {}, half), aRow(16, {}, { ...half, sweep: 1 })];
  for (const row of rows) sweeps.add(row);
  expect(sweeps.passes.map((pass) => `${pass.number} ${pass.variant}: ${pass.rows.map(({ size }) => size)}`)).toEqual([
    "1 float sum: 0,0,8",
    "2 float sum: 4",
    "3 half root 2: 8",
    "1 half root 2: 16",
  ]);
});

test.each(serverCases)("passes are numbered as the server numbers them: $name", ({ rows, passes }) => {
  const sweeps = new Sweeps([]);
  for (const row of rows) sweeps.add(aRow(row.size, {}, row));
  expect(sweeps.passes.flatMap(({ number, rows }) => rows.map(() => number))).toEqual(passes);
});

test("the oldest passes are dropped", () => {
  const sweeps = new Sweeps([]);
  for (let i = 0; i < maxRows + 1500; i++) sweeps.add(aRow(i % 1000));
  expect(sweeps.passes[0]?.number).toBe(3);
  expect(sweeps.passes.flatMap(({ rows }) => rows)).toHaveLength(maxRows - 500);
});

test("the summary takes both halves of every row", () => {
  const rows = [
    aRow(0, { time_us: 0.1, busbw: 0 }),
    aRow(8, { time_us: 5, busbw: 6, wrong: 2 }),
    aRow(16, { time_us: 7, busbw: 3 }, { in_place: null }),
  ];
  expect(summarise(rows)).toEqual({ mean: 3, peak: { bandwidth: 6, size: 8 }, leastTime: 5, wrong: 4 });
});

test("unchecked rows are not called right", () => {
  expect(summarise([aRow(8, { wrong: null })]).wrong).toBeNull();
});
