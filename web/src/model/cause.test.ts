import { expect, test } from "vitest";
import { onPlace } from "./cause";

test.each([
  [0, 3, " on rank 3 (process 0)"],
  [0, 0, " on rank 0"],
  [null, 3, " on rank 3"],
  [1, null, " on process 1"],
  [null, null, ""],
])("process %s and world rank %s read as '%s'", (rank, world_rank, want) => {
  expect(onPlace({ code: "exit", rank, world_rank, evidence: "", advice: "" })).toBe(want);
});
