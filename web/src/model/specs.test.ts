import { expect, test } from "vitest";
import { diagnosisOf, differences, parseSize, soleRun } from "./specs";

test("specs differ by their nested keys, and not by their names", () => {
  const specs = [
    { name: "a", nodes: 2, train: { zero: 1 } },
    { name: "b", nodes: 2, train: { zero: 3, seed: 7 } },
  ];
  expect(differences(specs)).toEqual([
    { key: "train.seed", values: [undefined, "7"] },
    { key: "train.zero", values: ["1", "3"] },
  ]);
});

test("a suite or a matrix is not one run, and empty documents do not count", () => {
  expect(soleRun("a: 010\n---\n")).toBe("a: 010\n");
  expect(soleRun("a: 1\n---\nb: 2\n")).toBeUndefined();
  expect(soleRun("matrix: {LR: [1]}\n")).toBeUndefined();
});

test("a drafted diagnosis names a node that is left out, in a comment that its reason cannot break out of", () => {
  const left_out = ["b is drained: fan\npriority: 9"];
  expect(diagnosisOf({ device: "cuda", hosts: ["a"], host_slots: [8], left_out, gpus_per_node: 8 })).toBe(
    "# Left out: b is drained: fan priority: 9\nkind: diagnose\ndevice: cuda\nhosts: [a]\nhost_slots: [8]\n",
  );
});

test("sizes are binary", () => {
  expect([8, "4K", "1G", undefined].map(parseSize)).toEqual([8, 4096, 2 ** 30, undefined]);
});
