// Who holds each slot, and colours that tell runs apart where they lie side by side.
import type { Node } from "../api/types";
import { colourOf, palette } from "../charts/figure";

/** Slots in a row that are alike. */
export interface Stretch {
  first: number;
  length: number;
  run?: string;
  /** No run holds them, and none can get them. */
  isWithheld: boolean;
}

/** A stretch for each slot. */
export function slotsOf(node: Node): Stretch[] {
  const holders = new Map(node.runs.flatMap(({ run, slots }) => slots.map((slot) => [slot, run])));
  return Array.from({ length: node.slots }, (_, slot) => {
    const run = holders.get(slot);
    return { first: slot, length: 1, run, isWithheld: !run && (node.withheld ?? []).includes(slot) };
  });
}

/** A frame replaces one node of thousands, and the others keep their stretches. */
const known = new WeakMap<Node, Stretch[]>();

/** A node's slots in as few stretches as possible. */
export function stretchesOf(node: Node): Stretch[] {
  const stretches = known.get(node) ?? join(slotsOf(node));
  known.set(node, stretches);
  return stretches;
}

function join(slots: Stretch[]): Stretch[] {
  const stretches: Stretch[] = [];
  for (const slot of slots) {
    const last = stretches.at(-1);
    if (last && last.run === slot.run && last.isWithheld === slot.isWithheld) last.length++;
    else stretches.push(slot);
  }
  return stretches;
}

/** For each run, those that come just before or after it when the map is read slot by slot. */
function neighboursOf(nodes: Node[]): Map<string, Set<string>> {
  const neighbours = new Map<string, Set<string>>();
  let before: string | undefined;
  for (const { run } of nodes.flatMap(stretchesOf)) {
    if (!run || run === before) continue;
    if (!neighbours.has(run)) neighbours.set(run, new Set());
    if (before) {
      neighbours.get(run)?.add(before);
      neighbours.get(before)?.add(run);
    }
    before = run;
  }
  return neighbours;
}

/** A colour of the theme for each run, by id. */
export type RunColours = Map<string, string>;

/**
 * Gives each run a colour that its neighbours lack: the one it had before, or else the one that is used least. Runs
 * with so many neighbours that no colour might be left choose first, and then those that had a colour.
 */
export function colourRuns(nodes: Node[], before: RunColours = new Map()): RunColours {
  const inTurn = [...neighboursOf(nodes)]
    .map(([run, others]) => ({ run, others, isCrowded: others.size >= palette.length, had: before.get(run) }))
    .sort((a, b) => Number(b.isCrowded) - Number(a.isCrowded) || Number(!a.had) - Number(!b.had));
  const colours: RunColours = new Map();
  const uses = new Map<string, number>();
  const usesOf = (colour: string) => uses.get(colour) ?? 0;
  for (const { run, others, had } of inTurn) {
    const taken = new Set([...others].map((other) => colours.get(other)));
    const free = palette.filter((colour) => !taken.has(colour)).sort((a, b) => usesOf(a) - usesOf(b));
    const colour = free.find((choice) => choice === had) ?? free[0] ?? had ?? colourOf(Number(run));
    colours.set(run, colour);
    uses.set(colour, usesOf(colour) + 1);
  }
  return colours;
}
