// Short names for the API's types.
import type { components } from "./schema.gen";

type Schemas = components["schemas"];

export type Artifact = Schemas["Artifact"];
export type Attempt = Schemas["Attempt"];
export type FieldError = Schemas["FieldError"];
export type Progress = Schemas["Progress"];
export type Token = Schemas["Token"];
export type Webhook = Schemas["Webhook"];
export type Schedule = Schemas["CronSchedule"];
export type Usage = Schemas["Usage"];
export type Usual = Schemas["Usual"];
export type Change = Schemas["Change"];
export type Cause = Schemas["Cause"];
export type Goodput = Schemas["Goodput"];
export type Group = Schemas["Group"];
export type RunResults = Schemas["RunResults"];
export type Span = Schemas["Span"];
export type Identity = Schemas["Identity"];
export type LogSearch = Schemas["LogSearch"];
export type LogChunk = Schemas["LogChunk"];
export type SeriesMark = Schemas["Mark"];
export type NodeOffer = Schemas["NodeOffer"];
export type RankTime = Schemas["RankTime"];
export type RankTimes = Schemas["RankTimes"];
export type StepSplit = Schemas["StepSplit"];
export type StackGroup = Schemas["StackGroup"];
export type StackFrame = Schemas["StackFrame"];
export type Measurement = Schemas["Measurement"];
export type Node = Schemas["Node"];
export type NodeHistory = Schemas["NodeHistory"];
export type TelemetrySeries = Schemas["TelemetrySeries"];
export type Rank = Schemas["Rank"];
export type Run = Schemas["Run"];
export type RunList = Schemas["RunList"];
export type RunUpdate = Schemas["RunUpdate"];
export type Limit = Schemas["Limit"];
export type Series = Schemas["Series"];
export type Sweep = Schemas["Sweep"];
export type SweepRow = Schemas["SweepRow"];

export type RunState = Run["state"];

/** What has changed in a run since its last frame. */
export interface RunChange {
  fields?: Partial<Run>;
  removed?: string[];
  attempts?: Attempt[];
  ranks?: Rank[];
  new_ranks?: boolean;
}

interface FrameData {
  run: Run;
  run_change: RunChange;
  node: Node;
  group: Group;
  log: LogChunk;
  metrics: Schemas["Metrics"];
  sweep_row: SweepRow;
}

/** A message of the stream, in which the type decides the data. */
export type Frame = { [T in keyof FrameData]: { cursor: string; type: T; data: FrameData[T] } }[keyof FrameData];

/** Reads a number of the API, which is "NaN", "+Inf" or "-Inf" when it is not finite. */
export function toNumber(value: number | string): number {
  return typeof value === "number" ? value : Number(value.replace("Inf", "Infinity"));
}

export function hasEnded(run: Pick<Run, "state">): boolean {
  return run.state === "succeeded" || run.state === "failed" || run.state === "cancelled";
}

const kindSet: Record<Run["kind"], true> = { bench: true, train: true, parity: true, command: true, diagnose: true };
export const kinds = Object.keys(kindSet);
