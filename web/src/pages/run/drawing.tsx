// How curves are drawn: the axes, the smoothing and the stretch of steps. All are in the URL.
import { maySmooth } from "../../charts/seriesNames";
import type { Drawing } from "../../charts/steps";
import { parseStepRange } from "../../model/stepRange";
import { Choice, Typed } from "../../ui/controls";
import { useParams } from "../../ui/url";

/** The weights on offer, in hundredths. A URL may have another. */
const smoothings = [60, 90, 99];

export function useDrawing(): { drawing: Drawing; zoom(range?: [number, number]): void } {
  const params = useParams();
  return {
    drawing: {
      scale: (["log", "linear"] as const).find((scale) => scale === params.text("scale")),
      smoothing: Math.min(params.number("smooth") ?? 0, 99) / 100,
      isTimed: params.text("x") === "time",
      range: parseStepRange(params.text("from"), params.text("to")).range,
    },
    zoom: (range) => params.set({ from: range?.[0], to: range?.[1] }),
  };
}

/** What a drawing needs the server to work out. */
export interface View {
  smoothing?: number;
  timed?: boolean;
}

export function viewOf({ smoothing, isTimed }: Drawing): View {
  return { smoothing: smoothing || undefined, timed: isTimed || undefined };
}

/** How a series is drawn. Until a new answer comes, it keeps the view in which it was fetched. */
export function drawingOf(name: string, drawing: Drawing, fetched: View = {}): Drawing {
  return { ...drawing, smoothing: maySmooth(name) ? fetched.smoothing : 0, isTimed: fetched.timed };
}

export function DrawingControls() {
  const params = useParams();
  const { drawing, zoom } = useDrawing();
  const { problem, isReversed } = parseStepRange(params.text("from"), params.text("to"));
  const bound = (name: string) => ({
    value: params.text(name) ?? "",
    onChange: (value: string) => params.set({ [name]: value }),
  });
  const smoothing = Math.round(100 * (drawing.smoothing ?? 0));
  const offered = [...new Set([...smoothings, smoothing])].filter((n) => n > 0).sort((a, b) => a - b);
  return (
    <div className="controls">
      <Choice
        label="Horizontal axis"
        options={[
          ["", "By step"],
          ["time", "By time"],
        ]}
        {...bound("x")}
      />
      <Choice
        label="Scale"
        options={[
          ["", "Automatic scale"],
          ["log", "Log scale"],
          ["linear", "Linear scale"],
        ]}
        {...bound("scale")}
      />
      <Choice
        label="Smoothing"
        options={[["", "No smoothing"], ...offered.map((n) => [n, `Smoothing ${n / 100}`] as const)]}
        {...bound("smooth")}
        value={smoothing || ""}
      />
      <Typed type="number" label="From step" {...bound("from")} />
      <Typed type="number" label="To step" {...bound("to")} />
      {problem && (
        <span role="alert" className="warn">
          {problem}
        </span>
      )}
      {isReversed && (
        <button type="button" onClick={() => params.set({ from: params.text("to"), to: params.text("from") })}>
          Swap them
        </button>
      )}
      {drawing.range && (
        <button type="button" onClick={() => zoom()}>
          Show all steps
        </button>
      )}
      {!drawing.range && !problem && <span className="muted">Drag across a chart to zoom</span>}
    </div>
  );
}
