// Sample values of the API's types, and the seed of the property tests.
import type { Measurement, Node, Run, SweepRow } from "./api/types";

export const seeded = { seed: 1024, numRuns: 200 };

/** Created `second` seconds into a fixed minute. */
export function aRun(id: string, second: number, changes: Partial<Run> = {}): Run {
  return {
    id,
    name: `name of ${id}`,
    kind: "train",
    state: "running",
    reason: "",
    user: "admin",
    attempt: 1,
    spec: { kind: "train" },
    world_size: 1,
    checks: [],
    warnings: [],
    cause: null,
    created_at: new Date(second * 1000).toISOString(),
    started_at: null,
    ended_at: null,
    ...changes,
  };
}

export function aNode(name: string, free = 2): Node {
  return {
    name,
    state: "ready",
    connected: true,
    device: "cpu",
    slots: 2,
    free,
    runs: [],
    labels: {},
    devices: [],
    health: [],
    address: "127.0.0.1",
    version: "dev",
    last_seen: new Date(0).toISOString(),
  };
}

export function aRow(size: number, half: Partial<Measurement> = {}, changes: Partial<SweepRow> = {}): SweepRow {
  const measured = { time_us: 10, algbw: 1, busbw: 1, wrong: 0, ...half };
  return {
    sweep: 0,
    size,
    count: size / 4,
    type: "float",
    redop: "sum",
    root: -1,
    out_of_place: measured,
    in_place: { ...measured },
    ...changes,
  };
}
