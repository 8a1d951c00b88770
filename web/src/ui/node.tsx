// Parts of a node that lists and its own page show.
import { Link } from "wouter";
import type { Node, Run } from "../api/types";
import { count, integer, ranges } from "../format";
import { isUsable } from "../model/nodes";
import { Command, Empty } from "./notices";
import { Status } from "./Status";
import { Age } from "./time";
import { runPath } from "./url";

export function totals(nodes: Node[]): string {
  const ready = nodes.filter(isUsable);
  const free = ready.reduce((sum, node) => sum + node.free, 0);
  return `${integer(ready.length)} of ${integer(nodes.length)} ready, with ${count(free, "free slot")}`;
}

export function NoWorkers() {
  return (
    <Empty title="No workers have joined">
      <p>Run this on each machine, with the server's worker token. Its node appears here at once.</p>
      <Command text={`RINGSIDE_TOKEN=WORKER_TOKEN ringside worker --server ${location.origin}`} />
    </Empty>
  );
}

export function NodeState({ node }: { node: Node }) {
  return (
    <>
      <Status state={node.state === "ready" && !node.connected ? "disconnected" : node.state} />
      {!node.connected && (
        <div className="muted">
          seen <Age of={node.last_seen} />
        </div>
      )}
    </>
  );
}

/** More slots than this are only counted. */
const maxSlotCells = 64;

export function Slots({ node }: { node: Node }) {
  const held = new Set(node.runs.flatMap(({ slots }) => slots));
  const cells = Array.from({ length: node.slots <= maxSlotCells ? node.slots : 0 }, (_, slot) => slot);
  return (
    <span className="slots">
      <span className="cells" aria-hidden="true">
        {cells.map((slot) => (
          <i key={slot} className={held.has(slot) ? "held" : undefined} />
        ))}
      </span>
      {/* No run can have the idle slots of a node that is out of service. */}
      {node.free} of {node.slots} {isUsable(node) ? "free" : "idle"}
    </span>
  );
}

export function Holders({ node, runs }: { node: Node; runs: Map<string, Run> }) {
  return node.runs.map(({ run, slots }) => (
    <div key={run} className="holder">
      <Link href={runPath(run)} className="clip" title={runs.get(run)?.name}>
        {runs.get(run)?.name ?? `run ${run}`}
      </Link>
      {slots.length > 0 && (
        <span className="muted">
          {slots.length === 1 ? "slot" : "slots"} {ranges(slots)}
        </span>
      )}
    </div>
  ));
}

export function Labels({ node }: { node: Node }) {
  const labels = Object.entries(node.labels).map((label) => label.join("="));
  if (labels.length === 0) return null;
  return (
    <span className="tags">
      {labels.map((label) => (
        <span key={label} className="tag">
          {label}
        </span>
      ))}
    </span>
  );
}
