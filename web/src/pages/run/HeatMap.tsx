// The bandwidth of each pair of nodes that a diagnosis measured, as a matrix.

import { integer, number } from "../../format";
import { type Found, hasPassed, type Pair } from "../../model/diagnosis";
import { shortHostNames } from "../../model/hostNames";

/** Up to this many nodes, cells have their figures. */
const maxFigured = 32;
/** The most pairs that are drawn. Those that passed are dropped first. */
const maxDrawn = 5000;
/** The pixels that text takes. */
const lineHeight = 12;
const characterWidth = 7;
/** The opacity of a healthy pair with no bandwidth, and of the fastest. */
const faintest = 0.08;
const strongest = 0.5;

const figureOf = ({ busbw }: Pair) => number(busbw, 2);

/** The side of a cell, in pixels. One that has a figure has room for the longest, and for a verdict. */
function cellSize(nodes: number, pairs: Pair[]): number {
  if (nodes > maxFigured) return 900 / nodes;
  const longest = Math.max("wrong".length, ...pairs.map((pair) => figureOf(pair).length));
  return Math.max(longest * characterWidth + 2, Math.min(520 / nodes, 52));
}

function toneOf({ verdict }: Pair): string {
  if (verdict === "passed") return "accent";
  return verdict === "slow" ? "warn" : "bad";
}

/** The indexes of as many nodes as have room for their names. Those that did not pass choose first. */
function namedNodes(nodes: Found["nodes"], cell: number): number[] {
  const faultsFirst = [...nodes.entries()].sort(([, a], [, b]) => Number(hasPassed(a)) - Number(hasPassed(b)));
  const named: number[] = [];
  for (const [index] of faultsFirst) {
    if (named.every((other) => Math.abs(other - index) * cell >= lineHeight)) named.push(index);
  }
  return named.sort((a, b) => a - b);
}

export function HeatMap({ found: { nodes, pairs } }: { found: Found }) {
  const labels = shortHostNames(nodes.map(({ name }) => name));
  const isFigured = nodes.length <= maxFigured;
  const cell = cellSize(nodes.length, pairs);
  const margin = 28 + characterWidth * Math.max(...[...labels.values()].map(({ length }) => length));
  const side = cell * nodes.length;
  const best = pairs.reduce((most, { busbw }) => Math.max(most, busbw), 0);
  const faults = pairs.filter((pair) => !hasPassed(pair));
  // Faults are drawn last, since in a large matrix they are larger than their cells.
  const drawn = [...faults, ...pairs.filter(hasPassed)].slice(0, maxDrawn).reverse();
  const square = (pair: Pair, row: number, column: number) => (
    <g key={`${row} ${column}`} className={toneOf(pair)} transform={`translate(${column * cell} ${row * cell})`}>
      <title>{`${nodes[row]?.name} ↔ ${nodes[column]?.name}: ${describe(pair)}`}</title>
      <Cell pair={pair} size={isFigured ? cell - 2 : cell} best={best} isFigured={isFigured} />
    </g>
  );
  return (
    <>
      <Scale best={best} />
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: the arrow keys scroll it */}
      <div className="heat-map" tabIndex={0}>
        <svg
          width={margin + side + 4}
          height={margin + side + 4}
          role="img"
          aria-label="Bus bandwidth of each pair of nodes"
        >
          <g transform={`translate(${margin} ${margin})`}>
            <rect className="unmeasured" width={side} height={side} />
            {isFigured && <path className="rules" d={rules(nodes.length, cell)} />}
            {drawn.flatMap((pair) => [square(pair, pair.a, pair.b), square(pair, pair.b, pair.a)])}
            {namedNodes(nodes, cell).map((index) => (
              <Name key={index} node={nodes[index]} labels={labels} at={(index + 0.5) * cell} />
            ))}
          </g>
        </svg>
      </div>
      <p className="muted">
        ! marks a node that did not pass. Point at a cell for its nodes' full names and its figure.
        {pairs.length > maxDrawn && ` Only ${integer(maxDrawn)} pairs are drawn, those that failed first.`}
      </p>
    </>
  );
}

/** Lines in the gaps between cells, which lead the eye across a sparse matrix to a cell's names. */
function rules(nodes: number, cell: number): string {
  const gaps = Array.from({ length: nodes }, (_, i) => (i + 1) * cell - 1);
  return gaps.map((at) => `M0 ${at}h${nodes * cell}M${at} 0v${nodes * cell}`).join("");
}

function describe({ verdict, busbw }: Pair): string {
  return busbw > 0 ? `${verdict}, ${number(busbw, 3)} GB/s` : verdict;
}

function Cell({ pair, size, best, isFigured }: { pair: Pair; size: number; best: number; isFigured: boolean }) {
  const isHealthy = hasPassed(pair);
  // A fault stays in sight however many nodes there are.
  const side = Math.max(size, isHealthy ? 1 : 5);
  const opacity = isHealthy ? faintest + ((strongest - faintest) * pair.busbw) / (best || 1) : 1;
  const lines = [!isHealthy && pair.verdict, pair.busbw > 0 && figureOf(pair)].filter((line) => line !== false);
  return (
    <>
      <rect width={side} height={side} fillOpacity={opacity} />
      {isFigured &&
        lines.map((line, i) => (
          <text
            key={line}
            x={side / 2}
            y={side / 2 + (i - (lines.length - 1) / 2) * lineHeight}
            className={isHealthy ? "figure" : "figure fault"}
          >
            {line}
          </text>
        ))}
    </>
  );
}

/** A node's name, beside its row and above its column. */
function Name({ node, labels, at }: { node?: Found["nodes"][number]; labels: Map<string, string>; at: number }) {
  if (!node) return null;
  const label = `${hasPassed(node) ? "" : "! "}${labels.get(node.name)}`;
  return (
    <g className={hasPassed(node) ? "muted" : "bad"}>
      <title>{node.name}</title>
      <text x={-8} y={at} textAnchor="end">
        {label}
      </text>
      <text transform={`translate(${at} -8) rotate(-90)`}>{label}</text>
    </g>
  );
}

function Scale({ best }: { best: number }) {
  const shade = (opacity: number) => `color-mix(in srgb, var(--accent) ${100 * opacity}%, var(--sunken))`;
  return (
    <div className="controls muted padded">
      {best > 0 && (
        <span className="heat-scale">
          0{" "}
          <i
            className="shades"
            style={{ background: `linear-gradient(to right, ${shade(faintest)}, ${shade(strongest)})` }}
          />
          {number(best, 3)} GB/s
        </span>
      )}
      <span>
        <i className="swatch warn" />
        slow
      </span>
      <span>
        <i className="swatch bad" />
        dead or wrong
      </span>
      <span>
        <i className="swatch unmeasured" />
        not measured
      </span>
    </div>
  );
}
