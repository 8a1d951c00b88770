import { useInfiniteQuery } from "@tanstack/react-query";
import { answer, api } from "../../api/client";
import type { Change } from "../../api/types";
import { count } from "../../format";
import { Failure } from "../../ui/notices";
import { Section } from "../../ui/Section";
import { type Column, Table } from "../../ui/Table";
import { Age } from "../../ui/time";

const columns: Column<Change>[] = [
  { title: "When", width: 100, plain: true, cell: ({ at }) => <Age of={at} /> },
  { title: "User", width: 140, plain: true, cell: ({ user }) => user },
  { title: "Token", width: 140, minor: true, cell: ({ token }) => token },
  { title: "Action", width: 160, plain: true, cell: ({ action }) => action },
  { title: "Target", plain: true, cell: ({ target }) => <code title={target}>{target}</code> },
  {
    title: "Detail",
    plain: true,
    cell: ({ detail }) =>
      detail && (
        <span className="clamp" title={detail}>
          {detail}
        </span>
      ),
  },
];

export function Audit() {
  const { data, error, failureReason, hasNextPage, isFetching, fetchNextPage } = useInfiniteQuery({
    queryKey: ["settings", "Audit record"],
    initialPageParam: undefined as string | undefined,
    queryFn: ({ pageParam: cursor, signal }) =>
      answer(api.GET("/api/v1/audit", { params: { query: { cursor } }, signal })),
    getNextPageParam: (page) => page.next || undefined,
  });
  const changes = data?.pages.flatMap((page) => page.changes) ?? [];
  const extent = changes.length > 0 && (
    <span className="controls">
      <span className="muted">
        {hasNextPage ? "The last" : "The whole record:"} {count(changes.length, "change")}.
      </span>
      {hasNextPage && (
        <button type="button" disabled={isFetching} onClick={() => fetchNextPage()}>
          Load older changes
        </button>
      )}
    </span>
  );
  return (
    <Section title="Audit record" tools={extent}>
      <Failure error={error ?? failureReason} />
      {data && changes.length === 0 && <p className="muted">Nothing has been changed yet.</p>}
      {changes.length > 0 && (
        <Table label="Audit record" columns={columns} rows={changes} rowKey={(_, i) => i} maxHeight="340px" />
      )}
    </Section>
  );
}
