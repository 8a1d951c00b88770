// What happened to a node: its runs, its events, and the verdicts that blamed it.
import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { Link } from "wouter";
import { answer, api } from "../../api/client";
import type { Node, NodeHistory, Run } from "../../api/types";
import { Advice } from "../../ui/Advice";
import { RunLink } from "../../ui/run";
import { Section } from "../../ui/Section";
import { Status } from "../../ui/Status";
import { type Column, Table } from "../../ui/Table";
import { Age, Elapsed } from "../../ui/time";
import { runPath } from "../../ui/url";

type Attempt = NodeHistory["runs"][number];

/** An attempt's outcome or else, while it goes on, its run's state. It is absent if the history has yet to catch up with the stream. */
function stateOf({ outcome, run: id, number }: Attempt, active: Map<string, Run>) {
  if (outcome) return outcome;
  const run = active.get(id);
  return run?.attempt === number && run.state !== "queued" ? run.state : undefined;
}

export function useHistory(node: Node, active: Map<string, Run>) {
  const { name, state, drain_reason, resumed, findings, runs, test } = node;
  const isBehind = (history?: NodeHistory) => history?.runs.some((attempt) => !stateOf(attempt, active));
  return useQuery<NodeHistory>({
    // Most of what adds to the history also changes the node. A blame can come, or gain weight, without that.
    queryKey: ["history", name, state, drain_reason, resumed, findings, runs, test],
    // An attempt gets its outcome only after it has left the node.
    refetchInterval: ({ state: { data } }) => (isBehind(data) ? 500 : 10_000),
    placeholderData: keepPreviousData,
    queryFn: ({ signal }) => answer(api.GET("/api/v1/nodes/{name}/history", { params: { path: { name } }, signal })),
  });
}

const eventColumns: Column<NodeHistory["events"][number]>[] = [
  { title: "When", width: 90, plain: true, cell: ({ at }) => <Age of={at} /> },
  { title: "Event", width: 90, plain: true, cell: ({ type }) => <b>{type}</b> },
  {
    title: "Detail",
    plain: true,
    cell: ({ code, text, advice }) => (
      <>
        {code && <code>{code} </code>}
        {text}
        <div className="muted">
          <Advice>{advice}</Advice>
        </div>
      </>
    ),
  },
];

const outcomeColumn = (active: Map<string, Run>): Column<Attempt> => ({
  title: "Outcome",
  width: 112,
  plain: true,
  cell(attempt) {
    const state = stateOf(attempt, active);
    return state === "queued" ? "preempted" : state && <Status state={state} />;
  },
});

const attemptColumns: Column<Attempt>[] = [
  {
    title: "Run",
    width: 180,
    plain: true,
    cell: ({ run, name }) => <RunLink id={run} name={name} />,
  },
  {
    title: "Reason",
    plain: true,
    cell: ({ reason }) => (
      <span className="clamp muted" title={reason}>
        {reason}
      </span>
    ),
  },
  { title: "Started", width: 80, plain: true, numeric: true, cell: ({ started_at }) => <Age of={started_at} /> },
  { title: "Duration", width: 84, minor: true, numeric: true, cell: (attempt) => <Elapsed run={attempt} /> },
];

type Blame = NodeHistory["blames"][number];

const weights: Record<Blame["weight"], string> = {
  counts: "Yes",
  unproven: "Not yet: it may be the program",
  program: "No: it looks like the program",
  network: "No: the network was suspect",
  expired: "No: too old",
  resumed: "No: resumed since",
};

const blameColumns: Column<Blame>[] = [
  { title: "When", width: 80, plain: true, cell: ({ at }) => <Age of={at} /> },
  {
    title: "Run",
    width: 160,
    plain: true,
    cell: ({ run, name, attempt }) => (
      <>
        <RunLink id={run} name={name} />
        <div className="muted">attempt {attempt}</div>
      </>
    ),
  },
  {
    title: "Cause",
    plain: true,
    cell: ({ code, reason }) => (
      <>
        <code>{code}</code>
        <span className="clamp muted" title={reason}>
          {reason}
        </span>
      </>
    ),
  },
  {
    title: "Test",
    plain: true,
    cell: ({ test, detail, diagnosis }) => (
      <>
        <Status state={test} /> {diagnosis && <Link href={runPath(diagnosis)}>run {diagnosis}</Link>}
        <span className="clamp muted" title={detail}>
          {detail}
        </span>
      </>
    ),
  },
  { title: "Counts for a drain", width: 210, minor: true, plain: true, cell: ({ weight }) => weights[weight] },
];

export function Blames({ blames }: { blames: Blame[] }) {
  if (blames.length === 0) return null;
  return (
    <Section title="Blames">
      <Table
        label="Blames"
        columns={blameColumns}
        rows={blames}
        rowKey={({ run, attempt }) => `${run} ${attempt}`}
        maxHeight="340px"
      />
    </Section>
  );
}

export function History({ history, active }: { history: NodeHistory; active: Map<string, Run> }) {
  return (
    <div className="details">
      <Section title="Runs on this node">
        {history.runs.length > 0 ? (
          <Table
            label="Runs on this node"
            columns={[outcomeColumn(active), ...attemptColumns]}
            rows={history.runs}
            rowKey={({ run, number }) => `${run} ${number}`}
            maxHeight="340px"
          />
        ) : (
          <p className="muted">No run has been placed here.</p>
        )}
      </Section>
      <Section title="History">
        {history.events.length > 0 ? (
          <Table label="History" columns={eventColumns} rows={history.events} rowKey={(_, i) => i} maxHeight="340px" />
        ) : (
          <p className="muted">It has had no drain, finding or loss.</p>
        )}
      </Section>
    </div>
  );
}
