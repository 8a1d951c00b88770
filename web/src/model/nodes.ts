// Every node, and the runs that hold their slots.
import { answer, api } from "../api/client";
import { type Frame, hasEnded, type Node, type Run, type RunState } from "../api/types";
import type { Model } from "../live/useLive";

/** Puts node-2 before node-10. */
const byName = new Intl.Collator("en", { numeric: true }).compare;

export function isUsable(node: Node): boolean {
  return node.state === "ready" && node.connected;
}

function trouble(node: Node): number {
  if (node.state === "lost") return 3;
  if (!isUsable(node)) return 2;
  return node.health.length > 0 ? 1 : 0;
}

const worstFirst = (a: Node, b: Node) => trouble(b) - trouble(a) || byName(a.name, b.name);

export class NodesModel implements Model {
  readonly nodes: Node[];
  /** The names of the runs that have not ended, by id. */
  readonly runNames = new Map<string, string>();

  constructor(
    public cursor: string,
    nodes: Node[],
    runs: Run[],
  ) {
    this.nodes = nodes.toSorted(worstFirst);
    for (const run of runs) this.runNames.set(run.id, run.name);
  }

  apply(frame: Frame) {
    if (frame.type === "run") {
      if (hasEnded(frame.data)) this.runNames.delete(frame.data.id);
      else this.runNames.set(frame.data.id, frame.data.name);
      return "changed";
    }
    if (frame.type !== "node") return "unchanged";
    const node = frame.data;
    const at = this.nodes.findIndex(({ name }) => name === node.name);
    const before = this.nodes[at];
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
  for (let page = first; page.next; nodes.push(...page.nodes)) page = await nodePage(page.next);
  const state: RunState[] = ["starting", "running", "stopping"];
  const { runs } = await answer(api.GET("/api/v1/runs", { params: { query: { limit: 5000, state } }, signal }));
  return new NodesModel(first.cursor, nodes, runs);
}
