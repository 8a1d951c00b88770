// A suite's runs, one after another. The server knows only runs, so the page drives a suite, as `ringside submit` does.
import { hasEnded, type Run } from "../api/types";

export interface Suite {
  /** Those submitted so far, as last seen. */
  runs: Run[];
  /** Each submits one of the specs that remain. A second call gives the same run. */
  rest: (() => Promise<Run>)[];
}

/** A failed run does not end a suite; a cancelled one does. */
export function isOver({ runs, rest }: Suite): boolean {
  const last = runs.at(-1);
  return last !== undefined && hasEnded(last) && (rest.length === 0 || last.state === "cancelled");
}

/** Looks at the run under way again or, once that has ended, submits the next. */
export async function advance(suite: Suite, read: (id: string) => Promise<Run>): Promise<Suite> {
  const { runs, rest } = suite;
  const last = runs.at(-1);
  const next = rest[0];
  if (last && !hasEnded(last)) return { runs: runs.with(-1, await read(last.id)), rest };
  return next && !isOver(suite) ? { runs: [...runs, await next()], rest: rest.slice(1) } : suite;
}
