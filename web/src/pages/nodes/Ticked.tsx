// The ticked nodes, which are drained or resumed together.
import { useState } from "react";
import type { Node } from "../../api/types";
import { count, integer } from "../../format";
import { isResumable } from "../../model/nodes";
import { Confirm } from "../../ui/controls";
import { Drain, drainNode, resumeNode } from "./Drain";

export interface Ticks {
  names: ReadonlySet<string>;
  set(names: string[], isTicked: boolean): void;
}

/** It outlasts the page, so that a look at one node costs no ticks. There can be too many for the URL. */
let lastTicked: ReadonlySet<string> = new Set();

export function useTicks(): Ticks {
  const [names, setNames] = useState(lastTicked);
  function set(changed: string[], isTicked: boolean) {
    const next = new Set(lastTicked);
    for (const name of changed) {
      if (isTicked) next.add(name);
      else next.delete(name);
    }
    lastTicked = next;
    setNames(next);
  }
  return { names, set };
}

type Verb = "drained" | "resumed";

const namesOf = (nodes: Node[]) => nodes.map(({ name }) => name);

/** Leaves some of the browser's six connections to the page. */
const requestsAtOnce = 3;
/** A message names so many of the nodes that failed. */
const maxNamed = 3;

/** Acts on every node, whatever becomes of the others, and gives each failure by its node's name. */
async function actOnEach(names: string[], act: (name: string) => Promise<unknown>): Promise<Map<string, Error>> {
  const failures = new Map<string, Error>();
  const waiting = names.values();
  async function work() {
    for (const name of waiting) await act(name).catch((error: Error) => failures.set(name, error));
  }
  await Promise.all(Array.from({ length: requestsAtOnce }, work));
  return failures;
}

function errorOf(failures: Map<string, Error>, verb: Verb): Error {
  const named = [...failures].slice(0, maxNamed).map(([name, { message }]) => `${name}: ${message}`);
  return new Error(`${count(failures.size, "node")} could not be ${verb}. ${named.join("; ")}`);
}

export function Ticked({ all, shown, ticks }: { all: Node[]; shown: Node[]; ticks: Ticks }) {
  const [report, setReport] = useState("");
  // The action that is under way. Its control stays as it is while the stream changes the nodes.
  const [working, setWorking] = useState<{ verb: Verb; ticked: Node[] }>();
  const ticked = working?.ticked ?? all.filter(({ name }) => ticks.names.has(name));
  const tickedInSight = shown.filter(({ name }) => ticks.names.has(name)).length;
  const hidden = working ? 0 : ticked.length - tickedInSight;
  const drainable = ticked.filter((node) => !node.drain_reason);
  const resumable = ticked.filter(isResumable);

  /** Only the nodes for which it failed stay ticked. */
  async function change(nodes: Node[], verb: Verb, act: (name: string) => Promise<unknown>) {
    let done = 0;
    setWorking({ verb, ticked });
    setReport("");
    const failures = await actOnEach(namesOf(nodes), async (name) => {
      await act(name);
      done++;
      setReport(`${count(done, "node")} ${verb}`);
    });
    ticks.set(namesOf(ticked), false);
    ticks.set([...failures.keys()], true);
    setWorking(undefined);
    if (failures.size > 0) throw errorOf(failures, verb);
  }

  return (
    <>
      {shown.length > 0 && (
        <label className="tick">
          <input
            type="checkbox"
            checked={tickedInSight === shown.length}
            onChange={({ target }) => ticks.set(namesOf(shown), target.checked)}
          />
          Choose all {integer(shown.length)}
        </label>
      )}
      <div className="controls end">
        <output className="muted">{(working || ticked.length === 0) && report}</output>
        {!working && ticked.length > 0 && <span className="muted">{count(ticked.length, "node")} chosen</span>}
        {hidden > 0 && <b>{integer(hidden)} not in this list</b>}
        {drainable.length > 0 && working?.verb !== "resumed" && (
          <Drain
            label={`Drain ${count(drainable.length, "node")}`}
            yes={`Yes, drain ${integer(drainable.length)}`}
            act={(reason) => change(drainable, "drained", (name) => drainNode(name, reason))}
          />
        )}
        {resumable.length > 0 && working?.verb !== "drained" && (
          <Confirm
            label={`Resume ${count(resumable.length, "node")}`}
            yes={`Yes, resume ${integer(resumable.length)}`}
            act={() => change(resumable, "resumed", resumeNode)}
          />
        )}
        {!working && ticked.length > 0 && (
          <button type="button" className="quiet" onClick={() => ticks.set([...ticks.names], false)}>
            Clear
          </button>
        )}
      </div>
    </>
  );
}
