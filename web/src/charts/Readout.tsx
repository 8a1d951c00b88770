// A figure's values at one position, in words.
import { useQuery } from "@tanstack/react-query";
import { loadValue } from "../api/series";
import { number } from "../format";
import { useSettled } from "../ui/controls";
import { type Figure, type Line, readingOf } from "./figure";

interface Props {
  figure: Figure;
  index: number;
  /** Names even a lone line. */
  isKeyed?: boolean;
  /** Whether the reader points at this figure, and not at another that shares its cursor. */
  isPointedAt: boolean;
}

export function Readout({ figure, index, isKeyed, isPointedAt }: Props) {
  const x = figure.xs[index];
  const isResting = useSettled(x) === x;
  const named = figure.lines.filter(({ stroke }) => stroke !== "faint");
  if (x === undefined) return <span className="readout" />;
  return (
    <span className="readout">
      {named.map((line) => (
        <Value
          key={line.label}
          {...{ figure, line, index }}
          hasKey={isKeyed || named.length > 1}
          mayFetch={isPointedAt && isResting}
        />
      ))}
      <span className="muted">at {figure.at(x)}</span>
    </span>
  );
}

interface ValueProps {
  figure: Figure;
  line: Line;
  index: number;
  hasKey: boolean;
  mayFetch: boolean;
}

/** Thinning keeps other steps of each line. So one that lacks this step shows its point before, until it has fetched this one. */
function Value({ figure, line, index, hasKey, mayFetch }: ValueProps) {
  const step = figure.xs[index] ?? 0;
  const held = readingOf(figure, line, index);
  const { source } = line;
  const isMissing = source !== undefined && held?.from !== undefined;
  const { data: fetched } = useQuery({
    queryKey: ["value", source, isMissing && step],
    enabled: isMissing && mayFetch,
    // A restart or a better source may give the step another value.
    gcTime: 0,
    queryFn: ({ signal }) => (source ? loadValue(source, step, signal) : null),
  });
  const { value, from } = fetched == null ? (held ?? {}) : { value: fetched, from: undefined };
  if (value === undefined && (line.isPast || !hasKey)) return null;
  return (
    <span>
      {hasKey && <Key line={line} />}
      {value === undefined ? "–" : <b className={Number.isFinite(value) ? undefined : "bad"}>{number(value)}</b>}
      {from && <span className="muted"> ({from})</span>}
    </span>
  );
}

export function Key({ line: { label, colour, stroke } }: { line: Pick<Line, "label" | "colour" | "stroke"> }) {
  return (
    <span className="key">
      <i style={{ borderTop: `2px ${stroke} var(--${colour})` }} />
      {label}{" "}
    </span>
  );
}
