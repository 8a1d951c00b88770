import fc from "fast-check";
import { expect, test } from "vitest";
import { seeded } from "../testing";
import { shortHostNames } from "./hostNames";

test.each([
  ["node-1 10.0.0.2", "node-1 10.0.0.2"],
  ["gpu-01.us-east.prod.internal gpu-02.us-east.prod.internal login", "gpu-01 gpu-02 login"],
  ["gpu-01.us-east.prod.internal 10.0.0.2", "gpu-01 10.0.0.2"],
  ["gpu-01.us-east.prod.internal gpu-01.eu-west.prod.internal", "gpu-01.us-east gpu-01.eu-west"],
  ["training-cluster-rack1-worker-07 training-cluster-rack2-worker-08", "…rack1…07 …rack2…08"],
  ["averylonghostnamewithoutwords1 averylonghostnamewithoutwords2", "averylon…twords1 averylon…twords2"],
  ["the-only-host-of-the-cluster", "the-only…cluster"],
])("%s become %s", (names, labels) => {
  expect([...shortHostNames(names.split(" ")).values()].join(" ")).toBe(labels);
});

test("no two hosts get one label", () => {
  const name = fc.string({ unit: fc.constantFrom("a", "1", "-", ".", "cluster", "internal"), minLength: 1 });
  fc.assert(
    fc.property(fc.uniqueArray(name), (names) => {
      expect(new Set(shortHostNames(names).values()).size).toBe(names.length);
    }),
    seeded,
  );
});
