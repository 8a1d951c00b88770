// Which nodes the list shows, and in what order.

import type { Node, Run } from "../api/types";
import { byName } from "../format";
import { isUsable, trouble } from "./nodes";
import type { Order } from "./results";

export const nodeFilters = {
  all: () => true,
  ready: isUsable,
  idle: (node) => isUsable(node) && node.runs.length === 0,
  busy: (node) => node.runs.length > 0,
  trouble: (node) => trouble(node) > 0,
  drained: (node) => Boolean(node.drain_reason),
  lost: (node) => node.state === "lost",
} satisfies Record<string, (node: Node) => boolean>;

const deviceOf = (node: Node) => `${node.devices[0]?.name ?? node.device} ${node.devices.length}`;

const comparisons = {
  state: (a, b) => trouble(b) - trouble(a),
  name: (a, b) => byName(a.name, b.name),
  free: (a, b) => a.free - b.free,
  devices: (a, b) => byName(deviceOf(a), deviceOf(b)),
  version: (a, b) => byName(a.version, b.version),
} satisfies Record<string, (a: Node, b: Node) => number>;

type NodeFilter = keyof typeof nodeFilters;
export type NodeSort = keyof typeof comparisons;

export const nodeFilterNames = Object.keys(nodeFilters) as NodeFilter[];
const nodeSorts = Object.keys(comparisons) as NodeSort[];

export interface NodesView {
  q: string;
  state: NodeFilter;
  sort: NodeSort;
  order: Order;
}

/** Reads a view from the URL's parameters. */
export function nodesViewOf(text: (name: string) => string | undefined): NodesView {
  return {
    q: text("q") ?? "",
    state: nodeFilterNames.find((name) => name === text("state")) ?? "all",
    sort: nodeSorts.find((name) => name === text("sort")) ?? "state",
    order: text("order") === "descending" ? "descending" : "ascending",
  };
}

const labelsOf = (node: Node) => Object.entries(node.labels).map((label) => label.join("=").toLowerCase());

function textOf(node: Node, active: Map<string, Run>): string {
  return [
    node.name,
    node.address,
    node.state,
    node.reason,
    node.drain_reason,
    node.device,
    node.version,
    ...labelsOf(node),
    ...node.devices.map(({ name }) => name),
    ...(node.findings ?? []).flatMap(({ code, detail }) => [code, detail]),
    ...node.runs.map(({ run }) => active.get(run)?.name),
  ]
    .join("\n")
    .toLowerCase();
}

/** Labels and lists of names match whole, so that draining rack=1 spares rack=10. */
function matches(node: Node, word: string, active: Map<string, Run>): boolean {
  if (/.=./.test(word)) return labelsOf(node).includes(word);
  if (word.includes(",") && word.split(",").includes(node.name.toLowerCase())) return true;
  return textOf(node, active).includes(word);
}

/** The nodes that match every word of a search, in either case. */
export function searchNodes(nodes: Node[], search: string, active: Map<string, Run>): Node[] {
  const words = search.toLowerCase().split(/\s+/).filter(Boolean);
  return nodes.filter((node) => words.every((word) => matches(node, word, active)));
}

/** Equal nodes are in order of name. */
export function sortNodes(nodes: Node[], { sort, order }: NodesView): Node[] {
  const sign = order === "ascending" ? 1 : -1;
  return nodes.toSorted((a, b) => sign * comparisons[sort](a, b) || byName(a.name, b.name));
}
