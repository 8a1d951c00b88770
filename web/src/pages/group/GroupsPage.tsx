// The list of groups, newest first.
import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { Link } from "wouter";
import { answer, api, queryOf } from "../../api/client";
import type { Group } from "../../api/types";
import { integer } from "../../format";
import { pageSize } from "../../model/runs";
import { Command, Empty, Staleness, Waiting } from "../../ui/notices";
import { Status } from "../../ui/Status";
import { type Column, Table } from "../../ui/Table";
import { Age, Elapsed } from "../../ui/time";
import { groupPath, useParams } from "../../ui/url";
import { useTitle } from "../../ui/useTitle";

const columns: Column<Group>[] = [
  { title: "Group", width: 64, cell: (group) => group.id },
  { title: "State", width: 104, plain: true, cell: (group) => <Status state={group.state} /> },
  {
    title: "Name",
    width: 200,
    plain: true,
    cell: (group) => (
      <Link href={groupPath(group.id)} className="whole">
        {group.name}
      </Link>
    ),
  },
  { title: "Reason", plain: true, cell: (group) => <span className="clamp">{group.reason}</span> },
  { title: "Runs", width: 72, numeric: true, cell: (group) => integer(group.size) },
  { title: "User", width: 96, minor: true, cell: (group) => <span className="clip">{group.user}</span> },
  { title: "Submitted", width: 92, plain: true, numeric: true, cell: (group) => <Age of={group.created_at} /> },
  { title: "Duration", width: 84, minor: true, numeric: true, cell: (group) => <Elapsed run={group} /> },
];

export function GroupsPage() {
  useTitle("Groups");
  const cursor = useParams().text("page");
  const { data, ...query } = useQuery({
    queryKey: ["groups", cursor],
    placeholderData: keepPreviousData,
    refetchInterval: 2000,
    queryFn: ({ signal }) =>
      answer(api.GET("/api/v1/groups", { params: { query: { limit: pageSize, cursor } }, signal })),
  });
  const error = query.error ?? query.failureReason;
  if (!data) return <Waiting error={error} />;
  return (
    <>
      <header className="heading">
        <h1>Groups</h1>
      </header>
      <Staleness live={{ model: data, error, disconnected: false }} />
      {data.groups.length > 0 ? (
        <div className="panel">
          <Table
            label="Groups"
            columns={columns}
            rows={data.groups}
            rowKey={({ id }) => id}
            maxHeight="calc(100vh - 170px)"
          />
        </div>
      ) : (
        <Empty title={cursor ? "There are no more groups" : "No groups yet"}>
          <p>A suite, or a spec with a matrix, becomes a group when it is submitted.</p>
          <Command text="ringside submit sweep.yaml" />
        </Empty>
      )}
      {(cursor || data.next) && (
        <nav className="paging" aria-label="Paging">
          {cursor && <Link href="/groups">← First page</Link>}
          {data.next && <Link href={`/groups${queryOf({ page: data.next })}`}>Next page →</Link>}
        </nav>
      )}
    </>
  );
}
