// Links from a cause, a warning or an attempt into the log.
import type { ReactNode } from "react";
import type { Cause, Run } from "../../api/types";
import { integer } from "../../format";
import { processesAreRanks } from "../../model/cause";
import { useParams } from "../../ui/url";

interface Place {
  attempt?: number;
  rank?: number;
  world_log?: number;
  line?: number;
}

/** Shows a place in the log, whatever was shown or searched for before. */
export function LogButton({ place, children }: { place: Place; children: ReactNode }) {
  const params = useParams();
  function show() {
    params.set({ attempt: "", rank: "", world_log: "", line: "", q: "", ...place });
    document.querySelector('[aria-label="Logs"]')?.scrollIntoView({ block: "center" });
  }
  return (
    <button type="button" className="link" onClick={show}>
      {children}
    </button>
  );
}

/** `attempt` is by default the current one, and the log then goes on into later ones. */
export function LogLink({ run, worldRank, attempt = run.attempt }: { run: Run; worldRank: number; attempt?: number }) {
  const who = processesAreRanks(run) && !run.imported ? { rank: worldRank } : { world_log: worldRank };
  return (
    <LogButton place={{ ...who, attempt: attempt < run.attempt ? attempt : undefined }}>
      Log of rank {worldRank}
    </LogButton>
  );
}

/** Leads to the line that a cause comes from, or else to the log of the world rank that it names. */
export function Jump({ run, cause: { rank, world_rank, line, attempt } }: { run: Run; cause: Cause }) {
  if (!line) return world_rank !== null && <LogLink run={run} worldRank={world_rank} attempt={attempt} />;
  // Lines are numbered in each process's log. A saved log is stored as one process's, whichever rank its line names.
  const place = { rank: run.imported ? 0 : (rank ?? 0), line, attempt: attempt ?? run.attempt };
  return <LogButton place={place}>Show line {integer(line)}</LogButton>;
}
