// Every node's slots, coloured by the run that holds them. A large cluster gets one small tile a node.

import { type CSSProperties, memo } from "react";
import { Link } from "wouter";
import type { Node } from "../api/types";
import { colourOf } from "../charts/figure";
import { ranges } from "../format";
import { shortHostNames } from "../model/hostNames";
import { healthOf } from "../model/nodes";
import { type RunColours, type Stretch, slotsOf, stretchesOf } from "../model/slots";
import { Section } from "../ui/Section";
import { nodePath } from "../ui/url";

/** Up to this many nodes, each has a card with its name. */
const maxCards = 64;
/** A card with more slots than this joins those that are alike. */
const maxCells = 32;

export const paintOf = (run: string, colours: RunColours) => `var(--${colours.get(run) ?? colourOf(Number(run))})`;

export function SlotMap({ nodes, colours }: { nodes: Node[]; colours: RunColours }) {
  const legend = (
    <span className="controls muted">
      <span>
        <i className="swatch free" />
        free
      </span>
      <span>
        <i className="swatch" style={{ background: "var(--accent)" }} />
        held, in its run's colour
      </span>
      <span>
        <b className="warn">!</b> withheld, or needs attention
      </span>
      <span>
        <b className="bad">×</b> lost
      </span>
    </span>
  );
  return (
    <Section title="Slots" tools={legend}>
      {nodes.length > maxCards ? <Tiles nodes={nodes} colours={colours} /> : <Cards nodes={nodes} colours={colours} />}
    </Section>
  );
}

function Cards({ nodes, colours }: { nodes: Node[]; colours: RunColours }) {
  const labels = shortHostNames(nodes.map(({ name }) => name));
  const digits = Math.max(1, ...[...colours.keys()].map((id) => id.length));
  return (
    <div className="slot-map" style={{ "--digits": digits } as CSSProperties}>
      {nodes.map((node) => (
        <Card key={node.name} node={node} label={labels.get(node.name)} colours={colours} />
      ))}
    </div>
  );
}

function Tiles({ nodes, colours }: { nodes: Node[]; colours: RunColours }) {
  return (
    <div className="slot-map tiles">
      {nodes.map((node) => (
        <Tile key={node.name} node={node} colours={colours} />
      ))}
    </div>
  );
}

function stripes(node: Node, colours: RunColours): string {
  const percent = (slot: number) => `${(100 * slot) / node.slots}%`;
  const stops = stretchesOf(node).map(
    ({ run, first, length }) =>
      `${run ? paintOf(run, colours) : "var(--grid)"} ${percent(first)} ${percent(first + length)}`,
  );
  return `linear-gradient(to right, ${stops})`;
}

function describe(node: Node): string {
  return [
    `${node.name}: ${healthOf(node).word}`,
    ...(node.withheld ? [`slots withheld: ${ranges(node.withheld)}`] : []),
    ...node.runs.map(
      ({ run, slots }) => `run ${run} on ${slots.length > 0 ? `slots ${ranges(slots)}` : "spare cores"}`,
    ),
  ].join(", ");
}

interface NodeProps {
  node: Node;
  label?: string;
  colours: RunColours;
}

/** Each frame brings a new map of colours, in which few have changed. */
function looksTheSame(before: NodeProps, after: NodeProps): boolean {
  if (before.node !== after.node || before.label !== after.label) return false;
  return after.node.runs.every(({ run }) => before.colours.get(run) === after.colours.get(run));
}

const Card = memo(function Card({ node, label, colours }: NodeProps) {
  const { tone, sign, word } = healthOf(node);
  const isJoined = node.slots > maxCells;
  return (
    <Link href={nodePath(node.name)} className={`node-card ${tone}`} title={describe(node)}>
      <b className="clip">{label}</b>
      <span className={tone || "muted"}>
        {sign} {word}
      </span>
      <span className={isJoined ? "bar joined" : "bar"}>
        {(isJoined ? stretchesOf(node) : slotsOf(node)).map((stretch) => (
          <Cell key={stretch.first} stretch={stretch} colours={colours} />
        ))}
      </span>
    </Link>
  );
}, looksTheSame);

function Cell({ stretch: { run, length, isWithheld }, colours }: { stretch: Stretch; colours: RunColours }) {
  return (
    <i
      className={isWithheld ? "stretch withheld" : "stretch"}
      style={{ flexGrow: length, background: run && paintOf(run, colours) }}
    >
      {isWithheld ? "!" : run}
    </i>
  );
}

/** Tiles are left out of the tab order, since there may be thousands. Keyboard users have the table of nodes. */
const Tile = memo(function Tile({ node, colours }: NodeProps) {
  const { tone, sign } = healthOf(node);
  return (
    <Link
      href={nodePath(node.name)}
      tabIndex={-1}
      className={tone}
      title={describe(node)}
      style={tone ? undefined : { background: stripes(node, colours) }}
    >
      {sign}
    </Link>
  );
}, looksTheSame);
