// Controls that several pages share.
import { useMutation } from "@tanstack/react-query";
import { useEffect, useEffectEvent, useState } from "react";
import { Failure } from "./notices";

interface ConfirmProps {
  /** Such as "Cancel run". */
  label: string;
  /** Such as "Yes, cancel it". */
  yes: string;
  act(): Promise<unknown>;
}

/** A button for what cannot be undone, which asks first. */
export function Confirm({ label, yes, act }: ConfirmProps) {
  const [asking, setAsking] = useState(false);
  const { mutate, error, isPending } = useMutation({ mutationFn: act, onSuccess: () => setAsking(false) });
  return (
    <span className="controls">
      <Failure error={error} />
      {asking && (
        <button type="button" className="danger" disabled={isPending} onClick={() => mutate()}>
          {yes}
        </button>
      )}
      <button type="button" onClick={() => setAsking(!asking)}>
        {asking ? "Keep it" : label}
      </button>
    </span>
  );
}

/** The value, debounced: it follows only after a pause in the changes. */
export function useSettled<T>(value: T): T {
  const [settled, setSettled] = useState(value);
  useEffect(() => {
    const timer = setTimeout(() => setSettled(value), 250);
    return () => clearTimeout(timer);
  }, [value]);
  return settled;
}

interface TypedProps {
  label: string;
  type?: "search" | "number";
  value: string;
  onChange(value: string): void;
}

/** A field that reports once typing pauses, and follows changes from outside. */
export function Typed({ label, type = "search", value, onChange }: TypedProps) {
  const [draft, setDraft] = useState(value);
  // Only edits are reported: an echo of one change from outside could undo the next.
  const [edit, setEdit] = useState<{ text: string }>();
  const settled = useSettled(edit);
  const report = useEffectEvent((text: string) => text !== value && onChange(text));
  useEffect(() => {
    if (settled) report(settled.text);
  }, [settled]);
  useEffect(() => {
    setDraft(value);
    setEdit(undefined);
  }, [value]);
  function onEdit(text: string) {
    setDraft(text);
    setEdit({ text });
  }
  return (
    <input
      type={type}
      min={0}
      maxLength={200}
      aria-label={label}
      placeholder={label}
      value={draft}
      onChange={(event) => onEdit(event.target.value)}
    />
  );
}

interface ChoiceProps {
  label: string;
  value: string | number | undefined;
  /** Pairs of a value and its words. */
  options: (readonly [string | number, string])[];
  onChange(value: string): void;
}

export function Choice({ label, value, options, onChange }: ChoiceProps) {
  return (
    <select aria-label={label} value={value ?? ""} onChange={(event) => onChange(event.target.value)}>
      {options.map(([each, words]) => (
        <option key={each} value={each}>
          {words}
        </option>
      ))}
    </select>
  );
}

/** Past this many ranks, one is typed and not picked. */
const maxListedRanks = 256;

/** `none` is the label for choosing no rank. */
export function RankChoice({
  ranks,
  none,
  ...control
}: { ranks: number; none: string } & Omit<ChoiceProps, "options">) {
  if (ranks > maxListedRanks) return <Typed {...control} type="number" value={String(control.value ?? "")} />;
  return (
    <Choice
      {...control}
      options={[["", none], ...Array.from({ length: ranks }, (_, n) => [n, `Rank ${n}`] as const)]}
    />
  );
}
