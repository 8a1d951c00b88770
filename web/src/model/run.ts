// One run with the series of every attempt and the other results of one, kept current by its stream.
import { answer, api } from "../api/client";
import { loadNames, loadSeries } from "../api/series";
import { type Frame, hasEnded, type Run } from "../api/types";
import { applyChange } from "../live/runChange";
import type { Position } from "../live/stream";
import type { Model } from "../live/useLive";
import { existing, followedLog, type LogRequest, tailRank } from "../log/choice";
import { Log } from "../log/log";
import { maxPoints } from "./curve";
import { SeriesSet } from "./series";
import { Sweeps } from "./sweeps";

const logTailBytes = 512 << 10;

/** The stream brings the points of all series or of none, so a run with more than this many is not followed by it. */
export const maxStreamedSeries = 48;

export class RunModel implements Model {
  readonly run: string;
  cursor: string;
  filter: Position["filter"];
  readonly series = new SeriesSet();
  /** The names of the series, if they are too many for `series` to hold any. A page then fetches those that it draws. */
  unheld?: string[];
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
      case "run":
        return this.replace(frame.data);
      case "run_change":
        return this.replace(applyChange(this.current, frame.data));
      case "metrics":
        if (this.series.isRenamedBy(frame.data.series)) return "stale";
        this.series.add(frame.data.series);
        return this.series.names().length > maxStreamedSeries ? "stale" : "changed";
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

  private replace(run: Run): "changed" | "stale" {
    const sameAttempt = run.attempt === this.current.attempt;
    this.current = run;
    return sameAttempt ? "changed" : "stale";
  }

  private isCurrent({ attempt }: { attempt?: number }): boolean {
    return (attempt ?? this.current.attempt) >= this.current.attempt;
  }
}

/** Every part is read as of the run's cursor, so one stream continues them all. */
export async function loadRun(id: string, chosen: LogRequest, signal: AbortSignal): Promise<RunModel> {
  const path = { id };
  const run = await answer(api.GET("/api/v1/runs/{id}", { params: { path }, signal }));
  const read = <Query>(query: Query) => ({ params: { path, query: { until: run.cursor, ...query } }, signal });
  const attempt = run.attempt || undefined;
  // A link that names a rank which the run lacks still shows the run, with an empty log.
  const followed = followedLog(run, chosen);
  const [{ series, unheld }, { sweeps }, tail] = await Promise.all([
    loadFewSeries(run, signal),
    answer(api.GET("/api/v1/runs/{id}/sweeps", read({}))),
    followed && answer(api.GET("/api/v1/runs/{id}/log-chunks", read({ ...followed, max_bytes: logTailBytes }))),
  ]);
  const log = new Log(tailRank(run, chosen), Boolean(tail?.next));
  for (const chunk of tail?.chunks ?? []) log.add(chunk);
  const currentSweeps = new Sweeps(sweeps.filter((sweep) => sweep.attempt === attempt));
  const model = new RunModel(run, currentSweeps, log, existing(run, chosen).attempt);
  const types = ["run_change", !unheld && "metrics", "sweep_row", followed && "log"];
  model.filter = { types: types.filter(Boolean).join(), ...followed };
  model.series.add(series);
  model.unheld = unheld;
  return model;
}

async function loadFewSeries({ id, cursor: until }: Run, signal: AbortSignal) {
  const name = await loadNames(id, signal, until);
  if (name.length > maxStreamedSeries) return { series: [], unheld: name };
  return { series: await loadSeries(id, { name, until, max_points: maxPoints / 2 }, undefined, signal) };
}
