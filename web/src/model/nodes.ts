// Every node, the runs that have not ended, and the last that have.
import { answer, api } from "../api/client";
import { type Frame, hasEnded, type Node, type Run, type RunState } from "../api/types";
import type { Model } from "../live/useLive";

/** Puts node-2 before node-10. */
export const byName = new Intl.Collator("en", { numeric: true }).compare;

export function isUsable(node: Node): boolean {
  return node.state === "ready" && node.connected;
}

/** How bad a node's state is, from 0 for healthy to 3 for lost. */
export function trouble(node: Node): number {
  if (node.state === "lost") return 3;
  if (!isUsable(node)) return 2;
  return node.findings ? 1 : 0;
}

const worstFirst = (a: Node, b: Node) => trouble(b) - trouble(a) || byName(a.name, b.name);

const keptEnded = 10;
const endedAt = (run: Run) => Date.parse(run.ended_at ?? run.created_at);

export class NodesModel implements Model {
  readonly nodes: Node[];
  /** The runs that have not ended, by id. */
  readonly active = new Map<string, Run>();
  /** The most recently ended first. */
  ended: Run[] = [];

  constructor(
    public cursor: string,
    nodes: Node[],
    runs: Run[],
  ) {
    this.nodes = nodes.toSorted(worstFirst);
    for (const run of runs) this.take(run);
  }

  private take(run: Run) {
    if (!hasEnded(run)) {
      this.active.set(run.id, run);
      return;
    }
    this.active.delete(run.id);
    const others = this.ended.filter(({ id }) => id !== run.id);
    this.ended = (run.deleted ? others : [run, ...others]).sort((a, b) => endedAt(b) - endedAt(a)).slice(0, keptEnded);
  }

  apply(frame: Frame) {
    if (frame.type === "run") {
      this.take(frame.data);
      return "changed";
    }
    if (frame.type !== "node") return "unchanged";
    const node = frame.data;
    const at = this.nodes.findIndex(({ name }) => name === node.name);
    const before = this.nodes[at];
    if (node.deleted) {
      if (before) this.nodes.splice(at, 1);
      return "changed";
    }
    this.nodes[before ? at : this.nodes.length] = node;
    if (!before || trouble(before) !== trouble(node)) this.nodes.sort(worstFirst);
    return "changed";
  }
}

export async function loadNodes(signal: AbortSignal): Promise<NodesModel> {
  const nodePage = (cursor?: string) =>
    answer(api.GET("/api/v1/nodes", { params: { query: { limit: 5000, cursor } }, signal }));
  // The stream starts at the first answer. Later ones are newer, and it catches up with them.
  const first = await nodePage();
  const nodes = first.nodes;
  let next = first.next;
  while (next) {
    const page = await nodePage(next);
    nodes.push(...page.nodes);
    next = page.next;
  }
  const list = (limit: number, ...state: RunState[]) =>
    answer(api.GET("/api/v1/runs", { params: { query: { limit, state } }, signal }));
  const lists = await Promise.all([
    list(5000, "starting", "running", "stopping"),
    list(1000, "queued"),
    list(keptEnded, "succeeded", "failed", "cancelled"),
  ]);
  return new NodesModel(
    first.cursor,
    nodes,
    lists.flatMap(({ runs }) => runs),
  );
}
