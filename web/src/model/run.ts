// One run with the series of every attempt and the other results of one, kept current by its stream.
import { answer, api } from "../api/client";
import { type Frame, hasEnded, type Run } from "../api/types";
import type { Model } from "../live/useLive";
import { Log } from "../log/log";
import { maxPoints } from "./curve";
import { SeriesSet } from "./series";
import { Sweeps } from "./sweeps";

const logTailBytes = 512 << 10;

export class RunModel implements Model {
  readonly run: string;
  cursor: string;
  readonly series = new SeriesSet();
  /** Counts the frames of points, those of single ranks included. */
  metricFrames = 0;
  private readonly loadedEnded: boolean;

  constructor(
    public current: Run,
    readonly sweeps: Sweeps,
    readonly log: Log,
    /** The attempt whose log is held, if not the current one. */
    private readonly logAttempt?: number,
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
        this.series.add(frame.data.series);
        this.metricFrames++;
        return "changed";
      case "sweep_row":
        if (this.isCurrent(frame.data)) this.sweeps.add(frame.data);
        return "changed";
      case "log":
        if (frame.data.attempt === (this.logAttempt ?? this.current.attempt)) this.log.add(frame.data);
        return "changed";
      default:
        return "unchanged";
    }
  }

  private isCurrent({ attempt }: { attempt?: number }): boolean {
    return (attempt ?? this.current.attempt) >= this.current.attempt;
  }
}

export interface LogChoice {
  rank?: number;
  attempt?: number;
}

/** What a link asks for, less any rank or attempt that the run lacks. */
export function existing(run: Run, { rank, attempt }: LogChoice): LogChoice {
  return {
    rank: rank !== undefined && rank < run.world_size ? rank : undefined,
    attempt: attempt && attempt < run.attempt ? attempt : undefined,
  };
}

/** Every part is read as of the run's cursor, so one stream continues them all. */
export async function loadRun(id: string, chosen: LogChoice, signal: AbortSignal): Promise<RunModel> {
  const path = { id };
  const run = await answer(api.GET("/api/v1/runs/{id}", { params: { path }, signal }));
  const read = <Query>(query: Query) => ({ params: { path, query: { until: run.cursor, ...query } }, signal });
  const attempt = run.attempt || undefined;
  // A link that names a rank which the run lacks still shows the run, with an empty log.
  const shown = existing(run, chosen);
  const [metrics, { sweeps }, tail] = await Promise.all([
    answer(api.GET("/api/v1/runs/{id}/metrics", read({ rank: -1, max_points: maxPoints / 2 }))),
    answer(api.GET("/api/v1/runs/{id}/sweeps", read({}))),
    answer(
      api.GET(
        "/api/v1/runs/{id}/log-chunks",
        read({ attempt: shown.attempt ?? attempt, rank: shown.rank, max_bytes: logTailBytes }),
      ),
    ),
  ]);
  const log = new Log(chosen.rank, tail.next !== "");
  for (const chunk of tail.chunks) log.add(chunk);
  const model = new RunModel(run, new Sweeps(sweeps.filter((sweep) => sweep.attempt === attempt)), log, shown.attempt);
  model.series.add(metrics.series);
  return model;
}
