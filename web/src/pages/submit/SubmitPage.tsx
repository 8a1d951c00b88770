// A new run or group, from a template or an earlier run. Each source has its own draft, so opening one loses no other.
import { useQuery } from "@tanstack/react-query";
import { Link, Redirect } from "wouter";
import { answer, api } from "../../api/client";
import { maySubmit } from "../../api/session";
import type { Identity } from "../../api/types";
import { soleSpec } from "../../model/specText";
import { Choice, Confirm } from "../../ui/controls";
import { Empty, Waiting } from "../../ui/notices";
import { useParams } from "../../ui/url";
import { useTitle } from "../../ui/useTitle";
import { DraftForm } from "./DraftForm";
import { type Drafts, newDraft, useDrafts } from "./drafts";
import { Import } from "./Import";
import { describeSource, draftDiagnosis, draftOfRun, sourceOf, starter } from "./sources";

export function SubmitPage({ who }: { who: Identity }) {
  useTitle("Submit");
  const source = sourceOf(useParams());
  const drafts = useDrafts(who);
  if (!maySubmit(who)) {
    return <Empty title="This token can only read">Ask an admin for a member's token to submit runs.</Empty>;
  }
  return (
    <>
      {source ? (
        <Drafting source={source} drafts={drafts} />
      ) : (
        <Redirect replace to={`/submit${drafts.drafts[0]?.source ?? starter}`} />
      )}
      <Import />
    </>
  );
}

function Drafting({ source, drafts }: { source: string; drafts: Drafts }) {
  const params = useParams();
  const { from, diagnose, template } = Object.fromEntries(new URLSearchParams(source));
  const edited = drafts.drafts.find((each) => each.source === source);
  const examples = useQuery({ queryKey: ["examples"], queryFn: () => answer(api.GET("/api/v1/examples")) });
  const made = useQuery({
    queryKey: ["draft", source],
    enabled: !edited && Boolean(from || diagnose),
    queryFn: () => (from ? draftOfRun(from) : draftDiagnosis()),
  });
  if (!examples.data) return <Waiting error={examples.error} />;
  const list = examples.data.examples;
  const example = list.find(({ name }) => name === template);
  const initial = made.data ?? example?.text;
  const draft = edited ?? (initial === undefined ? undefined : newDraft(source, initial));
  const names = list.map(({ name }) => [name, name] as const);
  return (
    <>
      <header className="heading">
        <h1>Submit</h1>
        {from && <span className="muted">from the spec of run {from}</span>}
        <div className="actions">
          {edited && (
            <Confirm
              key={source}
              label="Discard changes"
              yes="Yes, discard them"
              act={async () => drafts.discard(source)}
            />
          )}
          <Choice
            label="Template"
            value={example?.name}
            options={example ? names : [["", "Start from an example"], ...names]}
            onChange={(name) => params.set({ template: name, from: "", diagnose: "" })}
          />
        </div>
      </header>
      <OtherDrafts source={source} drafts={drafts} />
      {from && draft && <BatchJobNote text={draft.initial} />}
      {draft && <DraftForm key={source} draft={draft} drafts={drafts} />}
      {!draft && template && <Empty title={`There is no template ${template}`}>Choose one from the list.</Empty>}
      {!draft && !template && <Waiting error={made.error} />}
    </>
  );
}

function OtherDrafts({ source, drafts }: { source: string; drafts: Drafts }) {
  const others = drafts.drafts.filter((each) => each.source !== source);
  return (
    <>
      {others.length > 0 && (
        <nav className="controls muted" aria-label="Other drafts">
          Your changes are kept in:
          {others.map((each) => (
            <Link key={each.source} href={`/submit${each.source}`}>
              Draft from {describeSource(each.source)}
            </Link>
          ))}
        </nav>
      )}
      {drafts.drafts.length > 0 && !drafts.isStored && (
        <output className="notice">This browser refuses to store your drafts, so a reload would lose them.</output>
      )}
    </>
  );
}

function BatchJobNote({ text }: { text: string }) {
  const spec = soleSpec(text);
  if (!spec?.has("slurm")) return null;
  return (
    <p className="muted">
      The script's <code>#SBATCH</code> lines are not read again, so change the spec's keys.{" "}
      {spec.has("submit_env") && (
        <>
          <code>submit_env</code> stands for its submitter's environment; any other user has to remove that line.
        </>
      )}
    </p>
  );
}
