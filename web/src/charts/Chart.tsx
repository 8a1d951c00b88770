import { type ReactNode, useEffect, useEffectEvent, useRef, useState } from "react";
import { number } from "../format";
import type { Figure } from "./figure";
import { Plot } from "./plot";

interface Props {
  title: string;
  /** The unit of the values. */
  unit?: string;
  /** What the horizontal axis counts. Charts with the same one share a cursor. */
  against: string;
  figure: Figure;
  /** A sentence under the chart. */
  children?: ReactNode;
}

/** A figure, with its values in words: those under the cursor, or else the last. */
export function Chart({ title, unit, against, figure, children }: Props) {
  const host = useRef<HTMLDivElement>(null);
  const plot = useRef<Plot>(null);
  const [cursor, setCursor] = useState<number | null>(null);

  const create = useEffectEvent((element: HTMLElement, group: string) => new Plot(element, figure, group, setCursor));
  useEffect(() => {
    const created = host.current && create(host.current, against);
    plot.current = created;
    return () => created?.destroy();
  }, [against]);
  useEffect(() => plot.current?.show(figure), [figure]);

  const index = Math.min(cursor ?? Infinity, figure.xs.length - 1);
  const x = figure.xs[index];
  const several = figure.lines.length > 1;
  return (
    <figure className="panel chart" aria-label={title}>
      <figcaption>
        <h3>{title}</h3>
        <span className="muted">{[unit, figure.yScale.isLog && "log scale"].filter(Boolean).join(", ")}</span>
        <span className="readout">
          {x !== undefined && (
            <>
              {figure.lines.map(({ label, values }, line) => (
                <Reading key={label} label={several ? label : undefined} line={line} value={values[index]} />
              ))}
              <span className="muted">at {figure.at(x)}</span>
            </>
          )}
        </span>
      </figcaption>
      <div className="plot" ref={host} />
      <footer>
        <span>{children}</span>
        <span className="muted">{against}</span>
      </footer>
    </figure>
  );
}

function Reading({ label, line, value }: { label?: string; line: number; value?: number }) {
  if (value === undefined) return null;
  return (
    <span>
      {label && <span className={`key key-${line}`}>{label} </span>}
      <b className={Number.isFinite(value) ? undefined : "bad"}>{number(value)}</b>
    </span>
  );
}
