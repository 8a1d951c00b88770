// What can change after a run is submitted: its priority, time limit, hold, tags and notes.
import { useMutation } from "@tanstack/react-query";
import { useState } from "react";
import { answer, api } from "../../api/client";
import { hasEnded, type Run, type RunUpdate } from "../../api/types";
import { integer } from "../../format";
import { type Draft, draftOf, updateOf } from "../../model/update";
import { Failure } from "../../ui/notices";
import { Tags } from "../../ui/run";
import { Section } from "../../ui/Section";

function useUpdate(id: string) {
  return useMutation({
    mutationFn: (body: RunUpdate) => answer(api.PATCH("/api/v1/runs/{id}", { params: { path: { id } }, body })),
  });
}

/** For the verdict's row of facts. Those that are not set are absent. */
export function settingsOf(run: Run) {
  const { priority, tags } = run.spec;
  return {
    Priority: priority && integer(priority),
    "Time limit": describeTimeout(run),
    "Held by": run.held && (run.state === "queued" ? run.held_by : `${run.held_by}, after this attempt`),
    Tags: tags && <Tags of={tags} />,
  };
}

function describeTimeout({ spec: { timeout }, state, attempts }: Run) {
  const deadline = attempts?.at(-1)?.deadline;
  const isPlaced = state === "starting" || state === "running";
  return isPlaced && deadline ? `${timeout}, until ${new Date(deadline).toLocaleString()}` : timeout;
}

export function HoldButton({ run }: { run: Run }) {
  const { mutate, error, isPending } = useUpdate(run.id);
  const title = run.state === "queued" ? undefined : "A held run finishes this attempt, and starts no other.";
  return (
    <span className="controls">
      <Failure error={error} />
      <button type="button" title={title} disabled={isPending} onClick={() => mutate({ held: !run.held })}>
        {run.held ? "Release" : "Hold"}
      </button>
    </span>
  );
}

export function EditRun({ run, close }: { run: Run; close(): void }) {
  // Only what differs from the opening is sent, so that another's change meanwhile stands.
  const [opening] = useState(() => draftOf(run));
  const [draft, setDraft] = useState(opening);
  const { mutate, error, isPending } = useUpdate(run.id);
  const bind = (name: Exclude<keyof Draft, "tags">) => ({
    value: draft[name],
    onChange: (event: { target: { value: string } }) => setDraft({ ...draft, [name]: event.target.value }),
  });
  function keep(tag: string, isKept: boolean) {
    const others = draft.tags.filter((other) => other !== tag);
    setDraft({ ...draft, tags: isKept ? [...others, tag] : others });
  }
  function save() {
    const update = updateOf(opening, draft);
    if (Object.keys(update).length === 0) close();
    else mutate(update, { onSuccess: close });
  }
  return (
    <Section title="Edit the run">
      <form
        className="controls spaced padded editing"
        onSubmit={(event) => {
          event.preventDefault();
          save();
        }}
      >
        <label className="tick">
          Priority <input type="number" disabled={hasEnded(run)} {...bind("priority")} />
        </label>
        <label className="tick">
          Time limit <input size={8} placeholder="none" disabled={hasEnded(run)} {...bind("timeout")} />
        </label>
        <label className="tick">
          New tag <input size={14} {...bind("newTag")} />
        </label>
        {opening.tags.map((tag) => (
          <label key={tag}>
            <input
              type="checkbox"
              aria-label={`Keep the tag ${tag}`}
              checked={draft.tags.includes(tag)}
              onChange={(event) => keep(tag, event.target.checked)}
            />{" "}
            <span className="tag">{tag}</span>
          </label>
        ))}
        <textarea className="whole" rows={3} aria-label="Notes" placeholder="Notes" {...bind("notes")} />
        <span className="controls whole">
          <button type="submit" disabled={isPending}>
            Save
          </button>
          <Failure error={error} />
          {!hasEnded(run) && (
            <span className="muted">
              A time limit, such as 90m or 3d, counts from the attempt's start. One that has passed stops the run.
            </span>
          )}
        </span>
      </form>
    </Section>
  );
}
