import { useVirtualizer } from "@tanstack/react-virtual";
import { type ReactNode, useRef } from "react";
import { useNarrow } from "./useNarrow";

export interface Column<Row> {
  title: string;
  /** Spans the neighbouring columns that have the same one. */
  group?: string;
  /** In pixels. Columns without one share what is left. */
  width?: number;
  numeric?: boolean;
  /** Left out on a narrow screen. */
  minor?: boolean;
  /** The value speaks for itself, so a card shows it without the title. */
  plain?: boolean;
  /** Makes the title a button. `order` is set while the rows are sorted by this column. */
  sort?: { order?: "ascending" | "descending"; choose(): void };
  /** A cell with nothing in it shows a dash, and a card leaves it out. */
  cell(row: Row): ReactNode;
}

interface Props<Row> {
  label: string;
  columns: Column<Row>[];
  rows: Row[];
  rowKey(row: Row, index: number): string | number;
  /** A CSS length, past which the table scrolls. */
  maxHeight: string;
  /** On a narrow screen the rows stay rows, and scroll. Otherwise each becomes a card. */
  isMatrix?: boolean;
}

const rowHeight = 29;
const leastWidth = 150;
/** Up to this many rows, all are rendered, so that the browser's own search finds them. */
const wholeRows = 100;

/** A table of any length. A long one renders only the rows that are in sight. */
export function Table<Row>({ label, columns: all, rows, rowKey, maxHeight, isMatrix }: Props<Row>) {
  const narrow = useNarrow();
  const columns = all.filter(({ minor }) => !(narrow && minor));
  const rowLayout = narrow ? "cards" : "";
  const layout = isMatrix ? "matrix" : rowLayout;
  const scroller = useRef<HTMLDivElement>(null);
  const virtual = useVirtualizer({
    count: rows.length,
    getScrollElement: () => scroller.current,
    estimateSize: () => rowHeight,
    overscan: rows.length <= wholeRows ? wholeRows : 10,
  });
  const items = virtual.getVirtualItems();
  const key = (column: Column<Row>) => `${column.group} ${column.title}`;
  const align = (column: Column<Row>) => (column.numeric ? "numeric" : undefined);
  const groups = [...new Set(columns.map(({ group }) => group))];
  const headRows = groups.length > 1 ? 2 : 1;
  return (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: a keyboard can scroll only what it can focus
    <div className={`table ${layout}`} ref={scroller} style={{ maxHeight }} tabIndex={0}>
      <table
        aria-label={label}
        aria-rowcount={headRows + rows.length}
        style={{
          minWidth: layout === "cards" ? 0 : columns.reduce((sum, { width }) => sum + (width ?? leastWidth), 0),
        }}
      >
        <colgroup>
          {columns.map((column) => (
            <col key={key(column)} style={{ width: column.width }} />
          ))}
        </colgroup>
        <thead>
          {groups.length > 1 && (
            <tr className="groups">
              {groups.map((group) => {
                const span = columns.filter((column) => column.group === group).length;
                return group ? (
                  <th key={group} colSpan={span} scope="colgroup">
                    <span className="group">{group}</span>
                  </th>
                ) : (
                  <td key="" colSpan={span} />
                );
              })}
            </tr>
          )}
          <tr>
            {columns.map((column) => (
              <th key={key(column)} className={align(column)} scope="col" aria-sort={column.sort?.order}>
                <Title column={column} />
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          <Spacer height={items[0]?.start ?? 0} />
          {items.map(({ index }) => {
            const row = rows[index] as Row;
            return (
              <tr
                key={rowKey(row, index)}
                ref={virtual.measureElement}
                data-index={index}
                aria-rowindex={headRows + index + 1}
              >
                {columns.map((column) => (
                  <td key={key(column)} className={align(column)} data-title={column.plain ? undefined : column.title}>
                    {column.cell(row)}
                  </td>
                ))}
              </tr>
            );
          })}
          <Spacer height={virtual.getTotalSize() - (items.at(-1)?.end ?? 0)} />
        </tbody>
      </table>
    </div>
  );
}

const arrows = { ascending: " ↑", descending: " ↓" };

function Title<Row>({ column: { title, sort } }: { column: Column<Row> }) {
  if (!sort) return title;
  return (
    <button type="button" className="link sort" onClick={sort.choose}>
      {title}
      <span aria-hidden="true">{sort.order && arrows[sort.order]}</span>
    </button>
  );
}

function Spacer({ height }: { height: number }) {
  return height > 0 && <tr style={{ height }} />;
}
