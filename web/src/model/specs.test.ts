import { expect, test } from "vitest";
import { diagnosisOf, differences, parseSize, soleSpec, splitSuite, withBlob, withKey } from "./specs";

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

test("a suite is split as written, without its empty documents", () => {
  expect(splitSuite("a: 1\n---\n---\nb: 010\n").map((text) => text.replace("---", "").trim())).toEqual([
    "a: 1",
    "b: 010",
  ]);
});

test("a form's edit keeps comments, and makes the block that it needs", () => {
  const spec = soleSpec("# why\nkind: train\ntrain:\n");
  expect(spec && withKey(spec, "train.steps", 5)).toBe("# why\nkind: train\ntrain:\n  steps: 5\n");
  expect(["a: [", "a: 1\n---\nb: 2", "text"].map(soleSpec)).toEqual([undefined, undefined, undefined]);
});

test("a blob replaces a path only where a file is named", () => {
  expect(withBlob("name: ddp\nworkdir: ddp # code\n", "ddp", "sha256:1")).toBe(
    'name: ddp\nworkdir: "sha256:1" # code\n',
  );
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
