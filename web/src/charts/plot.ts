// Draws figures on a canvas. This is the only file that knows uPlot.
import uPlot from "uplot";
import "uplot/dist/uPlot.min.css";
import { type Figure, isInGap, type Line, type Mark } from "./figure";
import type { Scale } from "./scale";

const font = (weight: number, size: number) => `${weight} ${size}px ${getComputedStyle(document.body).fontFamily}`;

/** Read at each drawing, so that a chart follows the theme. */
const colour = (name: string) => () => getComputedStyle(document.documentElement).getPropertyValue(name);

/** CSS pixels above the plot, for the labels of marks. */
const headroom = 20;

/** A line of this many points or fewer has a dot on each. */
const sparsePoints = 20;

export class Plot {
  private readonly plot: uPlot;
  private readonly resizes: ResizeObserver;
  private readonly theme = matchMedia("(prefers-color-scheme: dark)");
  private x: Scale;

  /** Plots of one `group` share a cursor; `onCursor` gets the index under it, and `onSelect` a stretch that was dragged over. */
  constructor(
    private readonly host: HTMLElement,
    private figure: Figure,
    group: string,
    onCursor: (index: number | null) => void,
    onSelect?: (from: number, to: number) => void,
  ) {
    this.x = figure.xScale(1);
    const options: uPlot.Options = {
      width: host.clientWidth,
      height: host.clientHeight,
      padding: [headroom, 24, 0, 0],
      legend: { show: false },
      cursor: {
        y: false,
        drag: { x: onSelect !== undefined, y: false, setScale: false, dist: 6 },
        sync: { key: group, filters: { pub: (type) => type === "mousemove" } },
      },
      scales: { x: { time: false, range: () => this.x.range }, y: { range: () => this.figure.yScale.range } },
      axes: [
        axis(() => this.x, 24),
        axis(
          () => this.figure.yScale,
          (_, labels) => 14 + 6.5 * Math.max(5, ...(labels ?? []).map((label) => label.length)),
        ),
      ],
      series: [{}, ...figure.lines.map(series)],
      hooks: {
        draw: [(plot) => this.drawMarks(plot)],
        setCursor: [(plot) => onCursor(plot.cursor.idx ?? null)],
        setSelect: [
          (plot) => {
            const { left, width } = plot.select;
            plot.setSelect({ left: 0, top: 0, width: 0, height: 0 }, false);
            if (width > 0) onSelect?.(plot.posToVal(left, "x"), plot.posToVal(left + width, "x"));
          },
        ],
      },
    };
    this.plot = new uPlot(options, this.coordinates(), host);
    this.resizes = new ResizeObserver(this.refit);
    this.resizes.observe(host);
    this.theme.addEventListener("change", this.refit);
  }

  /** The figure must have lines that look like those of the first. */
  show(figure: Figure) {
    this.figure = figure;
    this.plot.setData(this.coordinates());
  }

  /** Puts the cursor on an index, as the mouse would. */
  point(index: number) {
    this.plot.setCursor({ left: this.plot.valToPos(this.plot.data[0][index] ?? 0, "x"), top: 0 });
  }

  /** Takes the cursor away. Left there, it would hold the readout back as new points arrive. */
  leave() {
    this.plot.setCursor({ left: -10, top: -10 });
  }

  destroy() {
    this.resizes.disconnect();
    this.theme.removeEventListener("change", this.refit);
    this.plot.destroy();
  }

  private readonly refit = () => {
    this.plot.setSize({ width: this.host.clientWidth, height: this.host.clientHeight });
    this.show(this.figure);
  };

  private coordinates(): uPlot.AlignedData {
    const { xs, lines, xScale, yScale } = this.figure;
    this.x = xScale(Math.max(Math.floor(this.host.clientWidth / 70), 2));
    // uPlot draws a line across undefined, and breaks it at null.
    const place = (line: Line) =>
      xs.map((x, i) => {
        const value = line.values[i];
        if (value !== undefined) return yScale.place(value);
        return isInGap(line, x) ? null : undefined;
      });
    return [xs.map((x) => this.x.place(x) ?? 0), ...lines.map(place)];
  }

  /** A dashed rule for each mark, and its label wherever there is room for one. */
  private drawMarks(plot: uPlot) {
    const labels: [number, number][] = [];
    // Labels that overlap are dropped, so the most serious are drawn first.
    for (const tone of ["bad", "muted", "warn"] as const) this.drawMarksOf(plot, tone, labels);
  }

  private drawMarksOf(plot: uPlot, tone: Mark["tone"], labels: [number, number][]) {
    const { ctx, bbox } = plot;
    const px = uPlot.pxRatio;
    ctx.save();
    ctx.fillStyle = colour(`--${tone}`)();
    ctx.strokeStyle = ctx.fillStyle;
    ctx.font = font(600, 11 * px);
    ctx.textAlign = "center";
    ctx.textBaseline = "bottom";
    ctx.lineWidth = Math.round(px);
    ctx.setLineDash([4 * px, 3 * px]);
    ctx.beginPath();
    let lastRule = -Infinity;
    for (const mark of this.figure.marks) {
      const x = Math.round(plot.valToPos(this.x.place(mark.x) ?? 0, "x", true)) + ctx.lineWidth / 2;
      if (mark.tone !== tone || x - lastRule < 3 * px || x < bbox.left || x > bbox.left + bbox.width + px) continue;
      lastRule = x;
      ctx.moveTo(x, bbox.top - 3 * px);
      ctx.lineTo(x, bbox.top + bbox.height);
      const half = ctx.measureText(mark.label).width / 2;
      const centre = Math.min(x, ctx.canvas.width - half - 6 * px);
      if (labels.some(([left, right]) => centre - half < right + 24 * px && centre + half > left - 24 * px)) continue;
      labels.push([centre - half, centre + half]);
      ctx.fillText(mark.label, centre, bbox.top - 5 * px);
    }
    ctx.stroke();
    ctx.restore();
  }
}

function axis(scale: () => Scale, size: uPlot.Axis.Size): uPlot.Axis {
  return {
    size,
    gap: 6,
    font: font(400, 11),
    stroke: colour("--muted"),
    grid: { stroke: colour("--grid"), width: 1 },
    ticks: { show: false },
    // uPlot draws an axis only if one of its own increments fits, even when it is given the ticks.
    incrs: [1],
    space: 0,
    splits: () => scale().ticks.map(({ at }) => at),
    values: () => scale().ticks.map(({ label }) => label),
  };
}

function series({ colour: name, stroke: kind }: Line): uPlot.Series {
  const stroke = colour(`--${name}`);
  const px = uPlot.pxRatio;
  const dashes = { dashed: [4 * px, 3 * px], dotted: [1.5 * px, 2.5 * px], solid: undefined, faint: undefined };
  return {
    stroke,
    width: kind === "faint" ? 1 : 1.5,
    alpha: kind === "faint" ? 0.25 : 1,
    dash: dashes[kind],
    points: {
      size: kind === "faint" ? 3 : 5,
      fill: stroke,
      space: 10,
      // Where points are too dense to show, one with no neighbour still needs its dot: no line reaches it.
      filter: (plot, i, show) => {
        if (show) return null;
        const ys = plot.data[i] ?? [];
        const own = Array.from(ys, (_, k) => k).filter((k) => ys[k] !== undefined);
        if (own.length <= sparsePoints) return own.filter((k) => ys[k] !== null);
        const isDrawn = (n: number) => ys[own[n] ?? -1] != null;
        return own.filter((_, n) => isDrawn(n) && !isDrawn(n - 1) && !isDrawn(n + 1));
      },
    },
  };
}
