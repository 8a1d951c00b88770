import { type KeyboardEvent, type ReactNode, useEffect, useEffectEvent, useRef, useState } from "react";
import { type Figure, notesOf } from "./figure";
import { Plot } from "./plot";
import { Readout } from "./Readout";

export { Key } from "./Readout";

interface Props {
  title: string;
  /** The unit of the values. */
  unit?: string;
  /** Where the values come from. */
  origin?: string;
  /** What the horizontal axis counts. Charts with the same one share a cursor. */
  against: string;
  figure: Figure;
  /** Names even a lone line. */
  isKeyed?: boolean;
  /** Gets the steps that were dragged over, or nothing after a double click. */
  onZoom?(range?: [number, number]): void;
  /** A sentence under the chart. */
  children?: ReactNode;
}

/** A figure, with its values in words: those under the cursor, or else the last. */
export function Chart({ title, unit, origin, against, figure, isKeyed, onZoom, children }: Props) {
  const host = useRef<HTMLDivElement>(null);
  const plot = useRef<Plot>(null);
  const [cursor, setCursor] = useState<number | null>(null);
  const [isPointedAt, setPointedAt] = useState(false);

  const zoom = useEffectEvent((from: number, to: number) => {
    const steps = figure.stepsBetween?.(from, to);
    if (steps) onZoom?.(steps);
  });
  const create = useEffectEvent(
    (element: HTMLElement, group: string) => new Plot(element, figure, group, setCursor, onZoom && zoom),
  );
  const looks = figure.lines.map(({ colour, stroke }) => colour + stroke).join();
  // biome-ignore lint/correctness/useExhaustiveDependencies: a plot's lines are fixed, so other lines need another plot
  useEffect(() => {
    const created = host.current && create(host.current, against);
    plot.current = created;
    return () => created?.destroy();
  }, [against, looks]);
  useEffect(() => plot.current?.show(figure), [figure]);

  const last = figure.xs.length - 1;
  const index = Math.min(cursor ?? last, last);
  function onKeyDown(event: KeyboardEvent) {
    const stride = event.shiftKey ? Math.ceil(last / 20) : 1;
    const to = { ArrowLeft: index - stride, ArrowRight: index + stride, Home: 0, End: last }[event.key];
    if (to === undefined) return;
    event.preventDefault();
    const within = Math.max(Math.min(to, last), 0);
    plot.current?.point(within);
    setCursor(within);
    setPointedAt(true);
  }
  function onBlur() {
    plot.current?.leave();
    setCursor(null);
    setPointedAt(false);
  }

  return (
    <figure
      className="panel chart"
      aria-label={title}
      // biome-ignore lint/a11y/noNoninteractiveTabindex: the arrow keys move the cursor
      tabIndex={0}
      onKeyDown={onKeyDown}
      onBlur={onBlur}
      onPointerMove={() => setPointedAt(true)}
      onPointerLeave={() => setPointedAt(false)}
      onDoubleClick={() => onZoom?.()}
    >
      <figcaption>
        <h2>{title}</h2>
        <span className="muted">
          {[unit, figure.yScale.isLog && "log scale", figure.isSmoothed && "smoothed"].filter(Boolean).join(", ")}
        </span>
        {origin && <span className="muted origin">{origin}</span>}
        <Readout {...{ figure, index, isKeyed, isPointedAt }} />
      </figcaption>
      <div className="plot" ref={host} />
      <footer>
        <span>
          {children}
          {notesOf(figure).map((note) => (
            <span key={note} className="caveat">
              {note}
            </span>
          ))}
        </span>
        <span className="muted">{against}</span>
      </footer>
    </figure>
  );
}
