// One run with the results of its current attempt, kept current by its stream.
import { answer, api } from "../api/client";
import { type Frame, hasEnded, type Run, rankCount, type Series } from "../api/types";
import type { Model } from "../live/useLive";
import { Log } from "../log/log";
import { Curve, maxPoints } from "./curve";
import { Sweeps } from "./sweeps";

const logTailBytes = 512 << 10;

export class RunModel implements Model {
  readonly run: string;
  cursor: string;
  /** The series of the whole run, by name. */
  readonly curves = new Map<string, Curve>();
  private readonly loadedEnded: boolean;

  constructor(
    public current: Run,
    readonly sweeps: Sweeps,
    readonly log: Log,
  ) {
    this.run = current.id;
    this.cursor = current.cursor ?? "";
    this.loadedEnded = hasEnded(current);
  }

  get endedSinceLoad(): boolean {
    return hasEnded(this.current) && !this.loadedEnded;
  }

  apply(frame: Frame) {
    switch (frame.type) {
      case "run": {
        const sameAttempt = frame.data.attempt === this.current.attempt;
        this.current = frame.data;
        return sameAttempt ? "changed" : "stale";
      }
      case "metrics":
        this.addSeries(frame.data.series);
        return "changed";
      case "sweep_row":
        if (this.isCurrent(frame.data)) this.sweeps.add(frame.data);
        return "changed";
      case "log":
        if (this.isCurrent(frame.data)) this.log.add(frame.data);
        return "changed";
      default:
        return "unchanged";
    }
  }

  addSeries(all: Series[]) {
    for (const series of all) {
      if (series.rank != null || !this.isCurrent(series)) continue;
      const curve = this.curves.get(series.name) ?? new Curve();
      this.curves.set(series.name, curve);
      curve.add(series.points);
    }
  }

  private isCurrent({ attempt }: { attempt?: number }): boolean {
    return (attempt ?? this.current.attempt) >= this.current.attempt;
  }
}

/** Every part is read as of the run's cursor, so one stream continues them all. */
export async function loadRun(id: string, logRank: number | undefined, signal: AbortSignal): Promise<RunModel> {
  const path = { id };
  const run = await answer(api.GET("/api/v1/runs/{id}", { params: { path }, signal }));
  const read = <Query>(query: Query) => ({ params: { path, query: { until: run.cursor, ...query } }, signal });
  const attempt = run.attempt || undefined;
  // A link that names a rank which the run lacks still shows the run, with an empty log.
  const rank = logRank !== undefined && logRank < rankCount(run) ? logRank : undefined;
  const [metrics, { sweeps }, tail] = await Promise.all([
    answer(api.GET("/api/v1/runs/{id}/metrics", read({ attempt, rank: -1, max_points: maxPoints / 2 }))),
    answer(api.GET("/api/v1/runs/{id}/sweeps", read({}))),
    answer(api.GET("/api/v1/runs/{id}/log-chunks", read({ attempt, rank, max_bytes: logTailBytes }))),
  ]);
  const log = new Log(logRank, tail.next !== "");
  for (const chunk of tail.chunks) log.add(chunk);
  const model = new RunModel(run, new Sweeps(sweeps.filter((sweep) => sweep.attempt === attempt)), log);
  model.addSeries(metrics.series);
  return model;
}
