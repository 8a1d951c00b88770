// A chart for each series of the whole run.
import { useQuery } from "@tanstack/react-query";
import { useMemo, useState } from "react";
import { answer, api } from "../../api/client";
import { hasEnded, type Run } from "../../api/types";
import { Chart } from "../../charts/Chart";
import {
  type Drawing,
  type Figure,
  type Mark,
  nonfiniteMarks,
  skippedMarks,
  stepFigure,
  type Trace,
} from "../../charts/figure";
import { leading, orderSeries, seriesTitle, seriesUnit } from "../../charts/seriesNames";
import { count, integer, number } from "../../format";
import { type Curve, maxPoints } from "../../model/curve";
import { SeriesSet } from "../../model/series";
import { Failure } from "../../ui/notices";
import { DrawingControls, useDrawing } from "./drawing";

/** Settings and counts, of which an average would say nothing. */
const exact = ["lr", "loss_scale", "skipped_steps"];

/** Of the other series, this many are drawn unasked. */
const othersAtFirst = 9;

/** The points of a stretch of steps, which the model holds only thinned. */
function useDetail(run: Run, whole: SeriesSet, range: Drawing["range"]) {
  const isGrowing = !hasEnded(run) && (whole.lastStep("loss") ?? 0) <= (range?.[1] ?? Infinity);
  return useQuery({
    queryKey: ["detail", run.id, run.attempt, range, isGrowing],
    enabled: range !== undefined,
    refetchInterval: isGrowing && 1000,
    structuralSharing: false,
    queryFn: async ({ signal }) => {
      const query = { rank: -1, from_step: range?.[0], to_step: range?.[1], max_points: maxPoints / 2 };
      const params = { path: { id: run.id }, query };
      return new SeriesSet((await answer(api.GET("/api/v1/runs/{id}/metrics", { params, signal }))).series);
    },
  });
}

export function Curves({ run, series: whole }: { run: Run; series: SeriesSet }) {
  const [showAll, setShowAll] = useState(false);
  const { drawing, zoom } = useDrawing();
  const detail = useDetail(run, whole, drawing.range);
  // Training is sure to report these, so their places are kept and the page does not jump.
  const awaited = run.kind === "train" && run.attempt > 0 && !hasEnded(run);
  const first = leading.filter(
    (name) => awaited || whole.has(name) || (name === "grad_norm" && whole.has("nonfinite_grads")),
  );
  const others = orderSeries(whole.names()).filter(
    (name) => !leading.includes(name) && (name !== "reference_loss" || !whole.has("loss")),
  );
  if (first.length + others.length === 0) return null;
  const chart = (name: string) => (
    <CurveChart
      key={name}
      {...{ name, whole, drawing, zoom }}
      unit={seriesUnit(name, run.device)}
      series={detail.data ?? whole}
    />
  );
  return (
    <>
      <DrawingControls />
      <Failure error={detail.error} />
      {first.length > 0 && <div className="charts">{first.map(chart)}</div>}
      {others.length > 0 && (
        <div className={first.length > 0 ? "charts minor" : "charts"}>
          {others.slice(0, showAll ? undefined : othersAtFirst).map(chart)}
        </div>
      )}
      {!showAll && others.length > othersAtFirst && (
        <button type="button" onClick={() => setShowAll(true)}>
          Show {integer(others.length - othersAtFirst)} more series
        </button>
      )}
    </>
  );
}

function tracesOf(series: SeriesSet, name: string): Trace[] {
  const attempts = series.attempts(name);
  const traces = attempts.map(([attempt, { steps, values }], i): Trace => {
    const isPast = i < attempts.length - 1;
    const label = attempts.length > 1 ? `attempt ${attempt}` : "this run";
    return { label, colour: "accent", stroke: isPast ? "dashed" : "solid", isPast, xs: steps, ys: values };
  });
  if (name === "loss" && series.has("reference_loss")) {
    traces.push({
      label: "float32 reference",
      colour: "magenta",
      stroke: "dotted",
      ...series.joined("reference_loss"),
    });
  }
  return traces;
}

function marksOf(series: SeriesSet, whole: SeriesSet, name: string): Mark[] {
  const skipped = ["loss", "grad_norm", "loss_scale"].includes(name)
    ? skippedMarks(series.curves("skipped_steps"))
    : [];
  // An overflow that the loss scale recovers from is routine. A loss that is not finite never is.
  const routine = new Set(name === "grad_norm" ? skipped.map(({ x }) => x) : []);
  const nonfinite = nonfiniteMarks(series.curves(name), name === "grad_norm" ? series.curves("nonfinite_grads") : []);
  const scaled = series.curves("loss_scale").some(({ values }) => values.some((scale) => scale !== 1));
  return [
    ...nonfinite.filter(({ x }) => !(scaled && routine.has(x))),
    ...skipped.filter(({ x }) => (scaled && routine.has(x)) || !nonfinite.some((mark) => mark.x === x)),
    ...whole.restarts().map(({ attempt, step }): Mark => ({ x: step, label: `attempt ${attempt}`, tone: "muted" })),
  ];
}

interface Props {
  name: string;
  unit?: string;
  /** What is drawn: all steps, or the detail of some. */
  series: SeriesSet;
  whole: SeriesSet;
  drawing: Drawing;
  zoom(range?: [number, number]): void;
}

function CurveChart({ name, unit, series, whole, drawing, zoom }: Props) {
  // biome-ignore lint/correctness/useExhaustiveDependencies: series change in place, and the version says when
  const figure = useMemo(
    () =>
      stepFigure(
        tracesOf(series, name),
        marksOf(series, whole, name),
        exact.includes(name) ? { ...drawing, smoothing: 0 } : drawing,
      ),
    [name, series, series.version, JSON.stringify(drawing)],
  );
  const counts = name === "grad_norm" ? series.curves("nonfinite_grads") : [];
  return (
    <Chart title={seriesTitle(name)} unit={unit} against="step" figure={figure} onZoom={zoom}>
      <Finiteness figure={figure} counts={counts} isZoomed={drawing.range !== undefined} />
    </Chart>
  );
}

/** The marks in words. A long series is thinned, so they are not counted. */
function Finiteness({ figure, counts, isZoomed }: { figure: Figure; counts: Curve[]; isZoomed: boolean }) {
  const [first, ...later] = figure.marks.filter(({ tone }) => tone === "bad");
  if (!first) {
    const skipped = figure.marks.findLast(({ tone }) => tone === "warn");
    if (skipped) return <span className="warn">Last skipped at {figure.at(skipped.x)}</span>;
    if (counts.length > 0)
      return <span className="muted">No NaN or Inf in {isZoomed ? "these steps" : "any step"}</span>;
    return (
      figure.xs.length === 0 && (
        <span className="muted">{isZoomed ? "No points in these steps" : "Waiting for the first step"}</span>
      )
    );
  }
  const elements = counts.map(({ steps, values }) => values[steps.indexOf(first.x)]).find(Boolean);
  const last = later.at(-1);
  return (
    <span className="bad">
      {first.label} at {figure.at(first.x)}
      {elements
        ? `, in ${Number.isInteger(elements) ? count(elements, "element") : `${number(elements)} elements`}`
        : ""}
      {last && `; last seen at ${figure.at(last.x)}`}
    </span>
  );
}
