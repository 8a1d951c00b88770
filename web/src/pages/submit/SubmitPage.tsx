// A new run, from a template, an earlier run or nothing. The YAML text is the only state, and the form edits it.
import { keepPreviousData, useMutation, useQuery } from "@tanstack/react-query";
import { useState } from "react";
import { useLocation } from "wouter";
import { stringify } from "yaml";
import { answer, api, upload, verbatim } from "../../api/client";
import { maySubmit } from "../../api/session";
import type { Identity } from "../../api/types";
import { diagnosisOf, splitSuite, withBlob } from "../../model/specs";
import type { Suite } from "../../model/suite";
import { Choice, useSettled } from "../../ui/controls";
import { Empty, Failure, Waiting } from "../../ui/notices";
import { Section } from "../../ui/Section";
import { runPath, useParams } from "../../ui/url";
import { useTitle } from "../../ui/useTitle";
import { Editor } from "./Editor";
import { Fields } from "./Fields";
import { Import } from "./Import";

const blank = "kind: bench\nnodes: 2\nbench:\n  collective: all_reduce\n  max_bytes: 64M\n";

/** Takes over a suite whose first run has been submitted. */
type OnSuite = (suite: Suite) => void;

export function SubmitPage({ who, onSuite }: { who: Identity; onSuite: OnSuite }) {
  useTitle("Submit");
  const params = useParams();
  const from = params.text("from");
  const template = params.text("template");
  const examples = useQuery({ queryKey: ["examples"], queryFn: () => answer(api.GET("/api/v1/examples")) });
  const diagnose = params.text("diagnose");
  const made = useQuery({
    queryKey: ["draft", from, diagnose],
    enabled: maySubmit(who) && Boolean(from || diagnose),
    async queryFn() {
      if (!from) return draftDiagnosis();
      const { spec } = await answer(api.GET("/api/v1/runs/{id}", { params: { path: { id: from } } }));
      return stringify(spec, { lineWidth: 0 });
    },
  });
  if (!maySubmit(who)) {
    return <Empty title="This token can only read">Ask an admin for a member's token to submit runs.</Empty>;
  }
  if (!examples.data || (made.isEnabled && !made.data)) return <Waiting error={examples.error ?? made.error} />;
  const list = examples.data.examples;
  const text = made.data ?? list.find(({ name }) => name === template)?.text ?? blank;
  return (
    <>
      <header className="heading">
        <h1>Submit</h1>
        {from && <span className="muted">from the spec of run {from}</span>}
        <div className="actions">
          <Choice
            label="Template"
            value={template}
            options={[["", "Start from an example"], ...list.map(({ name }) => [name, name] as const)]}
            onChange={(name) => params.set({ template: name, from: "", diagnose: "" })}
          />
        </div>
      </header>
      <Draft key={text} initial={text} onSuite={onSuite} />
      <Import />
    </>
  );
}

async function draftDiagnosis(): Promise<string> {
  const offer = await answer(api.POST("/api/v1/node-offers", { body: {} }));
  if (offer.hosts.length === 0) {
    throw new Error(["No node is ready to be diagnosed", ...offer.left_out.slice(0, 3)].join("; "));
  }
  return diagnosisOf(offer);
}

const review = (text: string, signal?: AbortSignal) =>
  answer(api.POST("/api/v1/reviews", { ...verbatim(text, "application/yaml"), signal }));

function Draft({ initial, onSuite }: { initial: string; onSuite: OnSuite }) {
  const [, navigate] = useLocation();
  const [text, setText] = useState(initial);
  const settled = useSettled(text);
  const reviewed = useQuery({
    queryKey: ["review", settled],
    placeholderData: keepPreviousData,
    queryFn: ({ signal }) => review(settled, signal),
  });
  // Idempotency keys, so that submitting again after a lost answer starts no run twice.
  const [draft] = useState(() => crypto.getRandomValues(new Uint32Array(3)).join("-"));
  const [keys] = useState(() => new Map<string, string>());
  const specs = splitSuite(text);
  const submit = useMutation({
    async mutationFn() {
      // The review on screen may be of older text, and no run of a suite starts unless all can.
      if ((await review(text)).errors.length > 0) throw new Error("Nothing was submitted: the spec has errors.");
      const [first, ...rest] = specs.map((spec, i) => {
        const key = keys.get(i + spec) ?? `${draft}-${keys.size}`;
        keys.set(i + spec, key);
        const params = { header: { "Idempotency-Key": key } };
        return () => answer(api.POST("/api/v1/runs", { ...verbatim(spec, "application/yaml"), params }));
      });
      if (!first) return;
      const run = await first();
      if (rest.length > 0) onSuite({ runs: [run], rest });
      navigate(rest.length > 0 ? "/runs" : runPath(run.id));
    },
  });
  const attach = useMutation({
    async mutationFn({ path, file }: { path: string; file: File }) {
      const ref = await upload(file);
      setText((current) => withBlob(current, path, ref));
    },
  });
  const edit = (changed: string) => {
    setText(changed);
    submit.reset();
  };
  const { errors = [], uploads = [] } = reviewed.data ?? {};
  const isCurrent = text === settled && reviewed.isSuccess && !reviewed.isPlaceholderData;
  const tools = (
    <>
      <Failure error={submit.error ?? attach.error ?? reviewed.error} />
      <output className="muted">
        {attach.isPending ? "Uploading…" : isCurrent && errors.length === 0 && "The server finds no error"}
      </output>
      <button
        type="button"
        className="primary"
        disabled={submit.isPending || attach.isPending}
        onClick={() => submit.mutate()}
      >
        {specs.length > 1 ? `Run ${specs.length} in order` : "Submit run"}
      </button>
    </>
  );
  return (
    <div className="draft">
      <Fields text={text} onChange={edit} />
      <Section title="Spec" tools={tools}>
        <Editor text={text} errors={errors} onChange={edit} />
        {uploads.map((path) => (
          <label key={path} className="controls padded">
            <span>
              Upload <code>{path}</code> (a folder as a .tar.gz of its contents)
            </span>
            <input
              type="file"
              onChange={({ target }) => target.files?.[0] && attach.mutate({ path, file: target.files[0] })}
            />
          </label>
        ))}
      </Section>
    </div>
  );
}
