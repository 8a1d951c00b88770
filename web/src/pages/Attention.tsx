// What is wrong in the cluster: nodes in trouble, runs with warnings, and the last day's failures.
import { Link } from "wouter";
import type { Node, Run } from "../api/types";
import { count, integer } from "../format";
import { isFresh, keptFailures } from "../model/overview";
import { NodeState, reasonOf } from "../ui/node";
import { RunLink } from "../ui/run";
import { Section } from "../ui/Section";
import { Status } from "../ui/Status";
import { Age, useMinute } from "../ui/time";
import { nodePath, useParams } from "../ui/url";

/** At first, so many are listed of the nodes, of the runs with warnings, and of the failures. */
const named = 5;

export function Attention({ nodes, warned, failures }: { nodes: Node[]; warned: Run[]; failures: Run[] }) {
  const params = useParams();
  const now = useMinute();
  const fresh = failures.filter((run) => isFresh(run, now));
  if (nodes.length + warned.length + fresh.length === 0) return null;
  const showsAll = params.text("attention") === "all";
  const runs = [...warned, ...fresh];
  const first = [...warned.slice(0, named), ...fresh.slice(0, named)];
  const tools = (
    <>
      {nodes.length > named && <Link href="/nodes?state=trouble">All {integer(nodes.length)} nodes in trouble</Link>}
      {runs.length > first.length && (
        <button type="button" className="link" onClick={() => params.set({ attention: showsAll ? "" : "all" })}>
          {showsAll ? "Show fewer runs" : `Show ${count(runs.length - first.length, "more run")}`}
        </button>
      )}
      {fresh.length === keptFailures && <Link href="/runs?state=failed">Failures before the last {keptFailures}</Link>}
    </>
  );
  return (
    <Section title="Needs attention" tools={tools}>
      <ul className="checks attention">
        {nodes.slice(0, named).map((node) => (
          <NodeItem key={node.name} node={node} />
        ))}
        {(showsAll ? runs : first).map((run) => (
          <RunItem key={`${run.id} ${run.state}`} run={run} />
        ))}
      </ul>
    </Section>
  );
}

function NodeItem({ node }: { node: Node }) {
  return (
    <li>
      <span>
        <NodeState node={node} />
      </span>
      <Link href={nodePath(node.name)}>{node.name}</Link>
      <span>{reasonOf(node) || node.findings?.map(({ code, detail }) => `${code}: ${detail}`).join("; ")}</span>
    </li>
  );
}

function RunItem({ run }: { run: Run }) {
  const warnings = run.warnings.map(({ code, evidence }) => `${code}: ${evidence}`).join("; ");
  return (
    <li>
      <span>
        <Status state={run.state} /> {run.ended_at && <Age of={run.ended_at} />}
      </span>
      <RunLink id={run.id} name={run.name} />
      <span className="clamp">{run.state === "failed" ? run.reason : warnings}</span>
    </li>
  );
}
