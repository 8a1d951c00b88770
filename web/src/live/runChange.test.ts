import { expect, test } from "vitest";
import type { Attempt, Rank } from "../api/types";
import { aRun } from "../testing";
import { applyChange } from "./runChange";

const aRank = (rank: number, state: Rank["state"]): Rank => ({
  rank,
  state,
  node: "n",
  local_rank: rank,
  slots: [],
  exit_code: null,
});
const anAttempt = (number: number, reason = "") => ({ number, reason }) as Attempt;
const placed = () =>
  aRun("a", 1, { run_dir: "/a", ranks: [aRank(0, "pending"), aRank(1, "pending")], attempts: [anAttempt(1)] });

test("a change replaces what it names, and leaves the old run alone", () => {
  const run = placed();
  const next = applyChange(run, { fields: { reason: "why" }, removed: ["run_dir"], ranks: [aRank(1, "running")] });
  expect(next.reason).toBe("why");
  expect(next).not.toHaveProperty("run_dir");
  expect(next.ranks?.map(({ state }) => state)).toEqual(["pending", "running"]);
  expect(run).toEqual(placed());
});

test("a new attempt is added, and its ranks replace all the old ones", () => {
  const attempts = [anAttempt(1, "failed"), anAttempt(2)];
  const next = applyChange(placed(), { attempts, ranks: [aRank(0, "pending")], new_ranks: true });
  expect(next.attempts).toEqual(attempts);
  expect(next.ranks).toHaveLength(1);
});
