import { expect, test } from "vitest";
import { aRun } from "../testing";
import { hangOf, isHeldUp, namedRanks, onPlace } from "./cause";

test.each([
  [0, 3, " on rank 3 (process 0)"],
  [0, 0, " on rank 0"],
  [null, 3, " on rank 3"],
  [1, null, " on process 1"],
  [null, null, ""],
])("process %s and world rank %s read as '%s'", (rank, world_rank, want) => {
  expect(onPlace({ code: "exit", rank, world_rank, evidence: "", advice: "" })).toBe(want);
});

function aWarning(code: string, world_rank: number | null, attempt?: number) {
  return { code, rank: null, world_rank, attempt, evidence: "", advice: "" };
}

test("the rank of a hang is named first, and by the hang", () => {
  const warnings = [aWarning("nonfinite-gradient", 0), aWarning("straggler", 3), aWarning("hang", 3)];
  expect([...namedRanks(aRun("1", 0, { warnings }))]).toEqual([
    [3, "hang"],
    [0, "nonfinite-gradient"],
  ]);
});

test("a hang that singles out no rank names none", () => {
  const run = aRun("1", 0, { cause: aWarning("hang", null) });
  expect(hangOf(run)).toBe(run.cause);
  expect(namedRanks(run).size).toBe(0);
});

test("a warning of an earlier attempt says nothing of the ranks now", () => {
  const run = aRun("1", 0, { attempt: 2, warnings: [aWarning("straggler", 3, 1)] });
  expect(isHeldUp(run)).toBe(false);
  expect(namedRanks(run).size).toBe(0);
});
