import { expect, test } from "vitest";
import type { SeriesMark } from "../api/types";
import { aRow } from "../testing";
import { align, lookOf, markOf, smooth, stepFigure, sweepFigure, valueNear } from "./figure";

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
