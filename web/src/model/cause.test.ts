import { expect, test } from "vitest";
import { aRun } from "../testing";
import { onPlace } from "./cause";

test.each([
  ["per_node", 0, 3, " on rank 3 (process 0)"],
  ["per_node", 0, 0, " on rank 0"],
  ["per_node", 1, null, " on process 1"],
  ["per_rank", 1, null, " on rank 1"],
  ["per_rank", null, null, ""],
] as const)("under %s, process %s and world rank %s read as '%s'", (launch, rank, world_rank, want) => {
  const run = aRun("a", 1, { spec: { kind: "command", launch } });
  expect(onPlace(run, { code: "exit", rank, world_rank, evidence: "", advice: "" })).toBe(want);
});
