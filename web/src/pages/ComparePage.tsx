// Several runs' curves and sweeps overlaid, and how their specs differ.
import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { useMemo } from "react";
import { Link } from "wouter";
import { answer, api, hasStatus } from "../api/client";
import { loadMarks, loadNames, loadSeries } from "../api/series";
import { hasEnded, type Run, type SeriesMark, type SweepRow } from "../api/types";
import { Chart, Key } from "../charts/Chart";
import {
  type Drawing,
  type Look,
  lookOf,
  type Mark,
  markOf,
  type SweepColumn,
  sizeFigure,
  stepFigure,
  sweepTrace,
} from "../charts/figure";
import { seriesTitle, seriesUnit } from "../charts/seriesNames";
import { describeOrigin } from "../model/origin";
import { maxStreamedSeries } from "../model/run";
import { SeriesSet } from "../model/series";
import { differences } from "../model/specs";
import { bandwidthOf, Sweeps } from "../model/sweeps";
import { Empty, Failure, Waiting } from "../ui/notices";
import { runColumns as c, useProgressColumns } from "../ui/run";
import { Section } from "../ui/Section";
import { type Column, Table } from "../ui/Table";
import { useParams } from "../ui/url";
import { useNarrow } from "../ui/useNarrow";
import { useTitle } from "../ui/useTitle";
import { Chooser, useChosen } from "./run/choosing";
import { DrawingControls, useDrawing } from "./run/drawing";

const maxRuns = 12;

interface Results {
  run: Run;
  /** Those of its series. */
  names: string[];
  /** The latest pass. */
  rows: SweepRow[];
}

async function load(id: string, signal: AbortSignal): Promise<Results> {
  const path = { id };
  // The run is read first, so that results which go with its end are whole.
  const run = await answer(api.GET("/api/v1/runs/{id}", { params: { path }, signal }));
  const [names, { sweeps }] = await Promise.all([
    loadNames(id, signal),
    answer(api.GET("/api/v1/runs/{id}/sweeps", { params: { path }, signal })),
  ]);
  const { passes } = new Sweeps(sweeps.filter(({ attempt }) => attempt === run.attempt));
  return { run, names, rows: passes.at(-1)?.rows ?? [] };
}

/** A run that does not exist is null. */
function useResults(ids: string[]) {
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
}

