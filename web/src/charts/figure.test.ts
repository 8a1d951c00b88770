import { expect, test } from "vitest";
import { aRow } from "../testing";
import { lookOf, notesOf, readingOf, sizeFigure, sweepFigure } from "./figure";

test("a sweep leaves out size 0, marks wrong rows and spans the sizes still to come", () => {
  const rows = [aRow(0), aRow(8, { busbw: 1 }), aRow(8, { busbw: 2 }), aRow(16, { wrong: 1 }, { in_place: null })];
  const figure = sweepFigure(rows, "busbw", 1024);
  expect(figure.xs).toEqual([8, 16]);
  expect(figure.lines.map(({ values }) => values)).toEqual([
    [2, undefined],
    [2, 1],
  ]);
  expect(figure.marks).toEqual([{ x: 16, label: "wrong", tone: "bad" }]);
  expect(figure.xScale(5).range).toEqual([3, 10]);
});

test("a line is read only within its own stretch, and names the position of a value from elsewhere", () => {
  const figure = sizeFigure([
    { ...lookOf(0, "a"), xs: [1, 3], ys: [10, 30] },
    { ...lookOf(1, "b"), xs: [2, 4], ys: [20, 40] },
  ]);
  expect(figure.lines.map((line) => figure.xs.map((_, i) => readingOf(figure, line, i)))).toEqual([
    [{ value: 10 }, { value: 10, from: "1 B" }, { value: 30 }, undefined],
    [undefined, { value: 20 }, { value: 20, from: "2 B" }, { value: 40 }],
  ]);
});

test.each([
  [[1, 0], 1],
  [[1, -3], 1],
  [[1, Number.NaN, -Infinity], 0],
  [[0, -1], 0],
])("a sweep of %j has %i notes on what its log scale leaves out", (ys, notes) => {
  expect(notesOf(sizeFigure([{ ...lookOf(0, "a"), xs: ys.map((_, i) => 2 ** i), ys }]))).toHaveLength(notes);
});
