// What a node's worker measured, and what happened to the node.
import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { memo } from "react";
import { Link } from "wouter";
import { answer, api } from "../api/client";
import { type Node, type NodeHistory, type TelemetrySeries, toNumber } from "../api/types";
import { Chart } from "../charts/Chart";
import { align, type Figure, lookOf } from "../charts/figure";
import { linearScale, timeScale } from "../charts/scale";
import { Advice } from "../ui/Advice";
import { Choice } from "../ui/controls";
import { Failure } from "../ui/notices";
import { Section } from "../ui/Section";
import { Status } from "../ui/Status";
import { type Column, Table } from "../ui/Table";
import { Age, Elapsed } from "../ui/time";
import { runPath, useParams } from "../ui/url";

const titles = new Map([
  ["gpu_use", "GPU use"],
  ["gpu_memory_used", "GPU memory used"],
  ["gpu_temperature", "GPU temperature"],
  ["gpu_power", "GPU power"],
  ["gpu_throttled", "GPU throttled"],
  ["gpu_ecc_errors", "ECC errors"],
  ["gpu_ecc_corrected", "Corrected ECC errors"],
  ["gpu_nvlink_errors", "NVLink errors"],
  ["gpu_pcie_replays", "PCIe replays"],
  ["cpu_use", "CPU use"],
  ["memory_used", "Memory used"],
  ["disk_free", "Disk free"],
  ["shm_free", "Shared memory free"],
  ["port_up", "Port up"],
  ["port_errors", "Port errors"],
]);

const units = { percent: "%", bytes: "GiB", celsius: "°C", watts: "W", count: "count", flag: "1 for yes" };

function figureOf(devices: TelemetrySeries[]): Figure {
  const traces = devices.map(({ device = "", unit, points }, i) => ({
    ...lookOf(i, device),
    xs: points.map(([at = 0]) => toNumber(at)),
    ys: points.map(([, value = 0]) => toNumber(value) / (unit === "bytes" ? 2 ** 30 : 1)),
  }));
  const { xs, lines } = align(traces);
  return {
    xs,
    lines,
    marks: [],
    xScale: (maxTicks) => timeScale(xs[0] ?? 0, xs.at(-1) ?? 0, maxTicks),
    yScale: linearScale([0, devices[0]?.unit === "percent" ? 100 : 0, ...traces.flatMap(({ ys }) => ys)]),
    at: (time) => new Date(time).toLocaleTimeString("en-GB"),
  };
}

export const Telemetry = memo(function Telemetry({ name }: { name: string }) {
  const params = useParams();
  const hours = Math.min(params.number("hours") || 1, 24);
  const { data, error } = useQuery({
    queryKey: ["telemetry", name, hours],
    placeholderData: keepPreviousData,
    refetchInterval: 5000,
    queryFn: ({ signal }) => {
      const query = { from: new Date(Date.now() - hours * 3_600_000).toISOString() };
      return answer(api.GET("/api/v1/nodes/{name}/telemetry", { params: { path: { name }, query }, signal }));
    },
  });
  const series = data?.series ?? [];
  const charts = [...new Set([...titles.keys(), ...series.map((each) => each.name)])].map((quantity) => {
    const devices = series.filter((each) => each.name === quantity);
    return (
      devices[0] && (
        <Chart
          key={quantity}
          title={titles.get(quantity) ?? quantity}
          unit={units[devices[0].unit]}
          against="time"
          figure={figureOf(devices)}
        />
      )
    );
  });
  return (
    <>
      <div className="controls">
        <Choice
          label="Telemetry of"
          value={hours}
          options={[
            [1, "The last hour"],
            [6, "The last 6 hours"],
            [24, "The last 24 hours"],
          ]}
          onChange={(chosen) => params.set({ hours: chosen })}
        />
        <Failure error={error} />
        {data && series.length === 0 && <span className="muted">The worker has sent no telemetry in this time.</span>}
      </div>
      {series.length > 0 && <div className="charts minor wide">{charts}</div>}
    </>
  );
});

const eventColumns: Column<NodeHistory["events"][number]>[] = [
  { title: "When", width: 90, plain: true, cell: ({ at }) => <Age of={at} /> },
  { title: "Event", width: 90, plain: true, cell: ({ type }) => <b>{type}</b> },
  {
    title: "Detail",
    plain: true,
    cell: ({ code, text, advice }) => (
      <>
        {code && <code>{code} </code>}
        {text}
        <div className="muted">
          <Advice>{advice}</Advice>
        </div>
      </>
    ),
  },
];

const attemptColumns: Column<NodeHistory["runs"][number]>[] = [
  {
    title: "Outcome",
    width: 112,
    plain: true,
    cell: ({ outcome }) => (outcome === "queued" ? "preempted" : <Status state={outcome ?? "running"} />),
  },
  {
    title: "Run",
    width: 180,
    plain: true,
    cell: ({ run, name }) => (
      <Link href={runPath(run)} className="clip" title={name}>
        {name}
      </Link>
    ),
  },
  {
    title: "Reason",
    plain: true,
    cell: ({ reason }) => (
      <span className="clamp muted" title={reason}>
        {reason}
      </span>
    ),
  },
  { title: "Started", width: 80, plain: true, numeric: true, cell: ({ started_at }) => <Age of={started_at} /> },
  { title: "Duration", width: 84, minor: true, numeric: true, cell: (attempt) => <Elapsed run={attempt} /> },
];

export function History({ node: { name, state, health, runs } }: { node: Node }) {
  const { data, error } = useQuery({
    // Whatever adds to the history also changes the node.
    queryKey: ["history", name, state, health, runs],
    placeholderData: keepPreviousData,
    queryFn: ({ signal }) => answer(api.GET("/api/v1/nodes/{name}/history", { params: { path: { name } }, signal })),
  });
  if (!data) return <Failure error={error} />;
  return (
    <div className="details">
      <Section title="Runs on this node">
        {data.runs.length > 0 ? (
          <Table
            label="Runs on this node"
            columns={attemptColumns}
            rows={data.runs}
            rowKey={({ run, number }) => `${run} ${number}`}
            maxHeight="340px"
          />
        ) : (
          <p className="muted">No run has been placed here.</p>
        )}
      </Section>
      <Section title="History">
        {data.events.length > 0 ? (
          <Table label="History" columns={eventColumns} rows={data.events} rowKey={(_, i) => i} maxHeight="340px" />
        ) : (
          <p className="muted">It has had no drain, finding or loss.</p>
        )}
      </Section>
    </div>
  );
}
