// One node: its state and what to do about it, then its devices and its past.
import { useMutation } from "@tanstack/react-query";
import { useState } from "react";
import { Link, useLocation } from "wouter";
import { answer, api } from "../../api/client";
import type { Identity, Node, Run } from "../../api/types";
import { bytes, ranges } from "../../format";
import { useLive } from "../../live/useLive";
import { isResumable, loadNodes } from "../../model/nodes";
import { Advice } from "../../ui/Advice";
import { Confirm } from "../../ui/controls";
import { Facts } from "../../ui/Facts";
import { Holders, Labels, NodeState, reasonOf, Slots } from "../../ui/node";
import { Empty, Failure, Staleness, Waiting } from "../../ui/notices";
import { Section } from "../../ui/Section";
import { type Column, Table } from "../../ui/Table";
import { Age } from "../../ui/time";
import { useTitle } from "../../ui/useTitle";
import { Drain, drainNode, resumeNode } from "./Drain";
import { Blames, History, useHistory } from "./History";
import { Telemetry } from "./Telemetry";

export function NodePage({ name, who }: { name: string; who: Identity }) {
  useTitle(name);
  const live = useLive(["nodes"], loadNodes);
  const { forget, isForgetting } = useForget(name);
  if (!live.model) return <Waiting error={live.error} />;
  const node = live.model.nodes.find((each) => each.name === name);
  // The stream can tell of the removal before the request has its answer.
  if (!node && isForgetting) return <Waiting error={null} />;
  if (!node) {
    return (
      <Empty title={`There is no node ${name}`}>
        <p>It has been forgotten, or has not joined yet.</p>
        <Link href="/nodes">See all nodes</Link>
      </Empty>
    );
  }
  return (
    <>
      <Staleness live={live} />
      <header className="heading">
        <h1>{node.name}</h1>
        {who.role === "admin" && <Actions node={node} forget={forget} />}
      </header>
      <Details node={node} active={live.model.active} />
    </>
  );
}

/** Removes a node, and goes on to the list, which says so. */
function useForget(name: string) {
  const [, navigate] = useLocation();
  const [isForgetting, setForgetting] = useState(false);
  async function forget() {
    setForgetting(true);
    try {
      await answer(api.DELETE("/api/v1/nodes/{name}", { params: { path: { name } } }));
    } catch (error) {
      setForgetting(false);
      throw error;
    }
    navigate("/nodes", { replace: true, state: { forgotten: name } });
  }
  return { forget, isForgetting };
}

interface NodeProps {
  node: Node;
  /** The runs that have not ended, by id. */
  active: Map<string, Run>;
}

function summaryOf(node: Node, isBlamed: boolean): string {
  const reason = reasonOf(node);
  if (reason) return reason;
  if (node.drain_due) return "the breaker keeps it in service, since too many nodes are drained";
  if (!node.connected) return "it takes no new run until its worker is back";
  if (node.findings) return "it is in service despite what was found";
  if (isBlamed) return "no fault has been found in it, but a run has blamed it";
  return node.resumed ? "nothing wrong has been reported since it was resumed" : "nothing wrong has been reported";
}

function Health({ node, active, isBlamed }: NodeProps & { isBlamed: boolean }) {
  const { resumed } = node;
  return (
    <section className={`panel verdict ${node.state === "lost" ? "failed" : ""}`} aria-label="Health">
      <output className="outcome">
        <NodeState node={node} />
        <span>{summaryOf(node, isBlamed)}</span>
      </output>
      {node.state === "lost" && node.drain_reason && (
        <p className="notice">It stays drained when it returns: {node.drain_reason}</p>
      )}
      {node.findings?.map(({ code, detail, advice, at }) => (
        <p className="notice" key={code + detail + at}>
          <b>{code}</b>: {detail}. <Advice>{advice}</Advice>
        </p>
      ))}
      {resumed?.events?.map(({ code, detail, at }) => (
        <p className="muted" key={code + detail + at}>
          Before it was resumed: {detail}
        </p>
      ))}
      <Facts
        of={{
          Slots: <Slots node={node} />,
          CPUs: node.offered && `${node.taken?.cpus ?? 0} of ${node.offered.cpus} taken`,
          Memory:
            node.offered && `${bytes(Number(node.taken?.memory ?? 0))} of ${bytes(Number(node.offered.memory))} taken`,
          Withheld: node.withheld && `${node.withheld.length === 1 ? "slot" : "slots"} ${ranges(node.withheld)}`,
          "Held by": node.runs.length > 0 && <Holders node={node} runs={active} />,
          "Last resumed": resumed && (
            <>
              by {resumed.user}, <Age of={resumed.at} />
            </>
          ),
          "Held files": node.held_bytes ? bytes(node.held_bytes) : undefined,
          Device: <span className="tag">{node.device}</span>,
          Address: node.address,
          Version: node.version,
          Labels: Object.keys(node.labels).length > 0 && <Labels node={node} />,
        }}
      />
    </section>
  );
}

function Details({ node, active }: NodeProps) {
  const { data: history, error } = useHistory(node, active);
  const isBlamed = history?.blames.some(({ weight }) => weight === "counts") ?? false;
  return (
    <>
      <Health node={node} active={active} isBlamed={isBlamed} />
      {history && <Blames blames={history.blames} />}
      <Section title="Devices">
        {node.devices.length > 0 ? (
          <Table
            label="Devices"
            columns={deviceColumns}
            rows={node.devices}
            rowKey={({ index }) => index}
            maxHeight="520px"
          />
        ) : (
          <p className="muted">This node has no accelerators. Its slots are ranks on the CPU.</p>
        )}
      </Section>
      <Telemetry name={node.name} isConnected={node.connected} />
      <Failure error={error} />
      {history && <History history={history} active={active} />}
    </>
  );
}

const deviceColumns: Column<Node["devices"][number]>[] = [
  { title: "Index", width: 64, cell: ({ index }) => <b>{index}</b> },
  { title: "Model", plain: true, cell: ({ name }) => name },
  { title: "Memory", width: 100, numeric: true, cell: ({ memory_bytes }) => bytes(memory_bytes) },
  { title: "Bus", width: 160, cell: ({ bus_id }) => <code>{bus_id}</code> },
  { title: "UUID", width: 340, minor: true, cell: ({ uuid }) => <code>{uuid}</code> },
];

/** The buttons ignore their requests' answers, because the stream delivers the node's new state. */
function Actions({ node, forget }: { node: Node; forget(): Promise<void> }) {
  const resume = useMutation({ mutationFn: () => resumeNode(node.name) });
  const isDrained = Boolean(node.drain_reason);
  return (
    <div className="actions">
      <Failure error={resume.error} />
      {isResumable(node) && (
        <button type="button" className="primary" disabled={resume.isPending} onClick={() => resume.mutate()}>
          Resume
        </button>
      )}
      <Drain
        label={isDrained ? "Change reason" : "Drain"}
        yes={isDrained ? "Save reason" : "Yes, drain it"}
        needsReason={isDrained}
        act={(reason) => drainNode(node.name, reason)}
      />
      {node.state === "lost" && <Confirm label="Forget node" yes="Yes, forget it" act={forget} />}
    </div>
  );
}
