// The figure of curves: values against their steps, or against the times of those steps.
import { type SeriesMark, toNumber } from "../api/types";
import { integer, number } from "../format";
import type { Curve } from "../model/curve";
import { align, type Figure, type Look, type Mark, type Trace } from "./figure";
import { autoScale, elapsed, elapsedScale, linearScale, logScale, stepScale } from "./scale";

/** How the reader wants curves drawn. */
export interface Drawing {
  scale?: "log" | "linear";
  /** The weight of the past in the moving average, from 0 to below 1. */
  smoothing?: number;
  /** Whether the horizontal axis is time. */
  isTimed?: boolean;
  /** The first and the last step. With no last, it follows the run. */
  range?: [number, number | undefined];
}

export interface StepTrace extends Look, Pick<Curve, "steps" | "values" | "smoothed" | "seconds"> {
  /** Where the steps that thinning left out can be read. */
  source?: Trace["source"];
}

/** A mark at a step. */
export interface StepMark extends Mark {
  /** The label of the trace by whose times it is placed. By default, the last that had begun by then. */
  of?: string;
}

interface StepFigure extends Figure {
  against: string;
}

/** Draws one of the server's marks. */
export function markOf({ step, kind, value }: SeriesMark): Mark {
  if (kind === "skipped") return { x: step, label: "skipped", tone: "warn" };
  return { x: step, label: value === undefined ? "non-finite" : number(toNumber(value)), tone: "bad" };
}

/** It draws the averages and times that the traces bring. Their points may be thinned, so it can work out neither. */
export function stepFigure(all: StepTrace[], marks: StepMark[], drawing: Drawing = {}): StepFigure {
  const [from, to = Infinity] = drawing.range ?? [0];
  const traces = all.map((trace) => clip(trace, from, to)).filter(({ steps }) => steps.length > 0);
  const isSmoothed = Boolean(drawing.smoothing) && traces.length > 0 && traces.every(({ smoothed }) => smoothed);
  const isTimed = drawing.isTimed && traces.length > 0 && traces.every(({ seconds }) => seconds);
  const drawn = (isTimed ? traces.map(againstTime) : traces.map(againstSteps)).flatMap((line, i): Trace[] => {
    const smoothed = isSmoothed && traces[i]?.smoothed;
    if (!smoothed) return [line];
    const source = line.source && { ...line.source, smoothing: drawing.smoothing };
    return [
      { ...line, stroke: "faint" },
      { ...line, ys: smoothed, source },
    ];
  });
  const scaleOf = { log: logScale, linear: linearScale, auto: autoScale }[drawing.scale ?? "auto"];
  const { xs, lines } = align(drawn);
  const yScale = scaleOf(drawn.flatMap(({ ys }) => ys));
  const inSight = marks.filter(({ x }) => x >= from && x <= to);
  const axis = isTimed ? timeAxis(xs, traces, inSight) : stepAxis(xs, inSight, drawing.range);

  const notes: string[] = [];
  if (drawing.scale === "log" && !yScale.isLog && xs.length > 0) {
    notes.push("No value is above 0, so the scale is linear.");
  }
  if (drawing.isTimed && !isTimed && xs.length > 0) notes.push(describeUntimed(traces));
  return { xs, lines, yScale, isSmoothed, notes, ...axis };
}

/** Keeps the steps from `first` to `last`. */
function clip(trace: StepTrace, first: number, last: number): StepTrace {
  const start = trace.steps.findLastIndex((step) => step < first) + 1;
  const end = trace.steps.findLastIndex((step) => step <= last) + 1;
  return {
    ...trace,
    steps: trace.steps.slice(start, end),
    values: trace.values.slice(start, end),
    smoothed: trace.smoothed?.slice(start, end),
    seconds: trace.seconds?.slice(start, end),
  };
}

function againstSteps({ label, colour, stroke, isPast, source, steps, values }: StepTrace): Trace {
  return { label, colour, stroke, isPast, source, xs: steps, ys: values };
}

function againstTime(trace: StepTrace): Trace {
  const xs = timesOf(trace);
  return { ...againstSteps(trace), source: undefined, xs, stepAt: (x) => trace.steps[xs.indexOf(x)] };
}

/** Steps that were reported at once are set a microsecond apart, since a line has one value at a position. */
function timesOf({ seconds = [] }: StepTrace): number[] {
  const times: number[] = [];
  for (const time of seconds) times.push(Math.max(time, (times.at(-1) ?? -1) + 1e-6));
  return times;
}

function describeUntimed(traces: StepTrace[]): string {
  const untimed = traces.filter(({ seconds }) => !seconds).map(({ label }) => label);
  const whose = untimed.length < traces.length ? ` for ${untimed.join(", ")}` : "";
  return `Drawn against steps: no times are known${whose}.`;
}

type Axis = Pick<StepFigure, "against" | "marks" | "xScale" | "at" | "stepsBetween">;

const byPosition = (a: Mark, b: Mark) => a.x - b.x;

function stepAxis(xs: number[], unsorted: Mark[], range: Drawing["range"]): Axis {
  const marks = unsorted.toSorted(byPosition);
  const ends = [xs[0], xs.at(-1), marks[0]?.x, marks.at(-1)?.x].filter((step) => step !== undefined);
  const first = range?.[0] ?? (ends.length > 0 ? Math.min(...ends) : 0);
  const last = range?.[1] ?? Math.max(...ends, first);
  return {
    against: "step",
    marks,
    xScale: (maxTicks) => stepScale(first, last, maxTicks),
    at: (step) => `step ${integer(step)}`,
    stepsBetween: (from, to) => [Math.max(Math.floor(from), 0), Math.ceil(to)],
  };
}

function timeAxis(xs: number[], traces: StepTrace[], marks: StepMark[]): Axis {
  return {
    // The server keeps the times of some steps, and interpolates the rest.
    against: "approximate time since start",
    marks: marks.flatMap((mark) => placeInTime(mark, traces)).sort(byPosition),
    xScale: (maxTicks) => elapsedScale(xs[0] ?? 0, xs.at(-1) ?? 0, maxTicks),
    at: (time) => elapsed(time, time < 60 ? 3 : 0),
    stepsBetween(from, to) {
      const around = traces.flatMap((trace) => stepsAround(trace, from, to));
      return around.length > 0 ? [Math.min(...around), Math.max(...around)] : undefined;
    },
  };
}

/** A mark stands at the first point from its step on, or else at the last. */
function placeInTime(mark: StepMark, traces: StepTrace[]): Mark[] {
  const trace = mark.of
    ? traces.find(({ label }) => label === mark.of)
    : (traces.findLast(({ steps }) => (steps[0] ?? 0) <= mark.x) ?? traces[0]);
  const x = trace?.seconds?.at(trace.steps.findIndex((step) => step >= mark.x));
  return x === undefined ? [] : [{ ...mark, x }];
}

/** The steps of the two points that enclose a stretch of time, or none if the trace lies outside it. */
function stepsAround({ steps, seconds = [] }: StepTrace, from: number, to: number): number[] {
  if ((seconds[0] ?? 0) > to || (seconds.at(-1) ?? 0) < from) return [];
  const before = steps[seconds.findLastIndex((time) => time < from)] ?? steps[0];
  const after = steps.at(seconds.findIndex((time) => time > to));
  return [before, after].filter((step) => step !== undefined);
}
