// One page of the list of runs, kept current by the cluster's stream.
import { answer, api } from "../api/client";
import type { Frame, Run, RunList, RunState } from "../api/types";
import type { Model } from "../live/useLive";

export const pageSize = 50;

export const sorts = ["newest", "oldest", "name", "longest"] as const;
type Sort = (typeof sorts)[number];

export interface RunsView {
  state?: RunState;
  kind?: string;
  q?: string;
  sort?: Sort;
  /** The server's cursor of the page; absent for the newest. */
  page?: string;
}

const createdAt = (run: Run) => Date.parse(run.created_at);

export class RunsModel implements Model {
  cursor: string;
  runs: Run[];
  readonly next: string;
  /** Whether a run may have entered or left the search. Only the server can tell, so the page is to be loaded again. */
  needsSearch = false;
  // A run created outside these times belongs to another page.
  private readonly newest: number;
  private readonly oldest: number;

  constructor(
    readonly view: RunsView,
    list: RunList,
  ) {
    this.cursor = list.cursor;
    this.runs = list.runs;
    this.next = list.next;
    const times = list.runs.map(createdAt);
    this.newest = view.page ? Math.max(...times) : Number.POSITIVE_INFINITY;
    this.oldest = list.next ? Math.min(...times) : Number.NEGATIVE_INFINITY;
  }

  apply(frame: Frame) {
    if (frame.type !== "run") return "unchanged";
    const run = frame.data;
    const { state, kind, q, sort = "newest" } = this.view;
    const matches = !run.deleted && (!state || run.state === state) && (!kind || run.kind === kind);
    const at = this.runs.findIndex(({ id }) => id === run.id);
    if (q && matches && this.runs[at]?.reason !== run.reason) {
      this.needsSearch = true;
      if (at < 0) return "changed";
    }
    // Only the server knows a new run's place in another order, and these pages are counted by position.
    if (sort !== "newest" && (at >= 0 ? !matches : matches && !this.next && !this.view.page)) return "stale";
    if (sort !== "newest" && at < 0) return "unchanged";
    if (at >= 0) {
      this.runs = matches ? this.runs.with(at, run) : this.runs.toSpliced(at, 1);
    } else if (matches && createdAt(run) >= this.oldest && createdAt(run) <= this.newest) {
      this.runs = [run, ...this.runs].sort((a, b) => createdAt(b) - createdAt(a));
    } else {
      return "unchanged";
    }
    // Trimming the page here would hide runs between it and `next`.
    return this.runs.length > 2 * pageSize || (this.runs.length === 0 && this.next) ? "stale" : "changed";
  }
}

export async function loadRuns(view: RunsView, signal: AbortSignal): Promise<RunsModel> {
  const { page, state, ...search } = view;
  const query = { ...search, limit: pageSize, cursor: page, state: state && [state] };
  return new RunsModel(view, await answer(api.GET("/api/v1/runs", { params: { query }, signal })));
}
