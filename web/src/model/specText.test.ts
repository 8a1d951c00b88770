import fc from "fast-check";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { seeded } from "../testing";
import { blockOf, readKey, soleSpec, withBlob, withBlock, withKey } from "./specText";

const read = (text: string, key: string) => {
  const spec = soleSpec(text);
  return spec && readKey(spec, key);
};

test("an edit changes no other character", () => {
  const text = "# why\nname:   007\nnodes: 2 # two\ntrain:\n    seed: 1234567890123456789\nenv: { A: 1.10, B: 1e3 }\n";
  expect(withKey(text, "nodes", "16")).toBe(text.replace("2 #", "16 #"));
  expect(withKey(text, "nodes", "")).toBe(text.replace("nodes: 2 ", ""));
  expect(withKey(text, "train.steps", "5")).toBe(text.replace("env", "    steps: 5\nenv"));
  expect(withKey(text, "bench.iters", "5")).toBe(`${text}bench:\n  iters: 5\n`);
  expect(withKey(text, "env.A", "")).toBe(text.replace("A: 1.10, ", ""));
  expect([read(text, "name"), read(text, "train.seed")]).toEqual(["007", "1234567890123456789"]);
});

test("a form cannot edit several specs, a script, a list or a shared value", () => {
  expect(["a: [", "a: 1\n---\nb: 2", "text"].map(soleSpec)).toEqual([undefined, undefined, undefined]);
  const text = "a: |\n  x\n  y\nb: [1]\nc: &n 1\nd: *n\ne: 3\n";
  expect(["a", "b", "c", "d", "e.f", "g.h"].map((key) => read(text, key))).toEqual([...Array(5), ""]);
});

const layouts = [
  "kind: a\nname: 007 # c\ntrain:\n  seed: 010\n  # inner\n  steps: 1 # last\n\n# outer\nnodes: ~",
  "---\n  kind: a\n  train:\n  name:\n  nodes: # none\n...\n",
  "kind: a\nname: >-\n  two\n  lines\ntrain: {seed: 010, steps: , }\nhosts:\n- a\n- b # c\n# end\n",
  '{\n  "kind": "a",\n  "train": {},\n  "name": null\n}\n',
  "kind: a\ntrain:\n  data:\n    path: 'x'\n\ncommand: |\n  ls\n   # kept\n",
];

test("any edits give the values that were typed, and leave the rest", () => {
  const keys = ["name", "nodes", "timeout", "train.steps", "train.zero", "bench.iters"];
  const typed = fc.oneof(
    fc.constantFrom("", "", "007", "null", "-", "a: b", "a #b"),
    fc.string({ unit: "binary" }),
    fc.string(),
  );
  const edits = fc.array(fc.tuple(fc.constantFrom(...keys), typed), { minLength: 1 });
  const others = (text: string) => {
    const { kind, hosts, command, train } = parse(text);
    return [kind, hosts, command, train?.data, read(text, "train.seed")];
  };
  fc.assert(
    fc.property(fc.constantFrom(...layouts), edits, (layout, edits) => {
      const want = new Map(keys.map((key) => [key, read(layout, key)]));
      let text = layout;
      for (const [key, lines] of edits) {
        const value = lines.replaceAll("\n", "");
        text = withKey(text, key, value);
        want.set(key, value);
      }
      expect(keys.map((key) => read(text, key))).toEqual([...want.values()]);
      expect(others(text)).toEqual(others(layout));
    }),
    { ...seeded, numRuns: 100 },
  );
});

test("a block that is swapped out and in again leaves the text as it was", () => {
  for (const text of layouts) {
    const swapped = withBlock(text, "train", "bench: {}");
    expect(blockOf(swapped, "train")).toBe("");
    expect(withBlock(swapped, "bench", blockOf(text, "train"))).toBe(text);
  }
});

test("a blob replaces a path only where a file is named", () => {
  const text = "name: 007\nworkdir: 007 # code\nenv: {path: 007}\n---\ntrain: {resume: 007, data: {path: '007'}}\n";
  expect(withBlob(text, "007", "sha256:1")).toBe(text.replace("007 #", '"sha256:1" #').replace("'007'", '"sha256:1"'));
});
