// The files that a run left: on the server, or held on its nodes.
import { keepPreviousData, useInfiniteQuery, useQuery } from "@tanstack/react-query";
import { memo } from "react";
import { Link } from "wouter";
import { answer, api, artifactUrl } from "../../api/client";
import { type Artifact, hasEnded, type Run } from "../../api/types";
import { bytes, integer } from "../../format";
import { Failure } from "../../ui/notices";
import { Section } from "../../ui/Section";
import { type Column, Table } from "../../ui/Table";
import { Text } from "../../ui/Text";
import { nodePath, useParams } from "../../ui/url";

export const Artifacts = memo(function Artifacts({ run }: { run: Run }) {
  const { id, state } = run;
  const params = useParams();
  const viewed = params.text("file");
  // No frame announces an artifact. All are stored by the time that the run ends.
  const { data, error, hasNextPage, fetchNextPage } = useInfiniteQuery({
    queryKey: ["artifacts", id, run.attempt, state],
    initialPageParam: undefined as string | undefined,
    queryFn: ({ pageParam: cursor, signal }) =>
      answer(api.GET("/api/v1/runs/{id}/artifacts", { params: { path: { id }, query: { cursor } }, signal })),
    getNextPageParam: (page) => page.next || undefined,
    placeholderData: keepPreviousData,
  });
  const artifacts = data?.pages.flatMap((page) => page.artifacts);
  const columns: Column<Artifact>[] = [
    {
      title: "Name",
      plain: true,
      cell: ({ name }) => (
        <a href={artifactUrl(id, name)} download>
          {name}
        </a>
      ),
    },
    { title: "Node", width: 130, plain: true, cell: ({ node }) => node },
    { title: "Attempt", width: 72, numeric: true, cell: ({ attempt }) => attempt },
    { title: "Size", width: 90, plain: true, numeric: true, cell: ({ size }) => bytes(size) },
    {
      title: "Contents",
      width: 90,
      plain: true,
      cell: ({ name, size }) =>
        size > 0 && (
          <button type="button" className="link" onClick={() => params.set({ file: name === viewed ? "" : name })}>
            {name === viewed ? "Hide" : "View"}
          </button>
        ),
    },
  ];
  const more = hasNextPage && (
    <button type="button" onClick={() => fetchNextPage()}>
      Load more
    </button>
  );
  return (
    <Section title="Artifacts" tools={more}>
      <Failure error={error} />
      {artifacts?.length === 0 && !run.held_files && (
        <p className="muted">
          {hasEnded(run) ? "The run left no files." : "Files that the run leaves appear when it ends."}
        </p>
      )}
      {artifacts?.[0] && (
        <Table label="Artifacts" columns={columns} rows={artifacts} rowKey={({ name }) => name} maxHeight="210px" />
      )}
      {run.held_files && <HeldFiles held={run.held_files} />}
      {viewed && <Preview id={id} name={viewed} />}
    </Section>
  );
});

type Held = NonNullable<Run["held_files"]>[number];

const heldColumns: Column<Held>[] = [
  { title: "Held on", width: 130, plain: true, cell: ({ node }) => <Link href={nodePath(node)}>{node}</Link> },
  { title: "Folder", plain: true, cell: ({ path }) => <code title={path}>{path}</code> },
  { title: "Files", width: 72, plain: true, numeric: true, cell: ({ files }) => integer(files) },
  { title: "Size", width: 90, plain: true, numeric: true, cell: (held) => bytes(held.bytes) },
];

/** What could not be uploaded, and is only on the run's nodes. */
function HeldFiles({ held }: { held: Held[] }) {
  return <Table label="Held files" columns={heldColumns} rows={held} rowKey={({ node }) => node} maxHeight="150px" />;
}

const previewBytes = 64 << 10;

/** The start of a file, only ever as text. */
function Preview({ id, name }: { id: string; name: string }) {
  const { data, error } = useQuery({
    queryKey: ["preview", id, name],
    queryFn: ({ signal }) =>
      answer(
        api.GET("/api/v1/runs/{id}/artifacts/{name}", {
          params: { path: { id, name } },
          headers: { Range: `bytes=0-${previewBytes - 1}` },
          parseAs: "arrayBuffer",
          signal,
        }),
      ),
  });
  if (!data) return <Failure error={error} />;
  const text = new TextDecoder().decode(data);
  if (text.includes("\0")) return <p className="muted">{name} is not text. Download it by its name.</p>;
  return <Text>{data.byteLength < previewBytes ? text : `${text}\n… the download has the rest`}</Text>;
}
