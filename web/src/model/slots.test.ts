import { expect, test } from "vitest";
import type { Node } from "../api/types";
import { aNode } from "../testing";
import { colourRuns, stretchesOf } from "./slots";

/** A node with a slot for each holder, of which 0 is none. */
function heldBy(...holders: number[]): Node {
  const slotsOf = (id: number) => holders.flatMap((holder, slot) => (holder === id ? [slot] : []));
  const runs = [...new Set(holders)].filter(Boolean).map((id) => ({ run: String(id), slots: slotsOf(id) }));
  return { ...aNode("node"), slots: holders.length, runs };
}

test("no colour is used twice while another is unused", () => {
  expect(new Set(colourRuns([heldBy(1, 7, 0, 13), heldBy(19, 19, 25, 31)]).values()).size).toBe(6);
});

test("runs of one colour part with it when they come to meet, also across a free slot and across nodes", () => {
  const before = new Map(["1", "2", "3"].map((run) => [run, "green"]));
  const colours = colourRuns([heldBy(1, 0, 2), heldBy(3)], before);
  expect(colours.get("2")).not.toBe(colours.get("1"));
  expect(colours.get("3")).not.toBe(colours.get("2"));
});

test("a new run leaves an older one its colour", () => {
  const before = colourRuns([heldBy(0, 1)]);
  expect(colourRuns([heldBy(7, 1)], before).get("1")).toBe(before.get("1"));
});

test("a wide run differs from neighbours of every colour", () => {
  const older = [1, 2, 3, 4, 5, 6];
  const colours = colourRuns(older.map((id) => heldBy(id, 99)));
  expect(older.map((id) => colours.get(String(id)))).not.toContain(colours.get("99"));
});

test("withheld slots are a stretch of their own, unless a run still holds them", () => {
  expect(stretchesOf({ ...heldBy(5, 5, 0, 0, 0), withheld: [1, 2] })).toEqual([
    { first: 0, length: 2, run: "5", isWithheld: false },
    { first: 2, length: 1, run: undefined, isWithheld: true },
    { first: 3, length: 2, run: undefined, isWithheld: false },
  ]);
});
