// What a node's worker measured.
import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { memo } from "react";
import { answer, api } from "../../api/client";
import { type TelemetrySeries, toNumber } from "../../api/types";
import { Chart } from "../../charts/Chart";
import { align, type Figure, lookOf, type Mark, type Trace } from "../../charts/figure";
import { linearScale, timeScale } from "../../charts/scale";
import { Choice } from "../../ui/controls";
import { Failure } from "../../ui/notices";
import { useParams } from "../../ui/url";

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

function traceOf({ name, device = "", unit, points, breaks }: TelemetrySeries, index: number): Trace {
  const xs = points.map(([at = 0]) => toNumber(at));
  return {
    ...lookOf(index, name.startsWith("gpu_") ? `GPU ${device}` : device),
    xs,
    ys: points.map(([, value = 0]) => toNumber(value) / (unit === "bytes" ? 2 ** 30 : 1)),
    gaps: breaks?.map((at) => [xs[xs.indexOf(at) - 1] ?? at, at]),
  };
}

/** The axis reaches `end`, so that a series which has stopped does not look current. */
function figureOf(devices: TelemetrySeries[], end: number): Figure {
  const traces = devices.map(traceOf);
  const { xs, lines } = align(traces);
  const stops = new Set(traces.flatMap((trace) => trace.gaps?.map(([from]) => from) ?? []));
  return {
    xs,
    lines,
    marks: [...stops].sort((a, b) => a - b).map((x): Mark => ({ x, label: "no samples", tone: "muted" })),
    xScale: (maxTicks) => timeScale(xs[0] ?? 0, end, maxTicks),
    yScale: linearScale([0, devices[0]?.unit === "percent" ? 100 : 0, ...traces.flatMap(({ ys }) => ys)]),
    at: (time) => new Date(time).toLocaleTimeString("en-GB"),
  };
}

export const Telemetry = memo(function Telemetry({ name, isConnected }: { name: string; isConnected: boolean }) {
  const params = useParams();
  const hours = Math.min(params.number("hours") || 1, 24);
  const { data, error, dataUpdatedAt } = useQuery({
    queryKey: ["telemetry", name, hours],
    placeholderData: keepPreviousData,
    refetchInterval: 5000,
    queryFn: ({ signal }) => {
      const query = { from: new Date(Date.now() - hours * 3_600_000).toISOString() };
      return answer(api.GET("/api/v1/nodes/{name}/telemetry", { params: { path: { name }, query }, signal }));
    },
  });
  const series = data?.series ?? [];
  const lastSamples = series.map(({ points }) => toNumber(points.at(-1)?.[0] ?? 0));
  const end = Math.max(...lastSamples, isConnected ? 0 : dataUpdatedAt);
  const charts = [...new Set([...titles.keys(), ...series.map((each) => each.name)])].map((quantity) => {
    const devices = series.filter((each) => each.name === quantity);
    return (
      devices[0] && (
        <Chart
          key={quantity}
          title={titles.get(quantity) ?? quantity}
          unit={units[devices[0].unit]}
          against="time"
          figure={figureOf(devices, end)}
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
