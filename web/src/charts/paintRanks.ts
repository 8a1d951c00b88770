// Draws the map of ranks on a canvas. The longer a rank waits, the stronger is its cell's shade.
import type { RankTime } from "../api/types";
import { seconds } from "../format";
import { briefActivity, isUnresponsive, waitOf } from "../model/rankTimes";
import { cornerOf, type Grid } from "./grid";

export interface RankPicture {
  grid: Grid;
  times: RankTime[];
  /** The wait that gets the strongest shade, in seconds. */
  longestWait: number;
  /** The code of the verdict that names a rank. */
  named: Map<number, string>;
}

/** The opacity of the accent for no wait and for the longest. Words have to be legible on a labelled cell. */
export function shadesOf({ isLabelled }: Grid): [number, number] {
  return [0.1, isLabelled ? 0.42 : 0.65];
}

export function paintRanks(canvas: HTMLCanvasElement, picture: RankPicture) {
  const { grid } = picture;
  const width = grid.gutter + grid.columns * grid.cellWidth;
  const height = grid.rows * grid.cellHeight;
  canvas.width = Math.ceil(width * devicePixelRatio);
  canvas.height = Math.ceil(height * devicePixelRatio);
  canvas.style.width = `${width}px`;
  canvas.style.height = `${height}px`;
  const pen = canvas.getContext("2d");
  if (!pen) return;
  pen.scale(devicePixelRatio, devicePixelRatio);
  const theme = getComputedStyle(canvas);
  paintCells(pen, theme, picture);
  if (grid.isLabelled) {
    paintLabels(pen, theme, picture);
  } else {
    paintCrosses(pen, theme, picture);
    paintRowNumbers(pen, theme, grid);
  }
}

type Pen = CanvasRenderingContext2D;

function paintCells(pen: Pen, theme: CSSStyleDeclaration, { grid, times, longestWait }: RankPicture) {
  const [weakest, strongest] = shadesOf(grid);
  pen.fillStyle = theme.getPropertyValue("--accent");
  for (const time of times) {
    const { x, y } = cornerOf(grid, time.world_rank);
    pen.globalAlpha = weakest + (strongest - weakest) * (waitOf(time) / longestWait || 0);
    pen.fillRect(x, y, grid.cellWidth - grid.gap, grid.cellHeight - grid.gap);
  }
  pen.globalAlpha = 1;
}

function paintLabels(pen: Pen, theme: CSSStyleDeclaration, { grid, times, named }: RankPicture) {
  const inset = 8;
  const room = grid.cellWidth - 2 * inset;
  pen.fillStyle = theme.getPropertyValue("--text");
  for (const time of times) {
    const { x, y } = cornerOf(grid, time.world_rank);
    pen.font = `600 12px ${theme.fontFamily}`;
    pen.fillText(`${time.world_rank}  ${named.get(time.world_rank) ?? ""}`.trim(), x + inset, y + 17, room);
    pen.font = `400 11px ${theme.fontFamily}`;
    pen.fillText(briefActivity(time) || `waits ${seconds(time.waiting_seconds)}`, x + inset, y + 32, room);
  }
}

/** A cross has a least size, so that one rank among thousands can be seen. */
function paintCrosses(pen: Pen, theme: CSSStyleDeclaration, { grid, times }: RankPicture) {
  const reach = Math.max(grid.cellHeight / 2 - 4, 3);
  pen.strokeStyle = theme.getPropertyValue("--text");
  pen.lineWidth = 1.5;
  for (const time of times.filter(isUnresponsive)) {
    const corner = cornerOf(grid, time.world_rank);
    const x = corner.x + (grid.cellWidth - grid.gap) / 2;
    const y = corner.y + (grid.cellHeight - grid.gap) / 2;
    pen.beginPath();
    pen.moveTo(x - reach, y - reach);
    pen.lineTo(x + reach, y + reach);
    pen.moveTo(x + reach, y - reach);
    pen.lineTo(x - reach, y + reach);
    pen.stroke();
  }
}

function paintRowNumbers(pen: Pen, theme: CSSStyleDeclaration, grid: Grid) {
  const lineHeight = 20;
  const stride = 2 ** Math.ceil(Math.log2(lineHeight / grid.cellHeight));
  pen.fillStyle = theme.getPropertyValue("--muted");
  pen.font = `400 11px ${theme.fontFamily}`;
  pen.textAlign = "right";
  pen.textBaseline = "top";
  const margin = Math.max((grid.cellHeight - 11) / 2, 0);
  for (let row = 0; row < grid.rows; row += stride) {
    pen.fillText(String(row * grid.columns), grid.gutter - 8, row * grid.cellHeight + margin, grid.gutter - 8);
  }
}
