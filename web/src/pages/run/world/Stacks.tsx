// Where the ranks stand, with equal stacks folded together. A request asks every node, so it is never repeated by the clock.
import { useQuery } from "@tanstack/react-query";
import { memo, useState } from "react";
import { answer, api } from "../../../api/client";
import { hasEnded, type Run, type StackFrame, type StackGroup } from "../../../api/types";
import { count, integer, ranges } from "../../../format";
import { hangOf } from "../../../model/cause";
import { type Stretch, shortPath, stretchesOf } from "../../../model/stacks";
import { Failure } from "../../../ui/notices";
import { Section } from "../../../ui/Section";
import { useParams } from "../../../ui/url";

/** How many groups are listed before the user asks for more. */
const groupsAtFirst = 6;
/** How many ranges of a group's ranks are written out. */
const listedRanges = 12;

type Named = Map<number, string>;

export function Stacks({ run, named }: { run: Run; named: Named }) {
  const params = useParams();
  const hang = hangOf(run);
  const isAsked = params.text("stacks") !== undefined;
  const isShown = isAsked || hang !== undefined;
  const { data, error, failureReason, isFetching, dataUpdatedAt, refetch } = useQuery({
    queryKey: ["stacks", run.id, run.attempt, isShown, hang?.code, hang?.world_rank],
    enabled: isShown,
    queryFn: ({ signal }) => answer(api.GET("/api/v1/runs/{id}/stacks", { params: { path: { id: run.id } }, signal })),
  });
  if (!isShown) {
    const read = (
      <button type="button" onClick={() => params.set({ stacks: "shown" })}>
        Read the stacks
      </button>
    );
    return (
      <Section title="Stacks" tools={read}>
        <p className="muted">
          {hasEnded(run)
            ? "Shows where each rank last stood."
            : "Asks every node where its ranks stand now. During a hang, the stacks appear by themselves."}
        </p>
      </Section>
    );
  }
  const age = hasEnded(run) ? "As last reported" : `Read at ${new Date(dataUpdatedAt).toLocaleTimeString("en-GB")}`;
  const tools = (
    <>
      <output className="muted">{isFetching ? "Asking the nodes…" : data && `${age}; innermost call first`}</output>
      {!hasEnded(run) && (
        <button type="button" disabled={isFetching} onClick={() => refetch()}>
          Read again
        </button>
      )}
      {!hang && (
        <button type="button" onClick={() => params.set({ stacks: "" })}>
          Hide
        </button>
      )}
    </>
  );
  return (
    <Section title="Stacks" tools={tools}>
      <Failure error={error ?? failureReason} />
      {data && <Groups groups={data.stacks} named={named} />}
      {data && data.missing.length > 0 && (
        <p className="muted">
          No stack came from {count(data.missing.length, "rank")}: {listRanks(data.missing)}. Check that the node is
          connected; with py-spy on it, a rank whose probe is silent can be read too.
        </p>
      )}
    </Section>
  );
}

/** Such as "0–4, 6". */
function listRanks(ranks: number[]): string {
  const all = ranges(ranks).split(", ");
  const more = all.length > listedRanges ? " and more" : "";
  return all.slice(0, listedRanges).join(", ") + more;
}

function Groups({ groups, named }: { groups: StackGroup[]; named: Named }) {
  const [limit, setLimit] = useState(groupsAtFirst);
  const codeOf = (group: StackGroup) =>
    group.world_ranks.length === 1 ? named.get(group.world_ranks[0] ?? -1) : undefined;
  // The rank that a verdict names is listed however many groups come before its own.
  const listed = groups.filter((group, i) => i < limit || codeOf(group));
  return (
    <>
      <ol className="stacks" aria-label="Groups of ranks">
        {listed.map((group) => (
          <Group key={group.world_ranks[0]} group={group} code={codeOf(group)} />
        ))}
      </ol>
      {groups.length > listed.length && (
        <p>
          <button type="button" onClick={() => setLimit(4 * limit)}>
            Show more of the {integer(groups.length)} groups
          </button>
        </p>
      )}
    </>
  );
}

const Group = memo(function Group({ group, code }: { group: StackGroup; code?: string }) {
  const ranks = group.world_ranks;
  return (
    <li className={code && "named"}>
      <p>
        <b>{ranks.length === 1 ? `Rank ${ranks[0]}` : count(ranks.length, "rank")}</b>{" "}
        {ranks.length > 1 && <span className="muted">{listRanks(ranks)}</span>}
        {code && <b className="warn">{code}</b>}
      </p>
      <div>
        {stretchesOf(group.frames).map((stretch) => (
          <Frames key={stretch.start} stretch={stretch} />
        ))}
      </div>
    </li>
  );
});

/** Folded library frames are named by the innermost, which is where a rank waits. */
function Frames({ stretch: { frames, isLibrary } }: { stretch: Stretch }) {
  // biome-ignore lint/suspicious/noArrayIndexKey: a frame has no identity but its place
  const lines = frames.map((frame, i) => <Frame key={i} frame={frame} />);
  if (!isLibrary) return lines;
  return (
    <details className="muted">
      <summary>
        <code>{frames[0]?.function}</code>, {count(frames.length, "library frame")}
      </summary>
      {lines}
    </details>
  );
}

function Frame({ frame }: { frame: StackFrame }) {
  return (
    <code className="frame" title={frame.file}>
      {frame.library ? frame.function : <b>{frame.function}</b>} {shortPath(frame)}:{frame.line}
    </code>
  );
}
