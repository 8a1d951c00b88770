// The list and the form that the sections of Settings are made of.
import { useMutation, useQuery } from "@tanstack/react-query";
import type { ReactNode } from "react";
import { answer } from "../../api/client";
import { queries } from "../../api/session";
import { Failure } from "../../ui/notices";
import { Section } from "../../ui/Section";
import { type Column, Table } from "../../ui/Table";

export const refresh = () => queries.invalidateQueries({ queryKey: ["settings"] });

/** Waits for a change, and reads every list again. */
export async function change<T>(request: Parameters<typeof answer<T>>[0]): Promise<T> {
  const result = await answer(request);
  await refresh();
  return result;
}

interface ListProps<Row> {
  title: string;
  about: string;
  load(): Promise<Row[]>;
  columns: Column<Row>[];
  rowKey(row: Row): string;
  children?: ReactNode;
}

export function List<Row>({ title, about, load, columns, rowKey, children }: ListProps<Row>) {
  const { data, error, failureReason } = useQuery({ queryKey: ["settings", title], queryFn: load });
  return (
    <Section title={title} tools={<span className="muted">{about}</span>}>
      <Failure error={error ?? failureReason} />
      {data?.length === 0 && <p className="muted">There are none.</p>}
      {data?.[0] && <Table label={title} columns={columns} rows={data} rowKey={rowKey} maxHeight="340px" />}
      {children}
    </Section>
  );
}

interface FormProps {
  action: string;
  /** It gets the fields by name, and may return something to show. */
  send(field: (name: string) => string): Promise<ReactNode>;
  children: ReactNode;
}

export function Form({ action, send, children }: FormProps) {
  const { mutate, data, error, isPending } = useMutation({
    async mutationFn(form: HTMLFormElement) {
      const values = new FormData(form);
      const shown = await send((name) => String(values.get(name)));
      form.reset();
      return shown;
    },
  });
  return (
    <form
      className="controls padded adding"
      onSubmit={(event) => {
        event.preventDefault();
        mutate(event.currentTarget);
      }}
    >
      {children}
      <button type="submit" disabled={isPending}>
        {action}
      </button>
      <Failure error={error} />
      {data}
    </form>
  );
}

export const field = (name: string, label: string) => ({
  name,
  "aria-label": label,
  placeholder: label,
  required: true,
  autoComplete: "off",
});
export const actions = { title: "Actions", width: 240, plain: true, numeric: true };

/** What the server has to say about a change that it has made. */
export function Warning({ text }: { text: string | undefined }) {
  return (
    text && (
      <p role="alert" className="notice whole">
        {text}
      </p>
    )
  );
}

/** The user of a quota or a limit, with the server's warning if it binds nobody. */
export function BoundUser({ user, warning }: { user: string; warning?: string }) {
  return (
    <>
      <b>{user}</b>
      {warning && <div className="warn">{warning}</div>}
    </>
  );
}
