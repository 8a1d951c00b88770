// A suite or a matrix: its verdict, and then its results.
import { useQuery } from "@tanstack/react-query";
import { Link } from "wouter";
import { answer, api, base } from "../../api/client";
import { mayChange } from "../../api/session";
import { type Group, hasEnded, type Identity } from "../../api/types";
import { integer } from "../../format";
import { Confirm } from "../../ui/controls";
import { Facts } from "../../ui/Facts";
import { Staleness, Waiting } from "../../ui/notices";
import { Status } from "../../ui/Status";
import { Age, Elapsed } from "../../ui/time";
import { groupPath, runsPath } from "../../ui/url";
import { useTitle } from "../../ui/useTitle";
import { Results } from "./Results";

export function GroupPage({ id, who }: { id: string; who: Identity }) {
  const path = { id };
  // The stream has no frame for a change of the counts, so the page asks.
  const { data: group, ...query } = useQuery<Group>({
    queryKey: ["group", id],
    refetchInterval: ({ state }) => state.data !== undefined && !state.error && !hasEnded(state.data) && 1000,
    queryFn: ({ signal }) =>
      answer(api.GET("/api/v1/groups/{id}", { params: { path, query: { runs: false } }, signal })),
  });
  useTitle(group?.name ?? `Group ${id}`);
  const error = query.error ?? query.failureReason;
  if (!group) return <Waiting error={error} />;
  const cancel = async (force: boolean) => {
    await answer(api.POST("/api/v1/groups/{id}/cancel", { params: { path, query: { runs: false, force } } }));
    await query.refetch();
  };
  const mayStop = mayChange(who, group) && !hasEnded(group);
  const { queued, running, succeeded, failed, cancelled } = group.counts;
  return (
    <>
      <header className="heading">
        <h1>{group.name}</h1>
        <span className="muted">group {group.id}</span>
        <div className="actions">
          <a className="button" href={`${base}${groupPath(id)}/junit.xml`} download={`group-${group.id}.xml`}>
            JUnit report
          </a>
          {mayStop && group.state !== "stopping" && (
            <Confirm label="Cancel group" yes="Yes, cancel its runs" act={() => cancel(false)} />
          )}
          {mayStop && group.state === "stopping" && (
            <Confirm label="Kill now" yes="Yes, kill its ranks" act={() => cancel(true)} />
          )}
        </div>
      </header>
      <Staleness live={{ model: group, error, disconnected: false }} />
      <section className={`panel verdict ${group.state}`} aria-label="Verdict">
        <output className="outcome">
          <Status state={group.state} />
          <span>{group.reason}</span>
        </output>
        <Facts
          of={{
            Runs: <Link href={runsPath({ group: group.id })}>{integer(group.size)}</Link>,
            Queued: integer(queued),
            Running: integer(running),
            Succeeded: integer(succeeded),
            Failed: integer(failed),
            Cancelled: integer(cancelled),
            User: <Link href={runsPath({ user: group.user })}>{group.user}</Link>,
            Submitted: <Age of={group.created_at} />,
            Duration: <Elapsed run={group} />,
          }}
        />
      </section>
      <Results group={group} />
    </>
  );
}
