// A chart for each series of the whole run, a page at a time.
import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { useMemo } from "react";
import { loadMarks, loadNames, loadSeries } from "../../api/series";
import { hasEnded, type Run, type SeriesMark, toNumber } from "../../api/types";
import { useJudgement } from "../../api/useJudgement";
import { Chart } from "../../charts/Chart";
import type { Figure } from "../../charts/figure";
import { leading, seriesTitle, seriesUnit } from "../../charts/seriesNames";
import { type Drawing, markOf, type StepMark, type StepTrace, stepFigure } from "../../charts/steps";
import { count, integer, number } from "../../format";
import { maxPoints } from "../../model/curve";
import { describeOrigin } from "../../model/origin";
import type { RunModel } from "../../model/run";
import { SeriesSet } from "../../model/series";
import { Failure } from "../../ui/notices";
import { Chooser, useChosen } from "./choosing";
import { DrawingControls, drawingOf, useDrawing, viewOf } from "./drawing";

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

/** Fetches what takes every point: a zoom, an average or times. The model holds only a thinned copy. */
function useDetail(run: Run, whole: { series: SeriesSet; version: number }, wanted: string[], drawing: Drawing) {
  const { range } = drawing;
  const view = viewOf(drawing);
  const isNeeded = Boolean(range || view.smoothing || view.timed);
  const name = wanted.filter((each) => whole.series.has(each));
  // Steps that a series has passed change only with its attempt or its origin.
  const origins = name.map((each) => whole.series.origin(each));
  const isGrowing = name.some((each) => (whole.series.lastStep(each) ?? 0) <= (range?.[1] ?? Infinity));
  const { data, error } = useJudgement({
    key: ["detail", run.id, run.attempt, hasEnded(run), name, origins, range, view],
    version: isGrowing ? whole.version : -1,
    interval: 1000,
    enabled: isNeeded,
    load: async (signal) => {
      const series = await loadSeries(run.id, { name, max_points: maxPoints / 2, ...view }, range, signal);
      return { series: new SeriesSet(series), view };
    },
  });
  return { data: isNeeded ? data : undefined, error };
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
  const detail = useDetail(run, whole, needed, drawing);
  const marks = useMarks(run, whole.version, drawn, drawing.range);
  if (first.length + names.length === 0) return null;
  const chart = (name: string) => {
    const fetched = detail.data?.series.has(name) ? detail.data : undefined;
    return (
      <CurveChart
        key={name}
        {...{ name, zoom }}
        runId={run.id}
        drawing={drawingOf(name, drawing, fetched?.view)}
        unit={seriesUnit(name, run.device)}
        origin={describeOrigin(whole.series.origin(name), run)}
        whole={whole.series}
        series={fetched?.series ?? whole.series}
        marks={marks.data}
        isLoading={whole.isLoading}
      />
    );
  };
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

/** With the run's id, a readout can fetch the steps that thinning left out. */
export function tracesOf(series: SeriesSet, name: string, run?: string): StepTrace[] {
  const tracesNamed = (name: string) =>
    series.attempts(name).map(([attempt, { steps, values, smoothed, seconds }], i, { length }) => {
      const source = run === undefined ? undefined : { run, name, attempt };
      return { attempt, isPast: i < length - 1, source, steps, values, smoothed, seconds };
    });
  const traces = tracesNamed(name).map(({ attempt, ...trace }, _, { length }): StepTrace => {
    const label = length > 1 ? `attempt ${attempt}` : "this run";
    return { ...trace, label, colour: "accent", stroke: trace.isPast ? "dashed" : "solid" };
  });
  if (name !== "loss") return traces;
  const references = tracesNamed("reference_loss").map(({ attempt, ...trace }): StepTrace => {
    const label = trace.isPast ? `float32 reference, attempt ${attempt}` : "float32 reference";
    return { ...trace, label, colour: "magenta", stroke: "dotted" };
  });
  return [...traces, ...references];
}

function restartMarks(whole: SeriesSet): StepMark[] {
  return whole.restarts().map(({ attempt, step }) => {
    const label = `attempt ${attempt}`;
    return { x: step, label, of: label, tone: "muted" };
  });
}

interface Props {
  runId: string;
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

function CurveChart({ runId, name, unit, origin, isLoading, series, whole, marks, drawing, zoom }: Props) {
  const own = useMemo(() => marks?.filter((mark) => mark.series === name), [marks, name]);
  // biome-ignore lint/correctness/useExhaustiveDependencies: series change in place, and the version says when
  const figure = useMemo(
    () => stepFigure(tracesOf(series, name, runId), [...(own ?? []).map(markOf), ...restartMarks(whole)], drawing),
    [name, series, series.version, own, JSON.stringify(drawing)],
  );
  const isChecked = name === "grad_norm" && series.has("nonfinite_grads");
  function caption() {
    if (isLoading && !series.has(name)) return <span className="muted">Loading…</span>;
    if (own && own.length > 0) return <MarksInWords marks={own} />;
    return <Unmarked figure={figure} isClean={isChecked && own !== undefined} isZoomed={drawing.range !== undefined} />;
  }
  return (
    <Chart title={seriesTitle(name)} unit={unit} origin={origin} against={figure.against} figure={figure} onZoom={zoom}>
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
function MarksInWords({ marks }: { marks: SeriesMark[] }) {
  const [first, ...later] = marks.filter(({ kind }) => kind === "nonfinite");
  if (!first) return <span className="warn">Last skipped at step {integer(marks.at(-1)?.step ?? 0)}</span>;
  const elements = toNumber(first.elements ?? 0);
  const amount = Number.isInteger(elements) ? count(elements, "element") : `${number(elements)} elements`;
  const last = later.at(-1);
  return (
    <span className="bad">
      {markOf(first).label} at step {integer(first.step)}
      {elements > 0 && `, in ${amount}`}
      {last && `; last seen at step ${integer(last.step)}`}
    </span>
  );
}
