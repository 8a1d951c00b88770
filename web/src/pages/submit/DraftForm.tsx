// One draft, with the server's review of it. The YAML text is the spec, and the form edits it.
import { keepPreviousData, useMutation, useQuery, useQueryClient } from "@tanstack/react-query";
import { useLocation } from "wouter";
import { answer, api, upload, verbatim } from "../../api/client";
import { count } from "../../format";
import { soleRun } from "../../model/specs";
import { withBlob } from "../../model/specText";
import { useSettled } from "../../ui/controls";
import { Failure } from "../../ui/notices";
import { Section } from "../../ui/Section";
import { groupPath, runPath } from "../../ui/url";
import type { Draft, Drafts } from "./drafts";
import { Editor } from "./Editor";
import { Fields } from "./Fields";
import { type Attachment, Uploads } from "./Uploads";

const review = (text: string, signal?: AbortSignal) =>
  answer(api.POST("/api/v1/reviews", { ...verbatim(text, "application/yaml"), signal }));

/** Gives the path of the run's page. */
async function submitRun(text: string, key: string): Promise<string> {
  const params = { header: { "Idempotency-Key": key } };
  const run = await answer(api.POST("/api/v1/runs", { ...verbatim(text, "application/yaml"), params }));
  return runPath(run.id);
}

/** Gives the path of the group's page. */
async function submitGroup(text: string, key: string): Promise<string> {
  const params = { header: { "Idempotency-Key": key }, query: { runs: false } };
  const group = await answer(api.POST("/api/v1/groups", { ...verbatim(text, "application/yaml"), params }));
  return groupPath(group.id);
}

export function DraftForm({ draft, drafts }: { draft: Draft; drafts: Drafts }) {
  const [, navigate] = useLocation();
  const queries = useQueryClient();
  const { text } = draft;
  const settled = useSettled(text);
  const reviewed = useQuery({
    queryKey: ["review", settled],
    placeholderData: keepPreviousData,
    // A secret that was missing may have been stored in another tab.
    refetchOnWindowFocus: "always",
    queryFn: ({ signal }) => review(settled, signal),
  });
  const sole = soleRun(text);
  function idempotencyKey(): string {
    const earlier = draft.sent.find((each) => each.text === text);
    if (earlier) return earlier.key;
    const key = crypto.getRandomValues(new Uint32Array(3)).join("-");
    drafts.change(draft, ({ sent }) => ({ sent: [...sent, { text, key }] }));
    return key;
  }
  const submit = useMutation({
    async mutationFn() {
      // The review on screen may be of older text, or of what the server held earlier.
      const latest = await review(text);
      queries.setQueryData(["review", text], latest);
      if (latest.errors.length > 0) throw new Error("Nothing was submitted: the spec has errors.");
      const key = idempotencyKey();
      const path = await (sole ? submitRun(sole, key) : submitGroup(text, key));
      drafts.discard(draft.source);
      navigate(path);
    },
  });
  const attach = useMutation({
    async mutationFn({ path, written, file }: Attachment) {
      const ref = await upload(file);
      drafts.change(draft, (current) => ({
        text: withBlob(current.text, written, ref),
        uploads: [...current.uploads.filter((each) => each.ref !== ref), { path, fileName: file.name, ref }],
      }));
    },
    onSuccess: () => submit.reset(),
  });
  const edit = (changes: Partial<Draft>) => {
    drafts.change(draft, () => changes);
    submit.reset();
  };
  const { errors = [], warnings = [], uploads = [] } = reviewed.data ?? {};
  const isCurrent = text === settled && reviewed.isSuccess && !reviewed.isFetching;
  const outcome =
    warnings.length > 0 ? `The server has ${count(warnings.length, "warning")}` : "The server finds no error";
  const tools = (
    <>
      <Failure error={submit.error ?? attach.error ?? reviewed.error} />
      <output className="muted">{attach.isPending ? "Uploading…" : isCurrent && errors.length === 0 && outcome}</output>
      <button
        type="button"
        className="primary"
        disabled={submit.isPending || attach.isPending}
        onClick={() => submit.mutate()}
      >
        {sole || !text.trim() ? "Submit run" : "Submit group"}
      </button>
    </>
  );
  return (
    <div className="draft">
      <Fields draft={draft} onChange={edit} />
      <Section title="Spec" tools={tools}>
        <Editor text={text} errors={errors} warnings={warnings} onChange={(text) => edit({ text })} />
        <Uploads draft={draft} wanted={uploads} onChoose={attach.mutate} />
      </Section>
    </div>
  );
}
