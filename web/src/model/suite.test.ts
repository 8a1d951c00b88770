import { expect, test } from "vitest";
import type { RunState } from "../api/types";
import { aRun } from "../testing";
import { advance, isOver, type Suite } from "./suite";

/** Drives a suite of three runs, whose states at each look are given, and lists its requests. */
async function drive(...states: RunState[]) {
  const requests: string[] = [];
  const answer = async (verb: string, id: string, state?: RunState) => {
    requests.push(`${verb} ${id}`);
    return aRun(id, 0, { state });
  };
  let suite: Suite = { runs: [], rest: ["a", "b", "c"].map((id) => () => answer("submit", id, "queued")) };
  for (let turn = 0; turn < 10; turn++) suite = await advance(suite, (id) => answer("read", id, states.shift()));
  expect(isOver(suite)).toBe(true);
  return requests.join(", ");
}

test("each run is submitted once the one before has ended, even in failure", async () => {
  expect(await drive("running", "failed", "succeeded", "succeeded")).toBe(
    "submit a, read a, read a, submit b, read b, submit c, read c",
  );
});

test("a cancelled run ends the suite", async () => {
  expect(await drive("succeeded", "cancelled")).toBe("submit a, read a, submit b, read b");
});
