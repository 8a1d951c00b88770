// The cluster, with the last runs to end and the last day's failures.
import { answer, api } from "../api/client";
import { type Frame, hasEnded, type Node, type Run } from "../api/types";
import type { Model } from "../live/useLive";
import { loadNodes, type NodesModel } from "./nodes";
import { colourRuns, type RunColours } from "./slots";

const keptEnded = 10;
export const keptFailures = 200;
/** For so many milliseconds, a failure needs attention. */
const failureLife = 86_400_000;

const endedAt = (run: Run) => Date.parse(run.ended_at ?? run.created_at);

export function isFresh(failure: Run, now: number): boolean {
  return now - endedAt(failure) < failureLife;
}

/** A list with a run's new state in it, the last to end first. */
function withRun(list: Run[], run: Run, most: number): Run[] {
  const others = list.filter(({ id }) => id !== run.id);
  if (run.deleted) return others;
  return [run, ...others].sort((a, b) => endedAt(b) - endedAt(a)).slice(0, most);
}

export class OverviewModel implements Model {
  cursor: string;
  readonly filter: Model["filter"];
  ended: Run[] = [];
  /** They are kept apart, so that runs which end well do not push them out. */
  failures: Run[] = [];
  private colours: RunColours = new Map();

  constructor(
    readonly cluster: NodesModel,
    ended: Run[],
  ) {
    this.cursor = cluster.cursor;
    this.filter = cluster.filter;
    for (const run of ended) this.take(run);
  }

  private take(run: Run) {
    if (!hasEnded(run)) return;
    this.ended = withRun(this.ended, run, keptEnded);
    if (run.state === "failed" && !run.imported) this.failures = withRun(this.failures, run, keptFailures);
  }

  /** Colours for the runs on a map of these nodes, as close as can be to those of the last map. */
  recolour(nodes: Node[]): RunColours {
    this.colours = colourRuns(nodes, this.colours);
    return this.colours;
  }

  apply(frame: Frame) {
    if (frame.type === "run") this.take(frame.data);
    return this.cluster.apply(frame);
  }
}

export async function loadOverview(signal: AbortSignal): Promise<OverviewModel> {
  // The stream starts at the cluster's answer, so that has to come first.
  const cluster = await loadNodes(signal);
  const since = new Date(Date.now() - failureLife).toISOString();
  const [last, failed] = await Promise.all([
    answer(api.GET("/api/v1/runs", { params: { query: { sort: "ended", limit: keptEnded } }, signal })),
    answer(
      api.GET("/api/v1/runs", {
        params: {
          query: { sort: "ended", limit: keptFailures, state: ["failed"], ended_after: since, no_imports: true },
        },
        signal,
      }),
    ),
  ]);
  return new OverviewModel(cluster, [...last.runs, ...failed.runs]);
}
