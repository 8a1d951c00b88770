// The stretch of steps that a reader has typed.
import { integer } from "../format";

interface StepRange {
  /** Absent if all steps are shown. */
  range?: [number, number | undefined];
  /** Why what was typed is not used. */
  problem?: string;
  isReversed?: boolean;
}

const isStep = (text: string) => /^\d{1,15}$/.test(text);

/** Either end may be left out. */
export function parseStepRange(fromText = "0", toText?: string): StepRange {
  const bad = [fromText, toText].find((text) => text !== undefined && !isStep(text));
  if (bad !== undefined)
    return { problem: `${bad} is not a step, so all steps are shown. Give a whole number from 0.` };
  const from = Number(fromText);
  if (toText === undefined) return from > 0 ? { range: [from, undefined] } : {};
  const to = Number(toText);
  if (from <= to) return { range: [from, to] };
  return {
    problem: `Step ${integer(from)} comes after step ${integer(to)}, so all steps are shown.`,
    isReversed: true,
  };
}
