// A suite that this tab is running. It stands above every page, so that it goes on while its runs are watched.
import { useQuery } from "@tanstack/react-query";
import { useEffect } from "react";
import { Link } from "wouter";
import { answer, api, isTransient } from "../../api/client";
import { count } from "../../format";
import { advance, isOver, type Suite } from "../../model/suite";
import { Confirm } from "../../ui/controls";
import { Failure } from "../../ui/notices";
import { Section } from "../../ui/Section";
import { Status } from "../../ui/Status";
import { runPath } from "../../ui/url";

const read = (id: string) => answer(api.GET("/api/v1/runs/{id}", { params: { path: { id } } }));

const goesOn = (suite: Suite, error: Error | null) => !isOver(suite) && (!error || isTransient(error));

export function SuitePanel({ begun, close }: { begun: Suite; close(): void }) {
  const { data: suite, error } = useQuery<Suite>({
    queryKey: ["suite", begun.runs[0]?.id],
    initialData: begun,
    // The interval is the retry: unlike the usual one, it goes on in a hidden tab.
    retry: false,
    refetchInterval: ({ state }) => goesOn(state.data ?? begun, state.error) && 500,
    refetchIntervalInBackground: true,
    queryFn: ({ client, queryKey }) => advance(client.getQueryData(queryKey) ?? begun, read),
  });
  const { runs, rest } = suite;
  const isNeeded = goesOn(suite, error) && rest.length > 0;
  useEffect(() => {
    if (!isNeeded) return;
    const ask = (event: Event) => event.preventDefault();
    addEventListener("beforeunload", ask);
    return () => removeEventListener("beforeunload", ask);
  }, [isNeeded]);
  const succeeded = runs.filter(({ state }) => state === "succeeded").length;
  const tools = (
    <>
      <output className="muted">
        {succeeded} of {count(runs.length + rest.length, "run")} succeeded{goesOn(suite, error) && " so far"}.
        {isNeeded && " Keep this tab open: it submits each run when the one before has ended."}
        {!isNeeded && rest.length > 0 && ` The suite ended with ${count(rest.length, "run")} not submitted.`}
      </output>
      {isNeeded ? (
        <Confirm label="Skip the rest" yes="Yes, skip them" act={async () => close()} />
      ) : (
        <button type="button" onClick={close}>
          Close
        </button>
      )}
    </>
  );
  return (
    <Section title="Suite" tools={tools}>
      <Failure error={error} />
      <div className="controls padded spaced">
        {runs.map(({ id, name, state }) => (
          <span key={id}>
            <Link href={runPath(id)}>{name}</Link> <Status state={state} />
          </span>
        ))}
      </div>
    </Section>
  );
}
