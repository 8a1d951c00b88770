import { expect, test } from "vitest";
import type { Series } from "../api/types";
import { Curve } from "../model/curve";
import { aRow } from "../testing";
import { align, lookOf, nonfiniteMarks, skippedMarks, smooth, stepFigure, sweepFigure, valueNear } from "./figure";

function curve(...values: Series["points"][number]): Curve {
  const made = new Curve();
  made.add(values.map((value, i) => [i + 1, value]));
  return made;
}

test("a step is marked when its norm is not finite, or when its check counted any such element", () => {
  const figure = stepFigure([], nonfiniteMarks([curve(1, "NaN", 2, "+Inf")], [curve(0, 1, 3, 0, 9)]));
  expect(figure.marks.map(({ x, label }) => `${x} ${label}`)).toEqual([
    "2 NaN",
    "3 non-finite",
    "4 +Inf",
    "5 non-finite",
  ]);
  expect(figure.xScale(5).range).toEqual([2, 5]);
});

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

test("lines with different steps share an axis, and each is read only within its own stretch", () => {
  const { xs, lines } = align([
    { ...lookOf(0, "a"), xs: [1, 3], ys: [10, 30] },
    { ...lookOf(1, "b"), xs: [2, 4], ys: [20, 40] },
  ]);
  expect(lines.map((line) => xs.map((_, i) => valueNear(line, i)))).toEqual([
    [10, 10, 30, undefined],
    [undefined, 20, 20, 40],
  ]);
});

test("smoothing starts at the first value, and a NaN spoils only its own step", () => {
  expect(smooth([4, Number.NaN, 1], 0.5)).toEqual([4, Number.NaN, 2]);
});

test("a skip is marked where the count rises, and not where a resumed attempt inherits it", () => {
  const resumed = new Curve();
  resumed.add([
    [7, 2],
    [8, 3],
  ]);
  expect(skippedMarks([curve(1, 1, 2), resumed]).map(({ x }) => x)).toEqual([1, 3, 8]);
});
