// Slot-hours by user, tag or node, and the share of them that faults cost.
import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { Link } from "wouter";
import { answer, api, base, isTransient, queryOf } from "../api/client";
import type { Usage } from "../api/types";
import { fixed, integer } from "../format";
import { Empty, Failure, Waiting } from "../ui/notices";
import { type Column, Table } from "../ui/Table";
import { useParams } from "../ui/url";
import { useTitle } from "../ui/useTitle";

const keyTitles = { user: "User", tag: "Tag", node: "Node" };
type By = keyof typeof keyTitles;
const keys = Object.keys(keyTitles) as By[];

export function UsagePage() {
  useTitle("Usage");
  const params = useParams();
  const query = {
    by: keys.find((key) => key === params.text("by")) ?? "user",
    from: params.text("from"),
    to: params.text("to"),
  };
  const { data, error, failureReason } = useQuery({
    queryKey: ["usage", query],
    queryFn: async ({ signal }) => ({
      by: query.by,
      ...(await answer(api.GET("/api/v1/usage", { params: { query }, signal }))),
    }),
    placeholderData: keepPreviousData,
    refetchInterval: 60_000,
  });
  const isRefused = error !== null && !isTransient(error);
  const date = (name: "from" | "to", label: string) => (
    <label className="controls">
      {label}
      <input type="date" value={query[name] ?? ""} onChange={(event) => params.set({ [name]: event.target.value })} />
    </label>
  );
  return (
    <>
      <header className="heading">
        <h1>Usage</h1>
        <nav className="choices" aria-label="Add up by">
          {keys.map((by) => (
            <Link
              key={by}
              href={`/usage${queryOf({ ...query, by })}`}
              className="choice"
              aria-current={by === query.by}
            >
              by {by}
            </Link>
          ))}
        </nav>
      </header>
      <div className="controls">
        {date("from", "From")}
        {date("to", "To")}
        <span className="muted">Both days count, in UTC.</span>
        {!isRefused && (
          <a className="end" href={`${base}/usage.csv${queryOf(query)}`} download>
            Export CSV
          </a>
        )}
      </div>
      <Failure error={error ?? (data ? failureReason : null)} />
      {data && !isRefused && <Rows by={data.by} rows={data.usage} />}
      {!data && !isRefused && <Waiting error={failureReason} />}
    </>
  );
}

const twoPlaces = new Intl.NumberFormat("en-US", { minimumFractionDigits: 2, maximumFractionDigits: 2 });

function hours(seconds: number): string {
  return seconds > 0 && seconds < 36 ? "<0.01" : twoPlaces.format(seconds / 3600);
}

function lostShare({ slot_seconds: used, lost_slot_seconds: lost }: Usage): string {
  return `${fixed(used > 0 ? (100 * lost) / used : 0, 1)}%`;
}

function Rows({ by, rows }: { by: By; rows: Usage[] }) {
  if (rows.length === 0) {
    return (
      <Empty title="No run had an attempt in this period">
        <p>Choose other dates, or submit a run.</p>
      </Empty>
    );
  }
  const most = rows[0]?.slot_seconds || 1;
  const width = (seconds: number) => ({ width: `${(100 * seconds) / most}%` });
  const columns: Column<Usage>[] = [
    {
      title: keyTitles[by],
      width: 200,
      plain: true,
      cell: ({ key }) => (
        <span className={key ? "clip" : "muted"} title={key}>
          {key || `no ${by}`}
        </span>
      ),
    },
    { title: "Runs", width: 80, numeric: true, cell: ({ runs }) => integer(runs) },
    { title: "Slot-hours", width: 120, numeric: true, cell: (row) => hours(row.slot_seconds) },
    { title: "Lost slot-hours", width: 120, numeric: true, cell: (row) => hours(row.lost_slot_seconds) },
    { title: "Lost to faults", width: 110, numeric: true, cell: lostShare },
    {
      title: "Used, then lost",
      minor: true,
      cell: (row) => (
        <span className="used">
          <i style={width(row.slot_seconds - row.lost_slot_seconds)} />
          <i className="lost" style={width(row.lost_slot_seconds)} />
        </span>
      ),
    },
  ];
  return (
    <div className="panel">
      <Table label="Usage" columns={columns} rows={rows} rowKey={({ key }) => key} maxHeight="calc(100vh - 230px)" />
      {by === "tag" && <p className="muted">A run with several tags counts in full for each of them.</p>}
    </div>
  );
}
