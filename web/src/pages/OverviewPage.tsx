// The cluster at a glance: what needs attention, who holds which slot, and what waits.
import { Link } from "wouter";
import type { Node, Run } from "../api/types";
import { count, integer } from "../format";
import { useLive } from "../live/useLive";
import { loadNodes, type NodesModel, trouble } from "../model/nodes";
import { NodeState, NoWorkers, totals } from "../ui/node";
import { Staleness, Waiting } from "../ui/notices";
import { runColumns as c, useProgressColumns } from "../ui/run";
import { Section } from "../ui/Section";
import { Status } from "../ui/Status";
import { type Column, Table } from "../ui/Table";
import { nodePath, runPath } from "../ui/url";
import { useTitle } from "../ui/useTitle";
import { runColour, SlotMap } from "./SlotMap";

export function OverviewPage() {
  useTitle("Overview");
  const live = useLive(["nodes"], loadNodes);
  return (
    <>
      <header className="heading">
        <h1>Overview</h1>
        <span className="muted">{live.model?.nodes[0] && totals(live.model.nodes)}</span>
      </header>
      {live.model && <Staleness live={live} />}
      {live.model ? <Overview model={live.model} /> : <Waiting error={live.error} />}
    </>
  );
}

function Overview({ model }: { model: NodesModel }) {
  const active = [...model.active.values()].sort((a, b) => Number(a.id) - Number(b.id));
  const running = active.filter(({ state }) => state !== "queued");
  const queued = active
    .filter(({ state }) => state === "queued")
    .sort((a, b) => (b.spec.priority ?? 0) - (a.spec.priority ?? 0));
  const progress = useProgressColumns([...model.ended, ...running]);
  const keyed: Column<Run> = {
    ...c.id,
    width: 72,
    cell: ({ id }) => (
      <>
        <i className="swatch" style={{ background: runColour(id) }} />
        {id}
      </>
    ),
  };
  const priority: Column<Run> = { title: "Priority", width: 70, numeric: true, cell: (run) => run.spec.priority ?? 0 };
  return (
    <>
      <Attention
        nodes={model.nodes.filter(trouble)}
        runs={[...running.filter(({ warnings }) => warnings.length > 0), ...model.ended.filter(isFreshFailure)]}
      />
      {model.nodes.length > 0 ? <SlotMap nodes={model.nodes} /> : <NoWorkers />}
      <Runs
        title="Running"
        runs={running}
        none="Nothing is running."
        columns={[keyed, c.state, c.name, c.reason, ...progress, c.size, c.user, c.elapsed]}
      />
      <Runs
        title="Queue"
        runs={queued}
        none="Nothing is waiting."
        columns={[c.id, c.name, c.reason, priority, c.size, c.user, c.age]}
      />
      <Runs
        title="Ended lately"
        runs={model.ended}
        none="No run has ended yet."
        columns={[c.id, c.state, c.name, c.reason, ...progress, c.size, c.user, c.elapsed]}
      />
    </>
  );
}

function Runs({ title, runs, none, columns }: { title: string; runs: Run[]; none: string; columns: Column<Run>[] }) {
  return (
    <Section title={title} tools={runs.length > 0 && <span className="muted">{count(runs.length, "run")}</span>}>
      {runs.length > 0 ? (
        <Table label={title} columns={columns} rows={runs} rowKey={({ id }) => id} maxHeight="420px" />
      ) : (
        <p className="muted">{none}</p>
      )}
    </Section>
  );
}

const day = 86_400_000;
const isFreshFailure = (run: Run) =>
  run.state === "failed" && !run.imported && Date.now() - Date.parse(run.ended_at ?? "") < day;

/** The most nodes, and the most runs, that are listed as needing attention. */
const named = 5;

function Attention({ nodes, runs }: { nodes: Node[]; runs: Run[] }) {
  if (nodes.length + runs.length === 0) return null;
  const more = (
    <>
      {nodes.length > named && <Link href="/nodes">All {integer(nodes.length)} nodes in trouble</Link>}
      {runs.length > named && <Link href="/runs?state=failed">All failed runs</Link>}
    </>
  );
  return (
    <Section title="Needs attention" tools={more}>
      <ul className="checks">
        {nodes.slice(0, named).map((node) => (
          <li key={node.name}>
            <span>
              <NodeState node={node} />
            </span>
            <Link href={nodePath(node.name)}>{node.name}</Link>
            <span>{node.reason || node.findings?.map(({ code, detail }) => `${code}: ${detail}`).join("; ")}</span>
          </li>
        ))}
        {runs.slice(0, named).map((run) => (
          <li key={run.id}>
            <Status state={run.state} />
            <Link href={runPath(run.id)} className="clip" title={run.name}>
              {run.name}
            </Link>
            <span className="clamp">
              {run.state === "failed"
                ? run.reason
                : run.warnings.map(({ code, evidence }) => `${code}: ${evidence}`).join("; ")}
            </span>
          </li>
        ))}
      </ul>
    </Section>
  );
}
