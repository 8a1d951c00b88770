import { memo } from "react";
import { Link } from "wouter";
import { hasEnded, type Rank, type Run } from "../../api/types";
import { ranges } from "../../format";
import { processesAreRanks } from "../../model/cause";
import { Section } from "../../ui/Section";
import { Status } from "../../ui/Status";
import { type Column, Table } from "../../ui/Table";
import { nodePath } from "../../ui/url";

function Exit({ run, rank }: { run: Run; rank: Rank }) {
  if (rank.exit_code === null) return null;
  const text = rank.signal ? `${rank.exit_code} (${rank.signal})` : rank.exit_code;
  // Only the process that the cause names is marked. The others failed because they were stopped.
  return run.cause?.rank === rank.rank ? <b className="bad">{text}, at fault</b> : text;
}

export const Ranks = memo(function Ranks({ run }: { run: Run }) {
  const columns: Column<Rank>[] = [
    { title: processesAreRanks(run) ? "Rank" : "Process", width: 68, cell: ({ rank }) => <b>{rank}</b> },
    { title: "Node", plain: true, cell: ({ node }) => <Link href={nodePath(node)}>{node}</Link> },
    { title: "On slots", width: 72, minor: true, cell: ({ slots }) => ranges(slots) },
    { title: "State", width: 100, plain: true, cell: ({ state }) => <Status state={state} /> },
    { title: "PID", width: 80, minor: true, numeric: true, cell: ({ pid }) => pid },
    { title: "Exit code", width: 170, numeric: true, cell: (rank) => <Exit run={run} rank={rank} /> },
  ];
  return (
    <Section title="Ranks">
      {run.ranks?.length ? (
        <Table label="Ranks" columns={columns} rows={run.ranks} rowKey={({ rank }) => rank} maxHeight="300px" />
      ) : (
        <p className="muted">{hasEnded(run) ? "The run was never placed." : "Ranks appear once the run is placed."}</p>
      )}
      {run.spec.slurm && run.attempt > 0 && (
        <p className="muted">Process 0 is the batch script. The tasks of its steps are in the log, and not here.</p>
      )}
    </Section>
  );
});
