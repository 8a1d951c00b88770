// Draining and resuming nodes.
import { useMutation } from "@tanstack/react-query";
import { type FormEvent, useState } from "react";
import { answer, api } from "../../api/client";
import { Failure } from "../../ui/notices";

export const drainNode = (name: string, reason: string) =>
  answer(api.POST("/api/v1/nodes/{name}/drain", { params: { path: { name }, query: { reason } } }));

export const resumeNode = (name: string) =>
  answer(api.POST("/api/v1/nodes/{name}/resume", { params: { path: { name } } }));

interface Props {
  label: string;
  yes: string;
  needsReason?: boolean;
  act(reason: string): Promise<unknown>;
}

/** A button that asks for a reason first. */
export function Drain({ label, ...form }: Props) {
  const [asking, setAsking] = useState(false);
  if (asking) return <ReasonForm {...form} close={() => setAsking(false)} />;
  return (
    <button type="button" onClick={() => setAsking(true)}>
      {label}
    </button>
  );
}

function ReasonForm({ yes, needsReason, act, close }: Omit<Props, "label"> & { close(): void }) {
  const [reason, setReason] = useState("");
  const { mutate, error, isPending } = useMutation({ mutationFn: () => act(reason), onSuccess: close });
  function submit(event: FormEvent) {
    event.preventDefault();
    mutate();
  }
  return (
    <form className="controls" onSubmit={submit} onKeyDown={({ key }) => key === "Escape" && close()}>
      <Failure error={error} />
      <input
        // biome-ignore lint/a11y/noAutofocus: the field takes the place of the button that had the focus
        autoFocus
        aria-label="Reason"
        placeholder="Reason"
        maxLength={500}
        value={reason}
        onChange={(event) => setReason(event.target.value)}
      />
      <button type="submit" className="danger" disabled={isPending || (needsReason && !reason.trim())}>
        {yes}
      </button>
      <button type="button" disabled={isPending} onClick={close}>
        Cancel
      </button>
    </form>
  );
}
