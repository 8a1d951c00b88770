import { expect, test } from "vitest";
import type { Run } from "../api/types";
import { existing, followedLog } from "../log/choice";
import { aRun } from "../testing";
import { canResubmit, describePull, imagesOf, kindOf } from "./command";

function aCommand(keys: Partial<Run["spec"]>, images?: Run["images"]): Run {
  return aRun("1", 0, { kind: "command", attempt: 1, spec: { kind: "command", ...keys }, images });
}

test("batch jobs and shells are named as such, and a shell is not offered again", () => {
  const runs = [aCommand({}), aCommand({ slurm: {} }), aCommand({ shell: {} })];
  expect(runs.map(kindOf)).toEqual(["command", "batch job", "shell"]);
  expect(runs.map(canResubmit)).toEqual([true, true, false]);
});

test("a link to the log of a batch job's task shows that task's log", () => {
  const job = aCommand({ launch: "leader", slurm: {} });
  expect(existing(job, { rank: 4 }).rank).toBe(4);
  expect(followedLog(job, { rank: 4 })).toEqual({ rank: 4, attempt: 1 });
  expect(existing(aCommand({ launch: "leader" }), { rank: 4 }).rank).toBeUndefined();
});

test("a run's images are its own before it starts, and include its steps'", () => {
  const ofSteps = [{ reference: "docker://a", digest: "sha256:1" }, { reference: "docker://b" }];
  expect(imagesOf(aCommand({ image: "/a.sif" }))).toEqual([{ reference: "/a.sif" }]);
  expect(imagesOf(aCommand({ slurm: {} }, ofSteps))).toEqual(ofSteps);
  expect(imagesOf(aCommand({}))).toEqual([]);
});

test.each([
  ["downloading", 400, "pulling 25%"],
  ["reading", 200, "reading 50%"],
  ["converting", 0, "converting image"],
] as const)("a pull that is %s, of %d bytes, reads as '%s'", (step, total_bytes, want) => {
  const pull = { node: "node-1", step, bytes: 100, total_bytes, seconds: 1 };
  expect(describePull(aCommand({}, [{ reference: "docker://a" }, { reference: "docker://b", pull }]))).toBe(want);
});
