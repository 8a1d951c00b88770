// How each page's model takes the frames of its stream.
import { describe, expect, test } from "vitest";
import type { Frame, Run } from "../api/types";
import { Log } from "../log/log";
import { aNode, aRow, aRun } from "../testing";
import { NodesModel } from "./nodes";
import { describeOrigin } from "./origin";
import { OverviewModel } from "./overview";
import { maxStreamedSeries, RunModel } from "./run";
import { pageSize, RunsModel, type RunsView } from "./runs";
import { Sweeps } from "./sweeps";

const runFrame = (data: Run): Frame => ({ cursor: "", type: "run", data });

describe("a page of runs", () => {
  const page = (view: RunsView, next = "more") =>
    new RunsModel(view, { runs: [aRun("b", 20), aRun("a", 10)], next, cursor: "" });
  const listed = (model: RunsModel, ...runs: Run[]) => {
    for (const run of runs) model.apply(runFrame(run));
    return model.runs.map(({ id, state }) => `${id} ${state}`);
  };

  test("takes new runs at the top and changes in place, but not an older page's run", () => {
    const frames = [aRun("c", 30), aRun("a", 10, { state: "failed" }), aRun("old", 5)];
    expect(listed(page({}), ...frames)).toEqual(["c running", "b running", "a failed"]);
  });

  test("takes no new runs unless it is the first", () => {
    expect(listed(page({ page: "2" }), aRun("c", 30))).toEqual(["b running", "a running"]);
  });

  test("gains and loses runs as they pass through its state", () => {
    const frames = [aRun("b", 20, { state: "failed" }), aRun("old", 5), aRun("c", 30, { state: "queued" })];
    expect(listed(page({ state: "running" }, ""), ...frames)).toEqual(["a running", "old running"]);
  });

  test("gains and loses runs as their tags change, and takes none of another user or group", () => {
    const tagged = (id: string, at: number, more: Partial<Run> = {}) =>
      aRun(id, at, { user: "ann", group: "7", spec: { kind: "command", tags: ["x"] }, ...more });
    const untagged = tagged("b", 20, { spec: { kind: "command" } });
    const frames = [untagged, tagged("c", 30), tagged("d", 40, { user: "bob" }), tagged("e", 50, { group: "8" })];
    expect(listed(page({ tag: "x", user: "ann", group: "7" }), ...frames)).toEqual(["c running", "a running"]);
  });

  test("leaves it to the server whether a new run matches its search", () => {
    const model = page({ q: "bert" });
    expect(listed(model, aRun("c", 30, { name: "BERT large" }))).toEqual(["b running", "a running"]);
    expect(model.needsSearch).toBe(true);
  });

  test("searches again for a listed run only when its reason changes", () => {
    const model = page({ q: "name" });
    expect(listed(model, aRun("a", 10, { state: "stopping" }))).toEqual(["b running", "a stopping"]);
    expect(model.needsSearch).toBe(false);
    model.apply(runFrame(aRun("a", 10, { reason: "cancelled by ada" })));
    expect(model.needsSearch).toBe(true);
  });

  test("is loaded again when it has doubled", () => {
    const model = page({});
    const effects = Array.from({ length: 2 * pageSize }, (_, i) => model.apply(runFrame(aRun(`new${i}`, 30 + i))));
    expect(effects.indexOf("stale")).toBe(2 * pageSize - 2);
  });

  test("is loaded again when it empties with more behind it", () => {
    const model = page({ state: "running" });
    const effects = model.runs.map((run) => model.apply(runFrame({ ...run, state: "failed" })));
    expect(effects).toEqual(["changed", "stale"]);
  });
});

test("a node in trouble moves to the top, and back when it recovers", () => {
  const model = new NodesModel("", [aNode("a"), { ...aNode("b"), state: "drained" }, aNode("c")], []);
  const order = () => model.nodes.map(({ name }) => name).join("");
  expect(order()).toBe("bac");
  model.apply({ cursor: "", type: "node", data: { ...aNode("c"), state: "lost" } });
  expect(order()).toBe("cba");
  model.apply({ cursor: "", type: "node", data: aNode("c") });
  expect(order()).toBe("bac");
});

