import { expect, test } from "vitest";
import { stragglerOf } from "./series";

const among = (...milliseconds: number[]) =>
  stragglerOf(milliseconds.map((time, rank) => ({ rank, working: time / 1000, waiting: 0 })));

test("a straggler is slower by both a ratio and a lag that noise does not explain", () => {
  expect(among(500, 250, 250)).toEqual({ rank: 0, ratio: 2 });
  expect([among(5.7, 4.2), among(128, 100), among(500), among()]).toEqual([undefined, undefined, undefined, undefined]);
});
