// The world rank that the user has chosen, with its own series.
import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { useMemo } from "react";
import { answer, api } from "../../../api/client";
import { hasEnded, type Run } from "../../../api/types";
import { Chart } from "../../../charts/Chart";
import { type Drawing, stepFigure } from "../../../charts/steps";
import { SeriesSet } from "../../../model/series";
import { Failure } from "../../../ui/notices";
import { Section } from "../../../ui/Section";
import { useParams } from "../../../ui/url";
import { tracesOf } from "../Curves";
import { useDrawing } from "../drawing";
import { LogLink } from "../logLinks";

/** `factor` turns a series' values into its chart's unit. */
const ownSeries = [
  { name: "step_time", title: "Step time", unit: "ms", factor: 1000 },
  { name: "comm_wait", title: "Waiting for other ranks", unit: "ms", factor: 1000 },
  { name: "data_wait", title: "Waiting for data", unit: "ms", factor: 1000 },
  { name: "comm_bytes", title: "Communicated", unit: "bytes a step", factor: 1 },
  { name: "busbw", title: "Bus bandwidth", unit: "GB/s", factor: 1 },
  { name: "local_grad_norm", title: "Its own gradient", unit: "norm", factor: 1 },
];

const maxPoints = 1000;

interface Props {
  run: Run;
  worldRank: number;
  hasReported: boolean;
  /** Milliseconds between two requests. */
  interval: number;
}

/** Brings the charts into sight when they appear. */
const reveal = (element: HTMLElement | null) => void element?.scrollIntoView({ block: "nearest" });

export function OneRank({ run, worldRank, hasReported, interval }: Props) {
  const params = useParams();
  const { drawing, zoom } = useDrawing();
  const { data: series, error } = useQuery({
    queryKey: ["rank-series", run.id, worldRank, hasEnded(run), drawing.range, drawing.smoothing],
    placeholderData: keepPreviousData,
    structuralSharing: false,
    refetchInterval: !hasEnded(run) && interval,
    queryFn: async ({ signal }) => {
      const [from_step, to_step] = drawing.range ?? [];
      const name = ownSeries.map((each) => each.name);
      const query = { rank: worldRank, name, from_step, to_step, max_points: maxPoints, smoothing: drawing.smoothing };
      const found = await answer(
        api.GET("/api/v1/runs/{id}/metrics", { params: { path: { id: run.id }, query }, signal }),
      );
      return new SeriesSet(found.series.map((each) => ({ ...each, rank: null })));
    },
  });
  const tools = (
    <>
      {hasReported && <LogLink run={run} worldRank={worldRank} />}
      <button type="button" onClick={() => params.set({ world_rank: "" })}>
        Close
      </button>
    </>
  );
  const drawn = ownSeries.filter(({ name }) => series?.has(name));
  return (
    <Section title={`Rank ${worldRank}`} tools={tools}>
      {!hasReported && <p className="muted">It has not reported. Choose another rank.</p>}
      <Failure error={error} />
      {hasReported && series && drawn.length === 0 && (
        <p className="muted">
          {drawing.range ? "It has no points in these steps. Show all steps to see others." : "It has timed no step."}
        </p>
      )}
      {series && drawn.length > 0 && (
        <div className="charts own" ref={reveal}>
          {drawn.map((each) => (
            <OwnChart key={each.name} {...each} {...{ series, drawing, zoom }} />
          ))}
        </div>
      )}
    </Section>
  );
}

type ChartProps = (typeof ownSeries)[number] & {
  series: SeriesSet;
  drawing: Drawing;
  zoom(range?: [number, number]): void;
};

function OwnChart({ name, title, unit, factor, series, drawing, zoom }: ChartProps) {
  // biome-ignore lint/correctness/useExhaustiveDependencies: a drawing is made anew with each render
  const figure = useMemo(() => {
    const inUnit = (value: number) => value * factor;
    const traces = tracesOf(series, name).map((trace) => ({
      ...trace,
      values: trace.values.map(inUnit),
      smoothed: trace.smoothed?.map(inUnit),
    }));
    return stepFigure(traces, [], drawing);
  }, [name, factor, series, JSON.stringify(drawing)]);
  return <Chart title={title} unit={unit} against={figure.against} figure={figure} onZoom={zoom} />;
}
