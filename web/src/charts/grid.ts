// Where each world rank lies on the map. Rows hold a power of two, so that a node's ranks line up.

export interface Grid {
  ranks: number;
  columns: number;
  rows: number;
  /** In CSS pixels, as are the rest. */
  cellWidth: number;
  cellHeight: number;
  /** The part of a cell, on the right and below, that is left empty. */
  gap: number;
  /** Room on the left for the number of each row's first rank. */
  gutter: number;
  /** Whether cells are large enough to hold words. */
  isLabelled: boolean;
}

export const maxGridHeight = 336;
const labelled = { minWidth: 84, maxWidth: 200, height: 42 };
const maxPlainHeight = 20;
const gutter = 44;

export function gridOf(ranks: number, width: number): Grid {
  return labelledGrid(ranks, width) ?? plainGrid(ranks, width);
}

function labelledGrid(ranks: number, width: number): Grid | undefined {
  let columns = 1;
  while (columns < ranks && width / (2 * columns) >= labelled.minWidth) columns *= 2;
  const rows = Math.ceil(ranks / columns);
  if (rows * labelled.height > maxGridHeight) return undefined;
  const cellWidth = Math.min(Math.floor(width / columns), labelled.maxWidth);
  return { ranks, columns, rows, cellWidth, cellHeight: labelled.height, gap: 2, gutter: 0, isLabelled: true };
}

function plainGrid(ranks: number, width: number): Grid {
  for (let columns = 8; ; columns *= 2) {
    const room = Math.max(width - gutter, 1) / columns;
    // Cells of whole pixels are all alike. Others would draw stripes.
    const cellWidth = Math.floor(room) || room;
    const cellHeight = Math.min(cellWidth, maxPlainHeight);
    const rows = Math.ceil(ranks / columns);
    if (rows * cellHeight <= maxGridHeight) {
      return { ranks, columns, rows, cellWidth, cellHeight, gap: cellWidth >= 8 ? 1 : 0, gutter, isLabelled: false };
    }
  }
}

/** The top left corner of a rank's cell. */
export function cornerOf(grid: Grid, rank: number): { x: number; y: number } {
  return {
    x: grid.gutter + (rank % grid.columns) * grid.cellWidth,
    y: Math.floor(rank / grid.columns) * grid.cellHeight,
  };
}

export function rankAt(grid: Grid, x: number, y: number): number | undefined {
  const column = Math.floor((x - grid.gutter) / grid.cellWidth);
  const rank = Math.floor(y / grid.cellHeight) * grid.columns + column;
  return column >= 0 && column < grid.columns && rank >= 0 && rank < grid.ranks ? rank : undefined;
}

/** The rank that a key leads to, which is the same one at an edge. It is undefined for any other key. */
export function rankAfterKey(grid: Grid, rank: number, key: string, stride: number): number | undefined {
  const row = stride * grid.columns;
  const to = {
    ArrowLeft: rank - stride,
    ArrowRight: rank + stride,
    ArrowUp: rank - row,
    ArrowDown: rank + row,
    Home: 0,
    End: grid.ranks - 1,
  }[key];
  if (to === undefined) return undefined;
  return to >= 0 && to < grid.ranks ? to : rank;
}
