// Several runs' curves and sweeps overlaid, and how their specs differ.
import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { Link } from "wouter";
import { answer, api, hasStatus } from "../api/client";
import { hasEnded, type Run, type SeriesMark, type SweepRow } from "../api/types";
import { Chart, Key } from "../charts/Chart";
import {
  type Drawing,
  type Look,
  lookOf,
  type Mark,
  markOf,
  sizeFigure,
  stepFigure,
  sweepTrace,
} from "../charts/figure";
import { orderSeries, seriesTitle, seriesUnit } from "../charts/seriesNames";
import { SeriesSet } from "../model/series";
import { differences } from "../model/specs";
import { Sweeps } from "../model/sweeps";
import { Empty, Failure, Waiting } from "../ui/notices";
import { runColumns as c, useProgressColumns } from "../ui/run";
import { Section } from "../ui/Section";
import { type Column, Table } from "../ui/Table";
import { useParams } from "../ui/url";
import { useNarrow } from "../ui/useNarrow";
import { useTitle } from "../ui/useTitle";
import { DrawingControls, useDrawing } from "./run/drawing";

const maxRuns = 12;

interface Results {
  run: Run;
  /** Each series has one curve, in which the server has joined its attempts. */
  series: SeriesSet;
  marks: SeriesMark[];
  /** The latest pass. */
  rows: SweepRow[];
}

async function load(id: string, range: Drawing["range"], signal: AbortSignal): Promise<Results> {
  const path = { id };
  // The run is read first, so that results which go with its end are whole.
  const run = await answer(api.GET("/api/v1/runs/{id}", { params: { path }, signal }));
  const steps = { from_step: range?.[0], to_step: range?.[1] };
  const query = { ...steps, rank: -1, max_points: 1000, joined: true };
  const [{ series }, { marks }, { sweeps }] = await Promise.all([
    answer(api.GET("/api/v1/runs/{id}/metrics", { params: { path, query }, signal })),
    answer(api.GET("/api/v1/runs/{id}/marks", { params: { path, query: steps }, signal })),
    answer(api.GET("/api/v1/runs/{id}/sweeps", { params: { path }, signal })),
  ]);
  const { passes } = new Sweeps(sweeps.filter(({ attempt }) => attempt === run.attempt));
  return { run, series: new SeriesSet(series), marks, rows: passes.at(-1)?.rows ?? [] };
}

export function ComparePage() {
  useTitle("Compare");
  const asked = [...new Set(useParams().text("runs")?.split(",").filter(Boolean))];
  const { drawing, zoom } = useDrawing();
  const ids = asked.slice(0, maxRuns);
  // A run that does not exist is null.
  const { data, ...query } = useQuery<(Results | null)[]>({
    queryKey: ["compare", ids, drawing.range],
    placeholderData: keepPreviousData,
    structuralSharing: false,
    refetchInterval: ({ state }) => (state.data?.some((each) => each && !hasEnded(each.run)) ? 2000 : false),
    queryFn: ({ client, queryKey, signal }) => {
      const known = client.getQueryData<(Results | null)[]>(queryKey) ?? [];
      const current = async (id: string, before?: Results | null) =>
        before === null || (before && hasEnded(before.run))
          ? before
          : load(id, drawing.range, signal).catch((error) => (hasStatus(error, 404) ? null : Promise.reject(error)));
      return Promise.all(ids.map((id, i) => current(id, known[i])));
    },
  });
  const all = (data ?? []).flatMap((each, i) => (each ? [{ ...each, look: lookOf(i, `run ${each.run.id}`) }] : []));
  const missing = ids.filter((_, i) => data?.[i] === null);
  const runs = all.map(({ run }) => run);
  const progress = useProgressColumns(runs);
  const error = query.error ?? query.failureReason;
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
  const names = orderSeries([...new Set(all.flatMap(({ series }) => series.names()))]);
  const device = runs.every((run) => run.device === runs[0]?.device) ? runs[0]?.device : undefined;
  const swept = all.filter(({ rows }) => rows.length > 0);
  const sweep = (column: "busbw" | "time_us") =>
    sizeFigure(swept.map(({ look, rows }) => sweepTrace(look, rows, column)));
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
      <div className="charts wide">
        {swept.length > 0 && (
          <Chart title="Bus bandwidth" unit="GB/s" isKeyed against="message size" figure={sweep("busbw")} />
        )}
        {swept.length > 0 && (
          <Chart title="Latency" unit="µs" isKeyed against="message size" figure={sweep("time_us")} />
        )}
        {names.map((name) => {
          const having = all.filter(({ series }) => series.has(name));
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
