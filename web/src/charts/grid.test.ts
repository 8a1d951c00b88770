import fc from "fast-check";
import { expect, test } from "vitest";
import { seeded } from "../testing";
import { cornerOf, gridOf, maxGridHeight, rankAfterKey, rankAt } from "./grid";

const sizes = fc.oneof(fc.integer({ min: 1, max: 300 }), fc.integer({ min: 1, max: 2 ** 31 }));
const widths = fc.integer({ min: 200, max: 1600 });

test("any number of ranks fits the width and the greatest height", () => {
  fc.assert(
    fc.property(sizes, widths, (ranks, width) => {
      const grid = gridOf(ranks, width);
      expect(grid.columns * grid.rows).toBeGreaterThanOrEqual(ranks);
      expect(grid.gutter + grid.columns * grid.cellWidth).toBeLessThanOrEqual(width);
      expect(grid.rows * grid.cellHeight).toBeLessThanOrEqual(maxGridHeight);
    }),
    seeded,
  );
});

test("the middle of a rank's cell is that rank", () => {
  fc.assert(
    fc.property(sizes, widths, fc.nat(), (ranks, width, some) => {
      const grid = gridOf(ranks, width);
      const { x, y } = cornerOf(grid, some % ranks);
      expect(rankAt(grid, x + grid.cellWidth / 2, y + grid.cellHeight / 2)).toBe(some % ranks);
    }),
    seeded,
  );
});

test("no rank lies in the gutter, or after the last", () => {
  const grid = gridOf(1001, 1200);
  expect(rankAt(grid, grid.gutter - 1, grid.cellHeight + 1)).toBeUndefined();
  const { x, y } = cornerOf(grid, 1001);
  expect(rankAt(grid, x + 1, y + 1)).toBeUndefined();
});

test("a few ranks have room for words, and each of 16,384 has its own pixels on a phone", () => {
  expect(gridOf(4, 340).isLabelled).toBe(true);
  expect(gridOf(16_384, 340).cellWidth).toBeGreaterThanOrEqual(2);
});

test.each([
  [300, "ArrowRight", 301],
  [300, "ArrowUp", 44],
  [44, "ArrowUp", 44],
  [300, "End", 16_383],
  [300, "a", undefined],
])("from rank %s, %s leads to %s", (rank, key, want) => {
  expect(rankAfterKey(gridOf(16_384, 1200), rank, key, 1)).toBe(want);
});
