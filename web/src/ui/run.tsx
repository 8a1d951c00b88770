// Parts of a run that both the list and its own page show.
import { type Run, rankCount } from "../api/types";
import { count } from "../format";

export function runSize(run: Run): string {
  return `${count(rankCount(run), "rank")} on ${count(run.spec.nodes ?? 1, "node")}`;
}

/** What the run was given or, until it is placed, what it asks for. */
export function RunDevice({ run }: { run: Run }) {
  return run.device ? <span className="tag">{run.device}</span> : <span className="muted">{run.spec.device}</span>;
}
