// A chart for each series of the whole run, a page at a time.
import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { useMemo } from "react";
import { loadMarks, loadNames, loadSeries } from "../../api/series";
import { hasEnded, type Run, type SeriesMark, toNumber } from "../../api/types";
import { useJudgement } from "../../api/useJudgement";
import { Chart } from "../../charts/Chart";
import { type Drawing, type Figure, type Mark, markOf, stepFigure, type Trace } from "../../charts/figure";
import { leading, seriesTitle, seriesUnit } from "../../charts/seriesNames";
import { count, number } from "../../format";
import { maxPoints } from "../../model/curve";
import { describeOrigin } from "../../model/origin";
import type { RunModel } from "../../model/run";
import { SeriesSet } from "../../model/series";
import { Failure } from "../../ui/notices";
import { Chooser, useChosen } from "./choosing";
import { DrawingControls, useDrawing } from "./drawing";

/** Series that are never smoothed, because they are settings or counts. */
const exact = ["lr", "loss_scale", "skipped_steps"];

/** Series that the charts of others need. The loss also shows where attempts start. */
const supporting = ["loss", "reference_loss", "nonfinite_grads"];

/** The names of the run's series. The reference's loss is drawn in the chart of the loss. */
function useNames(model: RunModel) {
  const { current: run, unheld, series } = model;
  const { data, error } = useQuery({
    queryKey: ["series-names", run.id, hasEnded(run)],
    enabled: unheld !== undefined && (!hasEnded(run) || model.endedSinceLoad),
    placeholderData: keepPreviousData,
    refetchInterval: !hasEnded(run) && 10_000,
    queryFn: ({ signal }) => loadNames(run.id, signal),
  });
  const all = unheld ? (data ?? unheld) : series.names();
  const names = useMemo(() => (all.includes("loss") ? all.filter((name) => name !== "reference_loss") : all), [all]);
  return { names, error };
}

/** All steps of the series that are drawn: the model's or, if it holds none, fetched. */
function useWhole({ current: run, unheld, series }: RunModel, name: string[]) {
  const { data, dataUpdatedAt, error, isPlaceholderData } = useQuery({
    queryKey: ["series", run.id, run.attempt, hasEnded(run), name],
    enabled: unheld !== undefined,
    placeholderData: keepPreviousData,
    refetchInterval: !hasEnded(run) && 2000,
    structuralSharing: false,
    queryFn: async ({ signal }) =>
      new SeriesSet(await loadSeries(run.id, { name, max_points: 1000 }, undefined, signal)),
  });
  if (!unheld) return { series, version: series.version, error: null, isLoading: false };
  return { series: data ?? series, version: dataUpdatedAt, error, isLoading: !data || isPlaceholderData };
}

/** Fetches the steps that are zoomed in on, since the model holds only a thinned copy of them. */
function useDetail(run: Run, whole: SeriesSet, name: string[], range: Drawing["range"]) {
  const isBehind = (each: string) => whole.has(each) && (whole.lastStep(each) ?? 0) <= (range?.[1] ?? Infinity);
  const isGrowing = !hasEnded(run) && name.some(isBehind);
  return useQuery({
    queryKey: ["detail", run.id, run.attempt, name, range, isGrowing],
    enabled: range !== undefined,
    refetchInterval: isGrowing && 1000,
    structuralSharing: false,
    queryFn: async ({ signal }) =>
      new SeriesSet(await loadSeries(run.id, { name, max_points: maxPoints / 2 }, range, signal)),
  });
}

/** The steps in sight that the server finds were not finite, or were skipped. */
function useMarks(run: Run, version: number, names: string[], range: Drawing["range"]) {
  return useJudgement({
    key: ["marks", run.id, run.attempt, hasEnded(run), names, range],
    version,
    interval: 1000,
    enabled: version > 0,
    load: (signal) => loadMarks(run.id, names, range, signal),
  });
}

export function Curves({ model }: { model: RunModel }) {
  const run = model.current;
  const { drawing, zoom } = useDrawing();
  const { names, error } = useNames(model);
  const chosen = useChosen(names, leading);
  // Training is sure to report these, so their places are kept and the page does not jump.
  const awaited = run.kind === "train" && run.attempt > 0 && !hasEnded(run);
  const hasChart = (name: string) =>
    awaited || names.includes(name) || (name === "grad_norm" && names.includes("nonfinite_grads"));
  const first = leading.filter(hasChart);
  const pinned = chosen.isNarrowed ? [] : first;
  const drawn = [...pinned, ...chosen.page.names];
  const needed = [...new Set([...drawn, ...supporting])];
  const whole = useWhole(model, needed);
  const detail = useDetail(run, whole.series, needed, drawing.range);
  const marks = useMarks(run, whole.version, drawn, drawing.range);
  if (first.length + names.length === 0) return null;
  const chart = (name: string) => (
    <CurveChart
      key={name}
      {...{ name, drawing, zoom }}
      unit={seriesUnit(name, run.device)}
      origin={describeOrigin(whole.series.origin(name), run)}
      whole={whole.series}
      series={detail.data ?? whole.series}
      marks={marks.data}
      isLoading={whole.isLoading}
    />
  );
  return (
    <>
      <DrawingControls />
      <Failure error={error ?? whole.error ?? detail.error ?? marks.error} />
      {pinned.length > 0 && <div className="charts">{pinned.map(chart)}</div>}
      <Chooser chosen={chosen} />
      {chosen.page.names.length > 0 && (
        <div className={drawn.length > 3 || pinned.length > 0 ? "charts minor" : "charts"}>
          {chosen.page.names.map(chart)}
        </div>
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
  origin: string;
  isLoading: boolean;
  /** What is drawn: all steps, or the detail of some. */
  series: SeriesSet;
  whole: SeriesSet;
  /** Those of every series. Absent until the server has answered. */
  marks?: SeriesMark[];
  drawing: Drawing;
  zoom(range?: [number, number]): void;
}

function CurveChart({ name, unit, origin, isLoading, series, whole, marks, drawing, zoom }: Props) {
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
  function caption() {
    if (isLoading && !series.has(name)) return <span className="muted">Loading…</span>;
    if (own && own.length > 0) return <MarksInWords figure={figure} marks={own} />;
    return <Unmarked figure={figure} isClean={isChecked && own !== undefined} isZoomed={drawing.range !== undefined} />;
  }
  return (
    <Chart title={seriesTitle(name)} unit={unit} origin={origin} against="step" figure={figure} onZoom={zoom}>
      {caption()}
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
