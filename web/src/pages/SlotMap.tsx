// Every node's slots, coloured by the run that holds them. A large cluster gets one small tile a node.
import { memo } from "react";
import { Link } from "wouter";
import type { Node } from "../api/types";
import { colourOf } from "../charts/figure";
import { ranges } from "../format";
import { byName, trouble } from "../model/nodes";
import { Section } from "../ui/Section";
import { nodePath } from "../ui/url";

/** Up to this many nodes, each has a card with its name. */
const maxCards = 64;
/** A card with more slots than this shows them as one bar. */
const maxCells = 32;

export const runColour = (id: string) => `var(--${colourOf(Number(id))})`;

export function SlotMap({ nodes }: { nodes: Node[] }) {
  const Each = nodes.length > maxCards ? Tile : Card;
  const legend = (
    <span className="controls muted">
      <span>
        <i className="swatch free" />
        free
      </span>
      <span>
        <i className="swatch" style={{ background: runColour("0") }} />
        held, in its run's colour
      </span>
      <span>
        <b className="warn">!</b> needs attention
      </span>
      <span>
        <b className="bad">×</b> lost
      </span>
    </span>
  );
  return (
    <Section title="Slots" tools={legend}>
      <div className={Each === Tile ? "slot-map tiles" : "slot-map"}>
        {nodes
          .toSorted((a, b) => byName(a.name, b.name))
          .map((node) => (
            <Each key={node.name} node={node} />
          ))}
      </div>
    </Section>
  );
}

function holders(node: Node): (string | undefined)[] {
  const bySlot = new Map(node.runs.flatMap(({ run, slots }) => slots.map((slot) => [slot, run])));
  return Array.from({ length: node.slots }, (_, slot) => bySlot.get(slot));
}

function stripes(node: Node): string {
  const percent = (slot: number) => `${(100 * slot) / node.slots}%`;
  const stops = holders(node).map(
    (run, slot) => `${run ? runColour(run) : "var(--grid)"} ${percent(slot)} ${percent(slot + 1)}`,
  );
  return `linear-gradient(to right, ${stops})`;
}

function health(node: Node): { tone: string; sign: string; word: string } {
  if (node.state === "lost") return { tone: "bad", sign: "×", word: "lost" };
  if (!trouble(node)) return { tone: "", sign: "", word: `${node.free} free` };
  const warning = { tone: "warn", sign: "!" };
  if (node.state !== "ready") return { ...warning, word: node.state };
  if (!node.connected) return { ...warning, word: "disconnected" };
  return { ...warning, word: node.findings?.[0]?.code ?? "" };
}

function describe(node: Node): string {
  return [
    `${node.name}: ${health(node).word}`,
    ...node.runs.map(({ run, slots }) => `run ${run} on slots ${ranges(slots)}`),
  ].join(", ");
}

const Card = memo(function Card({ node }: { node: Node }) {
  const { tone, sign, word } = health(node);
  return (
    <Link href={nodePath(node.name)} className={`node-card ${tone}`} title={describe(node)}>
      <b className="clip">{node.name}</b>
      <span className={tone || "muted"}>
        {sign} {word}
      </span>
      {node.slots > maxCells ? (
        <span className="bar" style={{ background: stripes(node) }} />
      ) : (
        <span className="bar">
          {holders(node).map((run, slot) => (
            // biome-ignore lint/suspicious/noArrayIndexKey: a slot is its index
            <i key={slot} style={run ? { background: runColour(run) } : undefined}>
              {run}
            </i>
          ))}
        </span>
      )}
    </Link>
  );
});

/** Tiles are left out of the tab order, since there may be thousands. Keyboard users have the table of nodes. */
const Tile = memo(function Tile({ node }: { node: Node }) {
  const { tone, sign } = health(node);
  return (
    <Link
      href={nodePath(node.name)}
      tabIndex={-1}
      className={tone}
      title={describe(node)}
      style={tone ? undefined : { background: stripes(node) }}
    >
      {sign}
    </Link>
  );
});
