// How curves are drawn: the scale, the smoothing and the stretch of steps. All are in the URL.
import type { Drawing } from "../../charts/figure";
import { Choice, Typed } from "../../ui/controls";
import { useParams } from "../../ui/url";

export function useDrawing(): { drawing: Drawing; zoom(range?: [number, number]): void } {
  const params = useParams();
  const from = params.number("from") ?? 0;
  const to = params.number("to");
  const isZoomed = to === undefined ? from > 0 : from < to;
  return {
    drawing: {
      scale: (["log", "linear"] as const).find((scale) => scale === params.text("scale")),
      smoothing: Math.min(params.number("smooth") ?? 0, 99) / 100,
      range: isZoomed ? [from, to] : undefined,
    },
    zoom: (range) => params.set({ from: range?.[0], to: range?.[1] }),
  };
}

export function DrawingControls() {
  const params = useParams();
  const { drawing, zoom } = useDrawing();
  const bound = (name: string) => ({
    value: params.text(name) ?? "",
    onChange: (value: string) => params.set({ [name]: value }),
  });
  return (
    <div className="controls">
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
        options={[["", "No smoothing"], ...[60, 90, 99].map((n) => [n, `Smoothing ${n / 100}`] as const)]}
        {...bound("smooth")}
      />
      <Typed type="number" label="From step" {...bound("from")} />
      <Typed type="number" label="To step" {...bound("to")} />
      {drawing.range ? (
        <button type="button" onClick={() => zoom()}>
          Show all steps
        </button>
      ) : (
        <span className="muted">Drag across a chart to zoom</span>
      )}
    </div>
  );
}
