// What a chart shows, worked out from the models without touching the page.
import { type SweepRow, toNumber } from "../api/types";
import { bytes, integer, number } from "../format";
import type { Curve } from "../model/curve";
import { autoScale, logScale, type Scale, sizeScale, stepScale } from "./scale";

/** Trouble at one position. */
export interface Mark {
  x: number;
  label: string;
}

export interface Figure {
  /** Ascending. Every line has a value for each, or undefined. */
  xs: number[];
  lines: { label: string; values: (number | undefined)[] }[];
  /** Ascending. */
  marks: Mark[];
  xScale(maxTicks: number): Scale;
  yScale: Scale;
  /** Words a position, as in "step 5". */
  at(x: number): string;
}

const isNonfinite = (value: number) => !Number.isFinite(value);

/** The steps at which a curve is not finite, or at which `counts` found elements that are not. */
export function nonfiniteMarks(curve: Curve | undefined, counts?: Curve): Mark[] {
  const labels = new Map<number, string>();
  for (const { step } of counts?.where((value) => value !== 0) ?? []) labels.set(step, "non-finite");
  for (const { step, value } of curve?.where(isNonfinite) ?? []) labels.set(step, number(value));
  return [...labels].map(([x, label]) => ({ x, label })).sort((a, b) => a.x - b.x);
}

export function curveFigure(label: string, curve: Curve | undefined, counts?: Curve): Figure {
  const xs = [...(curve?.steps ?? [])];
  const values = [...(curve?.values ?? [])];
  const ends = [xs[0], xs.at(-1), counts?.steps[0], counts?.steps.at(-1)].filter((step) => step !== undefined);
  const [first, last] = ends.length > 0 ? [Math.min(...ends), Math.max(...ends)] : [0, 1];
  return {
    xs,
    lines: [{ label, values }],
    marks: nonfiniteMarks(curve, counts),
    xScale: (maxTicks) => stepScale(first, last, maxTicks),
    yScale: autoScale(values),
    at: (step) => `step ${integer(step)}`,
  };
}

/** The size axis reaches `lastSize` from the start, so that it holds still while rows arrive. */
export function sweepFigure(rows: SweepRow[], column: "busbw" | "time_us", lastSize = 1): Figure {
  // Of rows with one size, the last is drawn. A log axis has no place for size 0.
  const drawn = rows.filter((row, i) => row.size > 0 && row.size !== rows[i + 1]?.size);
  const xs = drawn.map((row) => row.size);
  const line = (label: string, half: "out_of_place" | "in_place") => ({
    label,
    values: drawn.map((row) => (row[half] ? toNumber(row[half][column]) : undefined)),
  });
  const lines = [line("in place", "in_place"), line("out of place", "out_of_place")];
  return {
    xs,
    lines,
    marks: drawn
      .filter((row) => row.in_place?.wrong || row.out_of_place?.wrong)
      .map(({ size }) => ({ x: size, label: "wrong" })),
    xScale: (maxTicks) => sizeScale(xs[0] ?? 1, Math.max(xs.at(-1) ?? 1, lastSize), maxTicks),
    yScale: logScale(lines.flatMap(({ values }) => values.filter((value) => value !== undefined))),
    at: bytes,
  };
}