test("nodes stay in natural order, and the names of ended runs are let go", () => {
  const model = new NodesModel("", [aNode("node-10"), aNode("node-2")], [aRun("a", 1)]);
  for (const data of [aNode("node-3"), aNode("node-10", 0)]) model.apply({ cursor: "", type: "node", data });
  for (const run of [aRun("a", 1, { state: "succeeded" }), aRun("b", 2)]) model.apply(runFrame(run));
  expect(model.nodes.map(({ name, free }) => `${name} ${free}`)).toEqual(["node-2 2", "node-3 2", "node-10 0"]);
  expect([...model.active.keys()]).toEqual(["b"]);
});

test("deleted nodes and runs leave every list", () => {
  const ended = aRun("a", 1, { state: "failed" });
  const cluster = new NodesModel("", [aNode("x"), aNode("y")], []);
  const overview = new OverviewModel(cluster, [ended]);
  const list = new RunsModel({}, { runs: [ended], next: "", cursor: "" });
  for (const model of [overview, list]) {
    model.apply(runFrame({ ...ended, deleted: true }));
    model.apply({ cursor: "", type: "node", data: { ...aNode("x"), deleted: true } });
  }
  expect([cluster.nodes.map(({ name }) => name), overview.ended, list.runs]).toEqual([["y"], [], []]);
  expect(overview.failures).toEqual([]);
});

describe("a run", () => {
  const second = () => new RunModel(aRun("a", 1, { attempt: 2 }), new Sweeps([]), new Log(undefined, false));

  test("keeps every attempt's series, and the other results of the current one", () => {
    const model = second();
    for (const attempt of [1, 2]) {
      const series = [null, 0].map((rank) => ({ name: "loss", rank, attempt, points: [[attempt, rank ?? 7]] }));
      model.apply({ cursor: "", type: "metrics", data: { series } });
      model.apply({ cursor: "", type: "sweep_row", data: aRow(attempt, {}, { attempt }) });
      model.apply({ cursor: "", type: "log", data: { attempt, rank: attempt, offset: 0, size: 1, text: "x" } });
    }
    expect(model.series.curves("loss")).toMatchObject([
      { steps: [1], values: [7] },
      { steps: [2], values: [7] },
    ]);
    expect(model.series.restarts()).toEqual([{ attempt: 2, step: 2 }]);
    expect(model.sweeps.passes).toMatchObject([{ rows: [{ size: 2 }] }]);
    expect(model.log.lines).toMatchObject([{ rank: 2 }]);
  });

  test("drops a curve's points when a better source replaces them", () => {
    const model = second();
    const printed = { name: "loss", source: "printed" as const, points: [[4, 1]] };
    const exact = { name: "loss", source: "trainer" as const, from_rank: 0, replaces: true, points: [[5, 2]] };
    for (const each of [printed, exact]) model.apply({ cursor: "", type: "metrics", data: { series: [each] } });
    expect(model.series.curves("loss")).toMatchObject([{ steps: [5], values: [2] }]);
    expect(describeOrigin(model.series.origin("loss"), model.current)).toBe("rank 0, from Trainer");
  });

  test("is loaded again once it has too many series to follow", () => {
    const model = second();
    const effects = Array.from({ length: maxStreamedSeries + 1 }, (_, i) =>
      model.apply({ cursor: "", type: "metrics", data: { series: [{ name: `s${i}`, points: [[1, 1]] }] } }),
    );
    expect(effects.indexOf("stale")).toBe(maxStreamedSeries);
  });

  test("is loaded again for a new attempt, and not for a new state", () => {
    const model = second();
    expect(model.apply(runFrame(aRun("a", 1, { attempt: 2, state: "stopping" })))).toBe("changed");
    expect(model.apply(runFrame(aRun("a", 1, { attempt: 3 })))).toBe("stale");
  });
});

describe("a run with the probe's learning rate", () => {
  const effectOf = (name: string, probe: boolean) => {
    const model = new RunModel(aRun("1", 0), new Sweeps([]), new Log(undefined, false));
    model.series.add([{ name: "lr", probe: true, points: [[1, 0.1]] }]);
    return model.apply({ cursor: "", type: "metrics", data: { series: [{ name, probe, points: [[2, 0.1]] }] } });
  };

  test.each([
    ["lr", true, "changed"],
    ["loss", false, "changed"],
    ["lr", false, "stale"],
    ["probe/lr", true, "stale"],
  ])("given %s with probe: %s, is %s", (name, probe, want) => {
    expect(effectOf(name, probe)).toBe(want);
  });
});
