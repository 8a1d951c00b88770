// One page of the list of runs, kept current by the cluster's stream.
import { answer, api } from "../api/client";
import type { Frame, Run, RunList, RunState } from "../api/types";
import type { Model } from "../live/useLive";

export const pageSize = 50;

/** In a larger group, a run that waits its turn gets no frame of its own. */
export const largestAnnouncedGroup = 100;

export const sorts = ["newest", "oldest", "name", "longest", "queue"] as const;
type Sort = (typeof sorts)[number];

export interface RunsView {
  state?: RunState;
  kind?: string;
  q?: string;
  user?: string;
  tag?: string;
  group?: string;
  sort?: Sort;
  /** The server's cursor of the page; absent for the newest. */
  page?: string;
}

const createdAt = (run: Run) => Date.parse(run.created_at);

/** Whether a run passes the filters that compare one of its fields exactly. */
function passes(run: Run, { state, kind, user, tag, group }: RunsView): boolean {
  if (tag && !run.spec.tags?.includes(tag)) return false;
  if (user && run.user !== user) return false;
  if (group && run.group !== group) return false;
  return (!state || run.state === state) && (!kind || run.kind === kind);
}

/** A run as of a frame, with the place in the queue that a list gave it. Frames carry none. */
export function withPlace(run: Run, listed: Run | undefined): Run {
  return { ...run, queue_position: listed?.queue_position, expected_start: listed?.expected_start };
}

/** Only queued runs can be in the queue's order, and they are unless another is chosen. */
export function sortOf(state: RunState | undefined, chosen: string | undefined): Sort | undefined {
  const sort = sorts.find((each) => each === chosen);
  if (state === "queued") return sort ?? "queue";
  return sort === "queue" ? undefined : sort;
}

export class RunsModel implements Model {
  cursor: string;
  readonly filter = { types: "run,group" };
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
    if (frame.type === "group" && frame.data.size > largestAnnouncedGroup) return "stale";
    if (frame.type !== "run") return "unchanged";
    const run = frame.data;
    const { q, sort = "newest" } = this.view;
    const matches = !run.deleted && passes(run, this.view);
    const at = this.runs.findIndex(({ id }) => id === run.id);
    if (sort === "queue") return this.applyToQueue(run, at, matches);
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

  /** Any run's change may reorder the queue, and a frame does not say how. */
  private applyToQueue(run: Run, at: number, matches: boolean) {
    this.needsSearch = true;
    if (at >= 0) this.runs = matches ? this.runs.with(at, withPlace(run, this.runs[at])) : this.runs.toSpliced(at, 1);
    return "changed" as const;
  }
}

export async function loadRuns(view: RunsView, signal: AbortSignal): Promise<RunsModel> {
  const { page, state, tag, ...search } = view;
  const query = { ...search, limit: pageSize, cursor: page, state: state && [state], tag: tag ? [tag] : undefined };
  return new RunsModel(view, await answer(api.GET("/api/v1/runs", { params: { query }, signal })));
}
