// Parts of a node that lists and its own page show.

import type { Node, Run } from "../api/types";
import { bytes, count, integer, ranges } from "../format";
import { isUsable, stateOf } from "../model/nodes";
import { Joining } from "./Joining";
import { Empty } from "./notices";
import { RunLink } from "./run";
import { Status } from "./Status";
import { Age } from "./time";

export function totals(nodes: Node[]): string {
  const ready = nodes.filter(isUsable);
  const free = ready.reduce((sum, node) => sum + node.free, 0);
  return `${integer(ready.length)} of ${integer(nodes.length)} ready, with ${count(free, "free slot")}`;
}

export function NoWorkers() {
  return (
    <Empty title="No workers have joined">
      <Joining />
    </Empty>
  );
}

/** Why a node takes no run, if it is drained, lost or being tested. */
export function reasonOf({ reason, test }: Node): string | undefined {
  return reason || (test && `it takes no new run while it is tested, after a failure of run ${test.run}`);
}

export function NodeState({ node }: { node: Node }) {
  return (
    <>
      <Status state={stateOf(node)} />
      {node.state === "lost" && node.drain_reason && <div className="warn">and drained</div>}
      {node.state === "ready" && node.diagnosed && <div className="warn">but suspect</div>}
      {node.drain_due && <div className="warn">drain is due</div>}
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
  const lookOf = (slot: number) => {
    if (held.has(slot)) return "held";
    return node.withheld?.includes(slot) ? "withheld" : undefined;
  };
  const cells = Array.from({ length: node.slots <= maxSlotCells ? node.slots : 0 }, (_, slot) => slot);
  return (
    <span className="slots">
      <span className="cells" aria-hidden="true">
        {cells.map((slot) => (
          <i key={slot} className={lookOf(slot)} />
        ))}
      </span>
      {/* No run can have the idle slots of a node that is out of service. */}
      {node.free} of {node.slots} {isUsable(node) ? "free" : "idle"}
    </span>
  );
}

/** What a run holds of a node, as in "slots 0-3, 16 cores, 64 GiB". */
function holding({ slots, taken }: Node["runs"][number]): string {
  return [
    slots.length > 0 && `${slots.length === 1 ? "slot" : "slots"} ${ranges(slots)}`,
    taken?.cpus && count(taken.cpus, "core"),
    taken?.memory && bytes(Number(taken.memory)),
  ]
    .filter(Boolean)
    .join(", ");
}

export function Holders({ node, runs }: { node: Node; runs: Map<string, Run> }) {
  return node.runs.map((held) => (
    <div key={held.run} className="holder">
      <RunLink id={held.run} name={runs.get(held.run)?.name ?? `run ${held.run}`} />
      <span className="muted">{holding(held)}</span>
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
