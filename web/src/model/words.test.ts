import fc from "fast-check";
import { expect, test } from "vitest";
import { seeded } from "../testing";
import { abridge, markDifferences } from "./words";

const marked = (...texts: string[]) =>
  markDifferences(texts).map((parts) => parts.map(({ text, differs }) => (differs ? `[${text}]` : text)).join(""));

test("each word that differs is marked, and a number is one word", () => {
  expect(marked("--lr=1e-4 --seed 1 --opt adam", "--lr=1e-5 --seed 1 --opt adamw")).toEqual([
    "--lr=[1e-4] --seed 1 --opt [adam]",
    "--lr=[1e-5] --seed 1 --opt [adamw]",
  ]);
});

test("a word that any text lacks is marked in those that have it", () => {
  expect(marked("a b c", "a b c", "a c")).toEqual(["a [b ]c", "a [b ]c", "a c"]);
});

test("the parts spell each text, and the unmarked ones are the same in all", () => {
  const text = fc.array(fc.constantFrom("a", "b", "1", " ", "\n", "-", "ü", "🙂")).map((letters) => letters.join(""));
  const property = fc.property(fc.array(text, { minLength: 2, maxLength: 4 }), (texts) => {
    const all = markDifferences(texts);
    expect(all.map((parts) => parts.map(({ text }) => text).join(""))).toEqual(texts);
    const unmarked = all.map((parts) => parts.map(({ text, differs }) => (differs ? "" : text)).join(""));
    expect(new Set(unmarked).size).toBe(1);
  });
  fc.assert(property, seeded);
});

test("a difference deep in a long script stays in sight", () => {
  const same = "echo same\n".repeat(5000);
  const [parts = []] = markDifferences([`${same}one\n${same}`, `${same}two\n${same}`]).map(abridge);
  expect(parts.filter(({ differs }) => differs)).toEqual([{ text: "one", differs: true }]);
  expect(parts.map(({ text }) => text).join("").length).toBeLessThan(300);
});
