import { expect, test } from "vitest";
import type { Node } from "../api/types";
import { aNode } from "../testing";
import { healthOf } from "./nodes";

test.each<[string, Partial<Node>]>([
  ["2 free", {}],
  ["lost", { state: "lost", connected: false }],
  ["drained", { state: "drained" }],
  ["disconnected", { connected: false }],
  ["testing", { test: { run: "7" } as Node["test"] }],
])("the map of slots calls a node %s", (word, changes) => {
  expect(healthOf({ ...aNode("node"), ...changes }).word).toBe(word);
});
