import fc from "fast-check";
import { expect, test } from "vitest";
import { catalogueOf, matching, pageOf, pageSize, ungrouped } from "./catalogue";

const layers = Array.from({ length: 30 }, (_, i) => `layers/${i}/norm`);
const catalogue = catalogueOf([...layers, "val/top1", "val/top5", "reward", "eval_f1", "eval_loss", "loss", "kl/mean"]);

test("known series come first, and a long group hides no short one", () => {
  expect(catalogue.names).toEqual([
    "loss",
    "eval_loss",
    "kl/mean",
    "reward",
    "eval_f1",
    "val/top1",
    "val/top5",
    ...layers,
  ]);
  expect([...catalogue.groups.keys()]).toEqual([ungrouped, "eval", "val", "layers"]);
});

test.each([
  [undefined, "TOP", ["val/top1", "val/top5"]],
  [undefined, "norm 29", ["layers/29/norm"]],
  [undefined, "evaluation", ["eval_loss"]],
  [undefined, ".*", []],
  ["eval", "", ["eval_f1", "eval_loss"]],
  ["val", "5", ["val/top5"]],
  ["gone", "", []],
])("the group %s and the filter %j give %j", (group, filter, want) => {
  expect(matching(catalogue, group, filter)).toEqual(want);
});

test("every name is on one page, and in one group", () => {
  const name = fc.string({ unit: fc.constantFrom(..."ab1/._"), minLength: 1, maxLength: 5 });
  fc.assert(
    fc.property(fc.uniqueArray(name, { maxLength: 5 * pageSize, size: "max" }), (names) => {
      const { names: ordered, groups } = catalogueOf(names);
      const pages = Array.from({ length: pageOf(ordered).pages }, (_, i) => pageOf(ordered, i + 1).names);
      expect(pages.flat().sort()).toEqual(names.toSorted());
      expect([...groups.values()].flat().sort()).toEqual(names.toSorted());
    }),
    { seed: 1 },
  );
});

test("a page past the end is the last", () => {
  expect(pageOf(layers, 99)).toMatchObject({ number: 3, pages: 3, names: layers.slice(24) });
});
