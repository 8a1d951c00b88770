// Every node, and the runs that have not ended.

import { answer, api } from "../api/client";
import { type Frame, hasEnded, type Node, type Run, type RunState } from "../api/types";
import { byName } from "../format";
import type { Model } from "../live/useLive";
import { largestAnnouncedGroup } from "./runs";

export function isUsable(node: Node): boolean {
  return node.state === "ready" && node.connected && !node.test;
}

/** Whether a resume would change anything that shows. */
export function isResumable(node: Node): boolean {
  return Boolean(node.drain_reason || node.faults || node.diagnosed || node.findings?.some(({ at }) => at));
}

/** How bad a node's state is, from 0 for healthy to 3 for lost. */
export function trouble(node: Node): number {
  if (node.state === "lost") return 3;
  if (!isUsable(node)) return 2;
  return node.findings ? 1 : 0;
}

const worstFirst = (a: Node, b: Node) => trouble(b) - trouble(a) || byName(a.name, b.name);

/** Where a node belongs in a sorted list. Sorting again would be too slow when thousands change at once. */
function placeOf(node: Node, sorted: Node[]): number {
  let low = 0;
  let high = sorted.length;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (worstFirst(sorted[middle] ?? node, node) < 0) low = middle + 1;
    else high = middle;
  }
  return low;
}

export class NodesModel implements Model {
  readonly filter = { types: "run,node,group" };
  readonly nodes: Node[];
  /** The runs that have not ended, by id. */
  readonly active = new Map<string, Run>();

  constructor(
    public cursor: string,
    nodes: Node[],
    runs: Run[],
  ) {
    this.nodes = nodes.toSorted(worstFirst);
    for (const run of runs) this.take(run);
  }

  private take(run: Run) {
    if (hasEnded(run)) this.active.delete(run.id);
    else this.active.set(run.id, run);
  }

  apply(frame: Frame) {
    if (frame.type === "group" && frame.data.size > largestAnnouncedGroup) return "stale";
    if (frame.type === "run") {
      this.take(frame.data);
      return "changed";
    }
    if (frame.type !== "node") return "unchanged";
    const node = frame.data;
    const at = this.nodes.findIndex(({ name }) => name === node.name);
    if (at >= 0) this.nodes.splice(at, 1);
    if (!node.deleted) this.nodes.splice(placeOf(node, this.nodes), 0, node);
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
  const lists = await Promise.all([list(5000, "starting", "running", "stopping"), list(1000, "queued")]);
  return new NodesModel(
    first.cursor,
    nodes,
    lists.flatMap(({ runs }) => runs),
  );
}

/** The state that is shown. A ready node may be disconnected, or being tested. */
export function stateOf({ state, connected, test }: Node) {
  if (state !== "ready") return state;
  if (!connected) return "disconnected";
  return test ? "testing" : state;
}

/** A node's health in brief, for the map of slots. */
export function healthOf(node: Node): { tone: string; sign: string; word: string } {
  if (node.state === "lost") return { tone: "bad", sign: "×", word: "lost" };
  if (!trouble(node)) return { tone: "", sign: "", word: `${node.free} free` };
  const state = stateOf(node);
  return { tone: "warn", sign: "!", word: state === "ready" ? (node.findings?.[0]?.code ?? "") : state };
}
