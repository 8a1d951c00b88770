// Draws figures on a canvas. This is the only file that knows uPlot.
import uPlot from "uplot";
import "uplot/dist/uPlot.min.css";
import type { Figure } from "./figure";
import type { Scale } from "./scale";

const font = (weight: number, size: number) => `${weight} ${size}px ${getComputedStyle(document.body).fontFamily}`;

/** Read at each drawing, so that a chart follows the theme. */
const colour = (name: string) => () => getComputedStyle(document.documentElement).getPropertyValue(name);

/** CSS pixels above the plot, for the labels of marks. */
const headroom = 20;

export class Plot {
  private readonly plot: uPlot;
  private readonly resizes: ResizeObserver;
  private readonly theme = matchMedia("(prefers-color-scheme: dark)");
  private x: Scale;

  /** Plots of one `group` share a cursor; `onCursor` gets the index under it. */
  constructor(
    private readonly host: HTMLElement,
    private figure: Figure,
    group: string,
    onCursor: (index: number | null) => void,
  ) {
    this.x = figure.xScale(1);
    const options: uPlot.Options = {
      width: host.clientWidth,
      height: host.clientHeight,
      padding: [headroom, 24, 0, 0],
      legend: { show: false },
      cursor: { y: false, drag: { x: false, y: false }, sync: { key: group } },
      scales: { x: { time: false, range: () => this.x.range }, y: { range: () => this.figure.yScale.range } },
      axes: [
        axis(() => this.x, 24),
        axis(
          () => this.figure.yScale,
          (_, labels) => 14 + 6.5 * Math.max(5, ...(labels ?? []).map((label) => label.length)),
        ),
      ],
      series: [{}, ...figure.lines.map((_, i) => series(i))],
      hooks: { draw: [(plot) => this.drawMarks(plot)], setCursor: [(plot) => onCursor(plot.cursor.idx ?? null)] },
    };
    this.plot = new uPlot(options, this.coordinates(), host);
    this.resizes = new ResizeObserver(this.refit);
    this.resizes.observe(host);
    this.theme.addEventListener("change", this.refit);
  }

  /** The figure must have as many lines as the first. */
  show(figure: Figure) {
    this.figure = figure;
    this.plot.setData(this.coordinates());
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
    return [
      xs.map((x) => this.x.place(x) ?? 0),
      ...lines.map(({ values }) => values.map((value) => (value === undefined ? null : yScale.place(value)))),
    ];
  }

  /** A dashed rule for each mark, and its label wherever there is room for one. */
  private drawMarks(plot: uPlot) {
    const { ctx, bbox } = plot;
    const px = uPlot.pxRatio;
    ctx.save();
    ctx.strokeStyle = ctx.fillStyle = colour("--bad")();
    ctx.font = font(600, 11 * px);
    ctx.textAlign = "center";
    ctx.textBaseline = "bottom";
    ctx.lineWidth = Math.round(px);
    ctx.setLineDash([4 * px, 3 * px]);
    ctx.beginPath();
    let lastRule = -Infinity;
    let lastLabel = -Infinity;
    for (const mark of this.figure.marks) {
      const x = Math.round(plot.valToPos(this.x.place(mark.x) ?? 0, "x", true)) + ctx.lineWidth / 2;
      if (x - lastRule < 3 * px) continue;
      lastRule = x;
      ctx.moveTo(x, bbox.top - 3 * px);
      ctx.lineTo(x, bbox.top + bbox.height);
      const half = ctx.measureText(mark.label).width / 2;
      const centre = Math.min(x, ctx.canvas.width - half);
      if (centre - half < lastLabel + 24 * px) continue;
      lastLabel = centre + half;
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

/** The first line has the accent; a second differs by its dashes as well as its colour. */
function series(index: number): uPlot.Series {
  const stroke = colour(index === 0 ? "--accent" : "--muted");
  return {
    stroke,
    width: 1.5,
    dash: index === 0 ? undefined : [4 * uPlot.pxRatio, 3 * uPlot.pxRatio],
    points: {
      size: index === 0 ? 5 : 3,
      fill: stroke,
      space: 10,
      // Where points are too dense to show, one with no neighbour still needs its dot: no line reaches it.
      filter: (plot, i, show) => {
        const ys = Array.from(plot.data[i] ?? []);
        return show ? null : ys.flatMap((y, k) => (y != null && ys[k - 1] == null && ys[k + 1] == null ? [k] : []));
      },
    },
  };
}
