// A run's sweeps: the headline figures, the two curves and the table.
import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { memo, type ReactNode, useMemo } from "react";
import { answer, api, runUrl } from "../../api/client";
import { type Measurement, type Run, type SweepRow, toNumber } from "../../api/types";
import { Chart } from "../../charts/Chart";
import { sweepFigure } from "../../charts/figure";
import { bytes, fixed, integer, number } from "../../format";
import type { RunModel } from "../../model/run";
import { parseSize } from "../../model/specs";
import { bandwidthOf, type Description, type Pass, summarise } from "../../model/sweeps";
import { Facts } from "../../ui/Facts";
import { Section } from "../../ui/Section";
import { type Column, Table } from "../../ui/Table";
import { useBaselines } from "./baselines";
import { usePassChoice } from "./passChoice";

export function Benchmark({ model }: { model: RunModel }) {
  const { pass, picker, note } = usePassChoice(model);
  const description = useDescription(model, pass?.sweep);
  if (!pass) return null;
  const results = { run: model.current, pass, description, version: pass.rows.length };
  return (
    <>
      <Section
        title="Sweep"
        tools={
          <>
            {picker}
            <a href={runUrl(model.run, "sweeps.csv")} download>
              Export CSV
            </a>
          </>
        }
      >
        {note}
        <Headline {...results} />
      </Section>
      <Results {...results} />
    </>
  );
}

/** The stream carries only rows, and a description may still grow until the run ends. */
function useDescription(model: RunModel, index: number | undefined): Description | undefined {
  const { id, attempt } = model.current;
  const loaded = index === undefined ? undefined : model.sweeps.descriptions.get(index);
  const { data } = useQuery<Description[]>({
    queryKey: ["sweep-descriptions", id, attempt, index, model.endedSinceLoad],
    enabled: index !== undefined && (!loaded || model.endedSinceLoad),
    placeholderData: keepPreviousData,
    queryFn: async ({ signal }) => {
      const params = { path: { id } };
      const { sweeps } = await answer(api.GET("/api/v1/runs/{id}/sweeps", { params, signal }));
      return sweeps.map(({ rows: _, ...description }) => description);
    },
  });
  return data?.find((sweep) => sweep.index === index && sweep.attempt === attempt) ?? loaded;
}

interface Props {
  run: Run;
  pass: Pass;
  description?: Description;
  version: number;
}

/** What moved the bytes. Only a sweep that says NCCL is called NCCL. */
function transport(run: Run, description?: Description): string | undefined {
  if (description?.transport === "nccl") return `NCCL ${description.library ?? ""}`.trim();
  return description?.transport ?? (run.device === "cpu" ? "cpu" : undefined);
}

const Headline = memo(function Headline({ run, pass, description }: Props) {
  const { peak, mean, leastTime, wrong } = summarise(pass.rows);
  const { words } = bandwidthOf(pass.rows);
  const moved = transport(run, description);
  const repeats = run.spec.bench?.repeats ?? 1;
  return (
    <Facts
      of={{
        [`Peak ${words}`]: (
          <>
            <b>{number(peak.bandwidth)} GB/s</b> at {bytes(peak.size)}
          </>
        ),
        [`Mean ${words}`]: `${number(mean)} GB/s`,
        "Least latency": Number.isFinite(leastTime) && `${number(leastTime)} µs`,
        Times: repeats > 1 && `median of ${repeats} timings`,
        "Wrong elements": wrong === null ? "not checked" : <Wrong count={wrong} />,
        Collective: [description?.collective, pass.variant].filter(Boolean).join(", "),
        Ranks: description?.ranks,
        "Separate copies": description?.copies && <b className="warn">{description.copies}</b>,
        Transport: moved && <span className="tag">{moved}</span>,
        Network: description?.network,
        "GPUDirect RDMA": description?.gpudirect != null && (description.gpudirect ? "in use" : "not in use"),
      }}
    />
  );
});

const Results = memo(function Results({ run, pass, description, version }: Props) {
  const lastSize = parseSize(run.spec.bench?.max_bytes);
  const baselines = useBaselines(run, pass, version);
  const { column } = bandwidthOf(pass.rows);
  const isBus = column === "busbw";
  // biome-ignore lint/correctness/useExhaustiveDependencies: a pass grows in place, and the version says when
  const [bandwidth, latency] = useMemo(
    () => [
      sweepFigure(pass.rows, column, lastSize, isBus ? baselines : []),
      sweepFigure(pass.rows, "time_us", lastSize),
    ],
    [pass, lastSize, version, baselines],
  );
  const moved = transport(run, description);
  const over = moved ? ` on ${moved}` : "";
  return (
    <>
      <div className="charts">
        <Chart
          title={isBus ? "Bus bandwidth" : "Algorithm bandwidth"}
          unit={`GB/s${over}`}
          against="message size"
          figure={bandwidth}
        >
          {description?.ranks === 1 && <span className="muted">One rank sends nothing to another</span>}
        </Chart>
        <Chart title="Latency" unit={`µs${over}`} against="message size" figure={latency} />
      </div>
      <div className="panel">
        <Table label="Sweep rows" columns={columns} rows={pass.rows} rowKey={(_, i) => i} maxHeight="620px" isMatrix />
      </div>
    </>
  );
});

function Wrong({ count }: { count: number }) {
  return count > 0 ? <b className="bad">{integer(count)} wrong</b> : "0";
}

function halfColumns(group: string, half: "out_of_place" | "in_place"): Column<SweepRow>[] {
  const cells: [string, (m: Measurement) => ReactNode][] = [
    ["Time, µs", (m) => fixed(toNumber(m.time_us), 1)],
    ["Alg., GB/s", (m) => fixed(toNumber(m.algbw), 4)],
    ["Bus, GB/s", (m) => (Number.isNaN(toNumber(m.busbw)) ? null : fixed(toNumber(m.busbw), 4))],
    ["Wrong", (m) => (m.wrong === null ? null : <Wrong count={m.wrong} />)],
  ];
  return cells.map(([title, cell]) => ({
    title,
    group,
    minor: title.startsWith("Alg."),
    width: 90,
    numeric: true,
    cell: (row) => row[half] && cell(row[half]),
  }));
}

const columns: Column<SweepRow>[] = [
  {
    title: "Size",
    width: 80,
    numeric: true,
    cell: ({ size }) => <b title={`${integer(size)} bytes`}>{bytes(size)}</b>,
  },
  {
    title: "Elements",
    width: 110,
    minor: true,
    numeric: true,
    cell: (row) => (row.count === 0 && row.size > 0 ? null : integer(row.count)),
  },
  ...halfColumns("Out of place", "out_of_place"),
  ...halfColumns("In place", "in_place"),
];