/** The series that are drawn, by run. Those of a run that has ended are fetched once. */
function useCurves(runs: Run[], name: string[], range: Drawing["range"]) {
  return useQuery<Map<string, Curves>>({
    queryKey: ["compare-curves", runs.map((run) => [run.id, hasEnded(run)]), name, range],
    placeholderData: keepPreviousData,
    structuralSharing: false,
    refetchInterval: !runs.every(hasEnded) && 2000,
    queryFn: async ({ client, queryKey, signal }) => {
      const known = client.getQueryData<Map<string, Curves>>(queryKey);
      const current = async (run: Run): Promise<[string, Curves]> => {
        const before = known?.get(run.id);
        if (before && hasEnded(run)) return [run.id, before];
        const [series, marks] = await Promise.all([
          loadSeries(run.id, { name, max_points: 1000, joined: true }, range, signal),
          loadMarks(run.id, name, range, signal),
        ]);
        return [run.id, { series: new SeriesSet(series), marks }];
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

export function ComparePage() {
  useTitle("Compare");
  const asked = [...new Set(useParams().text("runs")?.split(",").filter(Boolean))];
  const { drawing, zoom } = useDrawing();
  const ids = asked.slice(0, maxRuns);
  const { data, ...query } = useResults(ids);
  const all = (data ?? []).flatMap((each, i) => (each ? [{ ...each, look: lookOf(i, `run ${each.run.id}`) }] : []));
  const missing = ids.filter((_, i) => data?.[i] === null);
  const runs = all.map(({ run }) => run);
  const progress = useProgressColumns(runs);
  const names = useMemo(() => data?.flatMap((each) => each?.names ?? []) ?? [], [data]);
  const chosen = useChosen(names);
  const curves = useCurves(runs, chosen.page.names, drawing.range);
  const error = query.error ?? query.failureReason ?? curves.error;
  if (data && all.length === 0) {
    return (
      <Empty title={missing.length > 0 ? "None of these runs exists" : "No runs are chosen"}>
        <Link href="/runs">Tick some in the list of runs</Link>
      </Empty>
    );
  }
  if (all.length === 0) return <Waiting error={error} />;
  const looks = new Map<Run, Look>(all.map(({ run, look }) => [run, look]));
  const key: Column<Run> = {
    title: "Run",
    width: 104,
    plain: true,
    cell: (run) => <Key line={looks.get(run) as Look} />,
  };
  const device = runs.every((run) => run.device === runs[0]?.device) ? runs[0]?.device : undefined;
  const swept = all.filter(({ rows }) => rows.length > 0);
  const bandwidths = new Set(swept.map(({ rows }) => bandwidthOf(rows).column));
  const sweep = (column: SweepColumn) => sizeFigure(swept.map(({ look, rows }) => sweepTrace(look, rows, column)));
  return (
    <>
      <header className="heading">
        <h1>Compare</h1>
        {asked.length > maxRuns && <span className="muted">Only the first {maxRuns} runs are shown</span>}
        {missing.length > 0 && <span className="warn">There is no run {missing.join(" or ")}</span>}
      </header>
      <Failure error={error} />
      <div className="panel">
        <Table
          label="Compared runs"
          columns={[key, c.state, c.name, c.reason, ...progress, c.size, c.elapsed]}
          rows={runs}
          rowKey={({ id }) => id}
          maxHeight="400px"
        />
      </div>
      <Differences runs={runs} />
      {(names.length > 0 || drawing.range) && <DrawingControls />}
      <Chooser chosen={chosen} />
      <div className="charts wide">
        {bandwidths.has("busbw") && (
          <Chart title="Bus bandwidth" unit="GB/s" isKeyed against="message size" figure={sweep("busbw")} />
        )}
        {bandwidths.has("algbw") && (
          <Chart title="Algorithm bandwidth" unit="GB/s" isKeyed against="message size" figure={sweep("algbw")} />
        )}
        {swept.length > 0 && (
          <Chart title="Latency" unit="µs" isKeyed against="message size" figure={sweep("time_us")} />
        )}
        {chosen.page.names.map((name) => {
          const having = all.flatMap(({ run, look }) => {
            const own = curves.data?.get(run.id);
            return own?.series.has(name) ? [{ ...own, run, look }] : [];
          });
          const traces = having.flatMap(({ look, series }) =>
            series.curves(name).map(({ steps, values }) => ({ ...look, xs: steps, ys: values })),
          );
          const marks = having.flatMap(({ look, marks }) =>
            marks
              .filter(({ series, kind }) => series === name && kind === "nonfinite")
              .map(markOf)
              .map((mark): Mark => ({ ...mark, label: `${look.label}: ${mark.label}` })),
          );
          return (
            <Chart
              key={name}
              title={seriesTitle(name)}
              unit={seriesUnit(name, device)}
              origin={describeOrigins(name, having)}
              isKeyed
              against="step"
              figure={stepFigure(traces, marks, drawing)}
              onZoom={zoom}
            />
          );
        })}
      </div>
    </>
  );
}

function Differences({ runs }: { runs: Run[] }) {
  // A narrow matrix has room for the keys and one run, which compares nothing.
  const narrow = useNarrow();
  const rows = differences(runs.map(({ spec }) => spec));
  const columns: Column<(typeof rows)[number]>[] = [
    { title: "Key", width: 260, plain: true, cell: ({ key }) => <code className="line">{key}</code> },
    ...runs.map(({ id }, i) => ({ title: `run ${id}`, cell: ({ values }: (typeof rows)[number]) => values[i] })),
  ];
  return (
    <Section title="Differences">
      {rows.length > 0 ? (
        <Table
          label="Differences"
          columns={columns}
          rows={rows}
          rowKey={({ key }) => key}
          maxHeight="300px"
          isMatrix={!narrow}
        />
      ) : (
        <p className="muted">The specs are the same, apart from any names.</p>
      )}
    </Section>
  );
}
