// What a diagnosis found.
import type { Run } from "../api/types";

export type Found = NonNullable<Run["diagnosis"]>;
export type Pair = Found["pairs"][number];

/** Takes a node or a pair. */
export const hasPassed = ({ verdict }: { verdict: string }) => verdict === "passed";
