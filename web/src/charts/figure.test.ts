import { expect, test } from "vitest";
import type { Series } from "../api/types";
import { Curve } from "../model/curve";
import { aRow } from "../testing";
import { curveFigure, sweepFigure } from "./figure";

function curve(...values: Series["points"][number]): Curve {
  const made = new Curve();
  made.add(values.map((value, i) => [i + 1, value]));
  return made;
}

test("a step is marked when its norm is not finite, or when its check counted any such element", () => {
  const figure = curveFigure("norm", curve(1, "NaN", 2, "+Inf"), curve(0, 1, 3, 0, 9));
  expect(figure.marks.map(({ x, label }) => `${x} ${label}`)).toEqual([
    "2 NaN",
    "3 non-finite",
    "4 +Inf",
    "5 non-finite",
  ]);
  expect(figure.xScale(5).range).toEqual([1, 5]);
});

test("a sweep leaves out size 0, marks wrong rows and spans the sizes still to come", () => {
  const rows = [aRow(0), aRow(8, { busbw: 1 }), aRow(8, { busbw: 2 }), aRow(16, { wrong: 1 }, { in_place: null })];
  const figure = sweepFigure(rows, "busbw", 1024);
  expect(figure.xs).toEqual([8, 16]);
  expect(figure.lines.map(({ values }) => values)).toEqual([
    [2, undefined],
    [2, 1],
  ]);
  expect(figure.marks).toEqual([{ x: 16, label: "wrong" }]);
  expect(figure.xScale(5).range).toEqual([3, 10]);
});
