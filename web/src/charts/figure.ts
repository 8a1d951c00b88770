// What a chart shows, worked out from the models without touching the page.
import { type SeriesMark, type SweepRow, toNumber } from "../api/types";
import { bytes, integer, number } from "../format";
import { autoScale, linearScale, logScale, type Scale, sizeScale, stepScale } from "./scale";

/** Something that happened at one position. */
export interface Mark {
  x: number;
  label: string;
  tone: "bad" | "warn" | "muted";
}

export interface Look {
  label: string;
  /** A colour of the theme. */
  colour: string;
  stroke: "solid" | "dashed" | "dotted" | "faint";
  /** Marks the line of an earlier attempt. The readout names it only where it has a value. */
  isPast?: boolean;
}

/** Points in order of x. */
export interface Trace extends Look {
  xs: number[];
  ys: number[];
}

export interface Line extends Look {
  values: (number | undefined)[];
}

export interface Figure {
  /** Ascending. Every line has a value for each, or undefined. */
  xs: number[];
  lines: Line[];
  /** Ascending. */
  marks: Mark[];
  xScale(maxTicks: number): Scale;
  yScale: Scale;
  isSmoothed?: boolean;
  /** Describes a position, as in "step 5". */
  at(x: number): string;
}

/** How the reader wants curves drawn. */
export interface Drawing {
  scale?: "log" | "linear";
  /** The weight of the past in the moving average, from 0 to below 1. */
  smoothing?: number;
  /** The first and the last step. With no last, it follows the run. */
  range?: [number, number | undefined];
}

/** Colours that tell runs apart. None is red or amber, which mean trouble. */
const palette = ["accent", "green", "magenta", "cyan", "violet", "slate"];

export const colourOf = (index: number) => palette[index % palette.length] ?? "accent";

/** Neighbours differ by their dashes as well as their colour. */
export function lookOf(index: number, label: string): Look {
  const strokes = ["solid", "dashed", "dotted"] as const;
  return { label, colour: colourOf(index), stroke: strokes[(index + Math.floor(index / 6)) % 3] ?? "solid" };
}

/** Lays traces on one list of positions. Of a trace's points at one position, the last is drawn. */
export function align(traces: Trace[]): Pick<Figure, "xs" | "lines"> {
  const xs = [...new Set(traces.flatMap((trace) => trace.xs))].sort((a, b) => a - b);
  const lines = traces.map(({ xs: own, ys, ...look }) => {
    const values: Line["values"] = new Array(xs.length).fill(undefined);
    let at = 0;
    own.forEach((x, i) => {
      while ((xs[at] ?? x) < x) at++;
      values[at] = ys[i];
    });
    return { ...look, values };
  });
  return { xs, lines };
}

/** A line's value at an index or, between two of its points, at the one before. */
export function valueNear({ values }: Line, index: number): number | undefined {
  if (values.findLastIndex((value) => value !== undefined) < index) return undefined;
  return values.findLast((value, i) => i <= index && value !== undefined);
}

/** An exponential moving average without a bias towards its start. A value that is not finite is kept, and does not enter the average. */
export function smooth(values: number[], weight: number): number[] {
  let sum = 0;
  let total = 0;
  return values.map((value) => {
    if (!Number.isFinite(value)) return value;
    sum = sum * weight + value * (1 - weight);
    total = total * weight + 1 - weight;
    return sum / total;
  });
}

/** Draws one of the server's marks. */
export function markOf({ step, kind, value }: SeriesMark): Mark {
  if (kind === "skipped") return { x: step, label: "skipped", tone: "warn" };
  return { x: step, label: value === undefined ? "non-finite" : number(toNumber(value)), tone: "bad" };
}

export function stepFigure(raw: Trace[], marks: Mark[], { scale, smoothing, range }: Drawing = {}): Figure {
  const traces = !smoothing
    ? raw
    : raw.flatMap((trace): Trace[] => [
        { ...trace, stroke: "faint" },
        { ...trace, ys: smooth(trace.ys, smoothing) },
      ]);
  const { xs, lines } = align(traces);
  const sorted = marks.toSorted((a, b) => a.x - b.x);
  const ends = [xs[0], xs.at(-1), sorted[0]?.x, sorted.at(-1)?.x].filter((step) => step !== undefined);
  const first = range?.[0] ?? (ends.length > 0 ? Math.min(...ends) : 0);
  const last = range?.[1] ?? Math.max(...ends, first);
  return {
    xs,
    lines,
    marks: sorted,
    isSmoothed: Boolean(smoothing),
    xScale: (maxTicks) => stepScale(first, last, maxTicks),
    yScale: { log: logScale, linear: linearScale, auto: autoScale }[scale ?? "auto"](raw.flatMap(({ ys }) => ys)),
    at: (step) => `step ${integer(step)}`,
  };
}

export type SweepColumn = "busbw" | "algbw" | "time_us";

/** One half of each row or, by default, the in-place half where a row has both. A log axis has no place for size 0. */
export function sweepTrace(
  look: Look,
  rows: SweepRow[],
  column: SweepColumn,
  half?: "in_place" | "out_of_place",
): Trace {
  const points = rows.flatMap((row) => {
    const measured = half ? row[half] : (row.in_place ?? row.out_of_place);
    return measured && row.size > 0 ? [[row.size, toNumber(measured[column])] as const] : [];
  });
  return { ...look, xs: points.map(([x]) => x), ys: points.map(([, y]) => y) };
}

/** The size axis reaches `lastSize` from the start, so that it holds still while rows arrive. */
export function sizeFigure(traces: Trace[], marks: Mark[] = [], lastSize = 1): Figure {
  const { xs, lines } = align(traces);
  return {
    xs,
    lines,
    marks,
    xScale: (maxTicks) => sizeScale(xs[0] ?? 1, Math.max(xs.at(-1) ?? 1, lastSize), maxTicks),
    yScale: logScale(traces.flatMap(({ ys }) => ys)),
    at: bytes,
  };
}

/** Both halves of a pass, beside whatever it is `measuredAgainst`. */
export function sweepFigure(
  rows: SweepRow[],
  column: SweepColumn,
  lastSize = 1,
  measuredAgainst: Trace[] = [],
): Figure {
  const main = { colour: "accent", stroke: "solid" } as const;
  const traces = rows.some((row) => row.in_place)
    ? [
        sweepTrace({ label: "in place", ...main }, rows, column, "in_place"),
        sweepTrace({ label: "out of place", colour: "muted", stroke: "dashed" }, rows, column, "out_of_place"),
      ]
    : [sweepTrace({ label: "out of place", ...main }, rows, column, "out_of_place")];
  const wrong = rows.filter((row) => row.size > 0 && (row.in_place?.wrong || row.out_of_place?.wrong));
  const marks = wrong.map(({ size }): Mark => ({ x: size, label: "wrong", tone: "bad" }));
  return sizeFigure([...traces, ...measuredAgainst], marks, lastSize);
}
