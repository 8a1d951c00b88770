// A chart for each series of the whole run.
import { useQuery } from "@tanstack/react-query";
import { useMemo, useState } from "react";
import { answer, api } from "../../api/client";
import { hasEnded, type Run, type SeriesMark, toNumber } from "../../api/types";
import { useJudgement } from "../../api/useJudgement";
import { Chart } from "../../charts/Chart";
import { type Drawing, type Figure, type Mark, markOf, stepFigure, type Trace } from "../../charts/figure";
import { leading, orderSeries, seriesTitle, seriesUnit } from "../../charts/seriesNames";
import { count, integer, number } from "../../format";
import { maxPoints } from "../../model/curve";
import { SeriesSet } from "../../model/series";
import { Failure } from "../../ui/notices";
import { DrawingControls, useDrawing } from "./drawing";

/** Series that are never smoothed, because they are settings or counts. */
const exact = ["lr", "loss_scale", "skipped_steps"];

/** How many of the other series are drawn before the user asks for more. */
const othersAtFirst = 9;

/** Fetches the steps that are zoomed in on, since the model holds only a thinned copy of them. */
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

/** The steps in sight that the server finds were not finite, or were skipped. */
function useMarks(run: Run, whole: SeriesSet, range: Drawing["range"]) {
  const params = { path: { id: run.id }, query: { from_step: range?.[0], to_step: range?.[1] } };
  return useJudgement({
    key: ["marks", run.id, run.attempt, hasEnded(run), range],
    version: whole.version,
    interval: 1000,
    enabled: whole.version > 0,
    load: async (signal) => (await answer(api.GET("/api/v1/runs/{id}/marks", { params, signal }))).marks,
  });
}

export function Curves({ run, series: whole }: { run: Run; series: SeriesSet }) {
  const [showAll, setShowAll] = useState(false);
  const { drawing, zoom } = useDrawing();
  const detail = useDetail(run, whole, drawing.range);
  const marks = useMarks(run, whole, drawing.range);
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
      marks={marks.data}
    />
  );
  return (
    <>
      <DrawingControls />
      <Failure error={detail.error ?? marks.error} />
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

export function tracesOf(series: SeriesSet, name: string): Trace[] {
  const attempts = series.attempts(name);
  const traces = attempts.map(([attempt, { steps, values }], i): Trace => {
    const isPast = i < attempts.length - 1;
    const label = attempts.length > 1 ? `attempt ${attempt}` : "this run";
    return { label, colour: "accent", stroke: isPast ? "dashed" : "solid", isPast, xs: steps, ys: values };
  });
  if (name !== "loss") return traces;
  const references = series.attempts("reference_loss");
  return traces.concat(
    references.map(([attempt, { steps, values }], i): Trace => {
      const isPast = i < references.length - 1;
      const label = isPast ? `float32 reference, attempt ${attempt}` : "float32 reference";
      return { label, colour: "magenta", stroke: "dotted", isPast, xs: steps, ys: values };
    }),
  );
}

function restartMarks(whole: SeriesSet): Mark[] {
  return whole.restarts().map(({ attempt, step }) => ({ x: step, label: `attempt ${attempt}`, tone: "muted" }));
}

interface Props {
  name: string;
  unit?: string;
  /** What is drawn: all steps, or the detail of some. */
  series: SeriesSet;
  whole: SeriesSet;
  /** Those of every series. Absent until the server has answered. */
  marks?: SeriesMark[];
  drawing: Drawing;
  zoom(range?: [number, number]): void;
}

function CurveChart({ name, unit, series, whole, marks, drawing, zoom }: Props) {
  const own = useMemo(() => marks?.filter((mark) => mark.series === name), [marks, name]);
  // biome-ignore lint/correctness/useExhaustiveDependencies: series change in place, and the version says when
  const figure = useMemo(
    () =>
      stepFigure(
        tracesOf(series, name),
        [...(own ?? []).map(markOf), ...restartMarks(whole)],
        exact.includes(name) ? { ...drawing, smoothing: 0 } : drawing,
      ),
    [name, series, series.version, own, JSON.stringify(drawing)],
  );
  const isChecked = name === "grad_norm" && series.has("nonfinite_grads");
  return (
    <Chart title={seriesTitle(name)} unit={unit} against="step" figure={figure} onZoom={zoom}>
      {own && own.length > 0 ? (
        <MarksInWords figure={figure} marks={own} />
      ) : (
        <Unmarked figure={figure} isClean={isChecked && own !== undefined} isZoomed={drawing.range !== undefined} />
      )}
    </Chart>
  );
}

/** The caption of a chart with no marks. `isClean` says that every step was checked, and passed. */
function Unmarked({ figure, isClean, isZoomed }: { figure: Figure; isClean: boolean; isZoomed: boolean }) {
  if (isClean) return <span className="muted">No NaN or Inf in {isZoomed ? "these steps" : "any step"}</span>;
  if (figure.xs.length > 0) return null;
  return <span className="muted">{isZoomed ? "No points in these steps" : "Waiting for the first step"}</span>;
}

/** It does not count the marks, because a long series is thinned. */
function MarksInWords({ figure, marks }: { figure: Figure; marks: SeriesMark[] }) {
  const [first, ...later] = marks.filter(({ kind }) => kind === "nonfinite");
  if (!first) return <span className="warn">Last skipped at {figure.at(marks.at(-1)?.step ?? 0)}</span>;
  const elements = toNumber(first.elements ?? 0);
  const amount = Number.isInteger(elements) ? count(elements, "element") : `${number(elements)} elements`;
  const last = later.at(-1);
  return (
    <span className="bad">
      {markOf(first).label} at {figure.at(first.step)}
      {elements > 0 && `, in ${amount}`}
      {last && `; last seen at ${figure.at(last.step)}`}
    </span>
  );
}
