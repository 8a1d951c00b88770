import { expect, test } from "vitest";
import type { Node } from "../api/types";
import { aNode, aRun } from "../testing";
import { nodesViewOf, searchNodes, sortNodes } from "./nodesView";

const nodes: Node[] = [
  { ...aNode("node-10", 0), labels: { rack: "10" }, runs: [{ run: "7", slots: [0, 1] }] },
  { ...aNode("node-1"), labels: { rack: "1" } },
  { ...aNode("node-2"), state: "drained", reason: "Überhitzt, drained by ada" },
];
const active = new Map([["7", aRun("7", 0, { name: "Llama" })]]);
const names = (found: Node[]) => found.map(({ name }) => name);

test.each([
  ["NODE-1", ["node-10", "node-1"]],
  ["rack=1", ["node-1"]],
  ["rack=", ["node-10", "node-1"]],
  ["node-1,node-2", ["node-1", "node-2"]],
  [" überhitzt, drained ", ["node-2"]],
  ["llama node", ["node-10"]],
  ["llama ada", []],
])("the search %j finds %j", (search, want) => {
  expect(names(searchNodes(nodes, search, active))).toEqual(want);
});

test.each([
  ["", ["node-2", "node-1", "node-10"]],
  ["sort=constructor", ["node-2", "node-1", "node-10"]],
  ["sort=name", ["node-1", "node-2", "node-10"]],
  ["sort=free&order=descending", ["node-1", "node-2", "node-10"]],
  ["sort=free", ["node-10", "node-1", "node-2"]],
])("the query %j sorts as %j", (query, want) => {
  const view = nodesViewOf((name) => new URLSearchParams(query).get(name) ?? undefined);
  expect(names(sortNodes(nodes, view))).toEqual(want);
});
