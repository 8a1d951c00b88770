// Every node. The search, the filter and the order are in the URL.
import { useEffect, useEffectEvent } from "react";
import { Link } from "wouter";
import { useHistoryState } from "wouter/use-browser-location";
import { queryOf } from "../../api/client";
import { maySubmit } from "../../api/session";
import type { Identity, Node } from "../../api/types";
import { integer } from "../../format";
import { useLive } from "../../live/useLive";
import { isUsable, loadNodes, type NodesModel } from "../../model/nodes";
import { nodeFilterNames, nodeFilters, nodesViewOf, searchNodes, sortNodes } from "../../model/nodesView";
import { Typed } from "../../ui/controls";
import { Joining } from "../../ui/Joining";
import { totals } from "../../ui/node";
import { Empty, Staleness, Waiting } from "../../ui/notices";
import { Section } from "../../ui/Section";
import { useParams } from "../../ui/url";
import { useTitle } from "../../ui/useTitle";
import { NodeTable } from "./NodeTable";
import { Ticked, useTicks } from "./Ticked";

export function NodesPage({ who }: { who: Identity }) {
  useTitle("Nodes");
  const live = useLive(["nodes"], loadNodes);
  const { model } = live;
  const params = useParams();
  const isEmpty = model?.nodes.length === 0;
  const isJoining = params.text("join") !== undefined;
  const forgotten = useHistoryState<{ forgotten?: string } | null>()?.forgotten;

  // Whoever adds the first node needs the instructions for the next.
  const keepInstructions = useEffectEvent(() => params.set({ join: 1 }));
  useEffect(() => {
    if (isEmpty && !isJoining && !forgotten) keepInstructions();
  }, [isEmpty, isJoining, forgotten]);

  return (
    <>
      <header className="heading">
        <h1>Nodes</h1>
        <span className="muted">{model && (isEmpty ? "No workers have joined" : totals(model.nodes))}</span>
        {model && !isEmpty && (
          <div className="actions">
            <button type="button" aria-expanded={isJoining} onClick={() => params.set({ join: isJoining ? "" : 1 })}>
              Add a node
            </button>
            {maySubmit(who) && model.nodes.some(isUsable) && (
              <Link className="button" href="/submit?diagnose=ready">
                Diagnose the ready nodes
              </Link>
            )}
          </div>
        )}
      </header>
      {model ? <Staleness live={live} /> : <Waiting error={live.error} />}
      {forgotten && !model?.nodes.some(({ name }) => name === forgotten) && (
        <output>{forgotten} is forgotten. It joins again if its worker starts.</output>
      )}
      {(isJoining || isEmpty) && (
        <Section title="Add a node">
          <Joining />
        </Section>
      )}
      {model && !isEmpty && <Nodes model={model} mayChange={who.role === "admin"} />}
    </>
  );
}

function Nodes({ model, mayChange }: { model: NodesModel; mayChange: boolean }) {
  const params = useParams();
  const ticks = useTicks();
  const view = nodesViewOf(params.text);
  const found = searchNodes(model.nodes, view.q, model.active);
  const shown = sortNodes(found.filter(nodeFilters[view.state]), view);
  return (
    <>
      <div className="controls">
        <Typed label="Search name, label or finding" value={view.q} onChange={(q) => params.set({ q })} />
        <Filters nodes={found} />
        {mayChange && <Ticked all={model.nodes} shown={shown} ticks={ticks} />}
      </div>
      {shown.length > 0 ? (
        <NodeTable nodes={shown} active={model.active} view={view} ticks={mayChange ? ticks : undefined} />
      ) : (
        <Empty title="No node matches">
          <Link href="/nodes">See all nodes</Link>
        </Empty>
      )}
    </>
  );
}

/** Each says how many of the nodes it would show. */
function Filters({ nodes }: { nodes: Node[] }) {
  const { text } = useParams();
  const kept = { q: text("q"), sort: text("sort"), order: text("order"), join: text("join") };
  const chosen = nodesViewOf(text).state;
  return (
    <nav className="controls filters" aria-label="State">
      {nodeFilterNames.map((state) => (
        <Link
          key={state}
          href={`/nodes${queryOf({ ...kept, state: state === "all" ? undefined : state })}`}
          className="choice"
          aria-current={state === chosen}
        >
          {state} {integer(nodes.filter(nodeFilters[state]).length)}
        </Link>
      ))}
    </nav>
  );
}
