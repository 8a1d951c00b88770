// Several runs' curves and sweeps, overlaid.
import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { answer, api, hasStatus } from "../api/client";
import { loadMarks, loadNames, loadSeries } from "../api/series";
import { hasEnded, type Run, type SeriesMark } from "../api/types";
import { Chart } from "../charts/Chart";
import { type Look, lookOf } from "../charts/figure";
import { seriesTitle, seriesUnit } from "../charts/seriesNames";
import { type Drawing, markOf, type StepMark, type StepTrace, stepFigure } from "../charts/steps";
import { describeOrigin } from "../model/origin";
import { maxStreamedSeries } from "../model/run";
import { SeriesSet } from "../model/series";
import { Sweeps } from "../model/sweeps";
import { Failure } from "../ui/notices";
import { drawingOf, useDrawing, type View, viewOf } from "./run/drawing";
import { SweepOverlay } from "./SweepOverlay";

/** The most runs in one chart. */
export const maxOverlaid = 12;

interface Results {
  run: Run;
  /** Those of its series. */
  names: string[];
  /** Those of its current attempt. */
  sweeps: Sweeps;
}

async function load(id: string, signal: AbortSignal): Promise<Results> {
  const path = { id };
  // The run is read first, so that results which go with its end are whole.
  const run = await answer(api.GET("/api/v1/runs/{id}", { params: { path }, signal }));
  const [names, { sweeps }] = await Promise.all([
    loadNames(id, signal),
    answer(api.GET("/api/v1/runs/{id}/sweeps", { params: { path }, signal })),
  ]);
  return { run, names, sweeps: new Sweeps(sweeps.filter(({ attempt }) => attempt === run.attempt)) };
}

/** A run that does not exist is null. */
export function useResults(ids: string[]) {
  return useQuery<(Results | null)[]>({
    queryKey: ["compare", ids],
    placeholderData: keepPreviousData,
    structuralSharing: false,
    refetchInterval: ({ state }) => {
      const going = (state.data ?? []).flatMap((each) => (each && !hasEnded(each.run) ? [each] : []));
      if (going.length === 0) return false;
      return going.some(({ names }) => names.length > maxStreamedSeries) ? 10_000 : 2000;
    },
    queryFn: ({ client, queryKey, signal }) => {
      const known = client.getQueryData<(Results | null)[]>(queryKey) ?? [];
      const current = async (id: string, before?: Results | null) =>
        before === null || (before && hasEnded(before.run))
          ? before
          : load(id, signal).catch((error) => (hasStatus(error, 404) ? null : Promise.reject(error)));
      return Promise.all(ids.map((id, i) => current(id, known[i])));
    },
  });
}

interface Curves {
  /** Each series has one curve, in which the server has joined its attempts. */
  series: SeriesSet;
  marks: SeriesMark[];
  view: View;
}

/** The series that are drawn, by run. Those of a run that has ended are fetched once. */
function useCurves(runs: Run[], name: string[], drawing: Drawing) {
  const { range } = drawing;
  const view = viewOf(drawing);
  return useQuery<Map<string, Curves>>({
    queryKey: ["compare-curves", runs.map((run) => [run.id, hasEnded(run)]), name, range, view],
    placeholderData: keepPreviousData,
    structuralSharing: false,
    refetchInterval: !runs.every(hasEnded) && 2000,
    queryFn: async ({ client, queryKey, signal }) => {
      const known = client.getQueryData<Map<string, Curves>>(queryKey);
      const current = async (run: Run): Promise<[string, Curves]> => {
        const before = known?.get(run.id);
        if (before && hasEnded(run)) return [run.id, before];
        const [series, marks] = await Promise.all([
          loadSeries(run.id, { name, max_points: 1000, joined: true, ...view }, range, signal),
          loadMarks(run.id, name, range, signal),
        ]);
        return [run.id, { series: new SeriesSet(series), marks, view }];
      };
      return new Map(await Promise.all(runs.map(current)));
    },
  });
}

/** Where each run's curve is from, or one phrase if that is the same for all. */
function describeOrigins(name: string, having: (Curves & { run: Run })[]): string {
  const origins = having.map(({ run, series }) => ({ id: run.id, text: describeOrigin(series.origin(name), run) }));
  if (origins.every(({ text }) => text === origins[0]?.text)) return origins[0]?.text ?? "";
  return origins.flatMap(({ id, text }) => (text ? [`run ${id}: ${text}`] : [])).join("; ");
}

/** One series of the runs that have it. */
function figureOf(name: string, having: (Curves & { run: Run; look: Look })[], drawing: Drawing) {
  const traces = having.flatMap(({ run, look, series }) => {
    const source = { run: run.id, name, joined: true };
    return series.curves(name).map((curve): StepTrace => ({ ...look, ...curve, source }));
  });
  const marks = having.flatMap(({ look, marks }) =>
    marks
      .filter(({ series, kind }) => series === name && kind === "nonfinite")
      .map(markOf)
      .map((mark): StepMark => ({ ...mark, label: `${look.label}: ${mark.label}`, of: look.label })),
  );
  return stepFigure(traces, marks, drawingOf(name, drawing, having[0]?.view));
}

type Drawn = Results & { look: Look };

/** Gives each run that exists a line of its own. */
export function withLooks(results: (Results | null)[] = []): Drawn[] {
  return results.flatMap((each, i) => (each ? [{ ...each, look: lookOf(i, `run ${each.run.id}`) }] : []));
}

/** The charts of the runs' sweeps, and one for each of the named series. */
export function Overlay({ all, names }: { all: Drawn[]; names: string[] }) {
  const { drawing, zoom } = useDrawing();
  const runs = all.map(({ run }) => run);
  const curves = useCurves(runs, names, drawing);
  const device = runs.every((run) => run.device === runs[0]?.device) ? runs[0]?.device : undefined;
  return (
    <>
      <Failure error={curves.error} />
      <SweepOverlay all={all} />
      <div className="charts wide">
        {names.map((name) => {
          const having = all.flatMap(({ run, look }) => {
            const own = curves.data?.get(run.id);
            return own?.series.has(name) ? [{ ...own, run, look }] : [];
          });
          const figure = figureOf(name, having, drawing);
          return (
            <Chart
              key={name}
              title={seriesTitle(name)}
              unit={seriesUnit(name, device)}
              origin={describeOrigins(name, having)}
              isKeyed
              against={figure.against}
              figure={figure}
              onZoom={zoom}
            />
          );
        })}
      </div>
    </>
  );
}
