// What a chart shows, worked out from the models without touching the page.
import type { Source } from "../api/series";
import { type SweepRow, toNumber } from "../api/types";
import { bytes, integer } from "../format";
import { logScale, type Scale, sizeScale } from "./scale";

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
  /** Pairs of neighbouring positions that no line joins. */
  gaps?: [number, number][];
}

/** What a readout can find out about a line, beyond the points that are drawn. */
interface Readable {
  /** Where the steps that thinning left out can be read, if the positions are steps. */
  source?: Source;
  /** The step of the point at a position, if the positions are times. */
  stepAt?(x: number): number | undefined;
}

/** Points in order of x. */
export interface Trace extends Look, Readable {
  xs: number[];
  ys: number[];
}

export interface Line extends Look, Readable {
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
  /** Sentences on how it differs from what was asked for. */
  notes?: string[];
  /** The steps to zoom in on, for a stretch of the axis. */
  stepsBetween?(from: number, to: number): [number, number] | undefined;
}

/** Colours that tell runs apart. None is red or amber, which mean trouble. */
export const palette = ["accent", "green", "magenta", "cyan", "violet", "slate"];

export const colourOf = (index: number) => palette[index % palette.length] ?? "accent";

/** Neighbours differ by their dashes as well as their colour. */
export function lookOf(index: number, label: string): Look {
  const strokes = ["solid", "dashed", "dotted"] as const;
  return {
    label,
    colour: colourOf(index),
    stroke: strokes[(index + Math.floor(index / palette.length)) % strokes.length] ?? "solid",
  };
}

/** Lays traces on one list of positions. Of a trace's points at one position, the last is drawn. */
export function align(traces: Trace[]): Pick<Figure, "xs" | "lines"> {
  // A line can only be broken at a position, so each gap gets one.
  const inGaps = traces.flatMap(({ gaps = [] }) => gaps.map(([from, to]) => (from + to) / 2));
  const xs = [...new Set([...traces.flatMap((trace) => trace.xs), ...inGaps])].sort((a, b) => a - b);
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

interface Reading {
  value: number;
  /** Names the point that has the value, unless the position that was asked for does. */
  from?: string;
}

export const isInGap = ({ gaps = [] }: Look, x: number) => gaps.some(([from, to]) => from < x && x < to);

/** A line's value at an index or, between two points that it joins, at the one before. */
export function readingOf({ xs, at }: Figure, line: Line, index: number): Reading | undefined {
  const { values, stepAt } = line;
  if (isInGap(line, xs[index] ?? Number.NaN)) return undefined;
  if (values.findLastIndex((value) => value !== undefined) < index) return undefined;
  const own = values.findLastIndex((value, i) => i <= index && value !== undefined);
  const value = values[own];
  const x = xs[own];
  if (value === undefined || x === undefined) return undefined;
  const step = stepAt?.(x);
  if (step !== undefined) return { value, from: `step ${integer(step)}` };
  return own === index ? { value } : { value, from: at(x) };
}

/** Its notes, and one more if the scale has no place for some of its values. */
export function notesOf({ lines, yScale, notes = [] }: Figure): string[] {
  const isLeftOut = (value: Line["values"][number]) => value != null && value <= 0 && value > -Infinity;
  if (!yScale.isLog || !lines.some(({ values }) => values.some(isLeftOut))) return notes;
  return ["The log scale leaves out values of 0 and below.", ...notes];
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
