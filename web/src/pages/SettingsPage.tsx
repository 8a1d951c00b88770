// Secrets, tokens, quotas and the audit record, each for the roles that may see it.
import { useMutation, useQuery } from "@tanstack/react-query";
import type { ReactNode } from "react";
import { answer, api, base } from "../api/client";
import { maySubmit, queries } from "../api/session";
import type { Identity } from "../api/types";
import { integer } from "../format";
import { Confirm } from "../ui/controls";
import { Command, Failure } from "../ui/notices";
import { Section } from "../ui/Section";
import { type Column, Table } from "../ui/Table";
import { Age } from "../ui/time";
import { useTitle } from "../ui/useTitle";

export function SettingsPage({ who }: { who: Identity }) {
  useTitle("Settings");
  const isAdmin = who.role === "admin";
  return (
    <>
      <header className="heading">
        <h1>Settings</h1>
        {isAdmin && (
          <div className="actions">
            <a className="button" href={`${base}/backup`} download="ringside-backup.db">
              Download a backup
            </a>
          </div>
        )}
      </header>
      {maySubmit(who) && <Secrets />}
      {isAdmin && <Tokens />}
      <Quotas isAdmin={isAdmin} />
      {isAdmin && <Audit />}
    </>
  );
}

/** Waits for a change, and reads every list again. */
async function change<T>(request: Parameters<typeof answer<T>>[0]): Promise<T> {
  const result = await answer(request);
  await queries.invalidateQueries({ queryKey: ["settings"] });
  return result;
}

interface ListProps<Row> {
  title: string;
  about: string;
  load(): Promise<Row[]>;
  columns: Column<Row>[];
  rowKey?(row: Row): string;
  children?: ReactNode;
}

function List<Row>({ title, about, load, columns, rowKey, children }: ListProps<Row>) {
  const { data, error, failureReason } = useQuery({ queryKey: ["settings", title], queryFn: load });
  return (
    <Section title={title} tools={<span className="muted">{about}</span>}>
      <Failure error={error ?? failureReason} />
      {data?.length === 0 && <p className="muted">There are none.</p>}
      {data?.[0] && (
        <Table label={title} columns={columns} rows={data} rowKey={rowKey ?? ((_, i) => i)} maxHeight="340px" />
      )}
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

function Form({ action, send, children }: FormProps) {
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

const field = (name: string, label: string) => ({
  name,
  "aria-label": label,
  placeholder: label,
  required: true,
  autoComplete: "off",
});
const actions = { title: "Actions", width: 240, plain: true, numeric: true };

function Secrets() {
  return (
    <List
      title="Secrets"
      about="Yours alone. A spec names them under secrets, and no value is ever shown again."
      load={async () => (await answer(api.GET("/api/v1/secrets"))).secrets}
      rowKey={({ name }) => name}
      columns={[
        { title: "Name", plain: true, cell: ({ name }) => <code>{name}</code> },
        { title: "Set", width: 100, cell: ({ updated_at }) => <Age of={updated_at} /> },
        {
          ...actions,
          cell: ({ name }) => (
            <Confirm
              label="Delete"
              yes="Yes, delete it"
              act={() => change(api.DELETE("/api/v1/secrets/{name}", { params: { path: { name } } }))}
            />
          ),
        },
      ]}
    >
      <Form
        action="Store secret"
        send={(get) =>
          change(
            api.PUT("/api/v1/secrets/{name}", {
              params: { path: { name: get("name") } },
              body: { value: get("value") },
            }),
          ).then(() => null)
        }
      >
        <input {...field("name", "Secret's name")} />
        <input {...field("value", "Value")} type="password" autoComplete="new-password" />
      </Form>
    </List>
  );
}

function Tokens() {
  async function create(get: (name: string) => string) {
    const body = { name: get("name"), role: get("role") as Identity["role"], user: get("user") || undefined };
    const { token } = await change(api.POST("/api/v1/tokens", { body }));
    return (
      <output className="whole">
        Copy the token of {body.name} now. It is shown only once.
        <Command text={token} />
      </output>
    );
  }
  return (
    <List
      title="Tokens"
      about="A viewer reads, a member also submits, and a worker joins as a node."
      load={async () => (await answer(api.GET("/api/v1/tokens"))).tokens}
      rowKey={({ id }) => id}
      columns={[
        { title: "Name", plain: true, cell: ({ name }) => <b>{name}</b> },
        { title: "Role", width: 100, cell: ({ role }) => role },
        { title: "User", cell: ({ user }) => user },
        { title: "Made", width: 100, cell: ({ created_at }) => <Age of={created_at} /> },
        {
          ...actions,
          cell: ({ id, built_in }) =>
            built_in ? (
              <span className="muted">set on the server</span>
            ) : (
              <Confirm
                label="Revoke"
                yes="Yes, revoke it"
                act={() => change(api.DELETE("/api/v1/tokens/{id}", { params: { path: { id } } }))}
              />
            ),
        },
      ]}
    >
      <Form action="Make token" send={create}>
        <input {...field("name", "Token's name")} />
        <input {...field("user", "User, if not the name")} required={false} />
        <select name="role" aria-label="Role">
          {["member", "viewer", "worker", "admin"].map((role) => (
            <option key={role}>{role}</option>
          ))}
        </select>
      </Form>
    </List>
  );
}

function Quotas({ isAdmin }: { isAdmin: boolean }) {
  const lift = (user: string) => (
    <Confirm
      label="Lift"
      yes="Yes, lift it"
      act={() => change(api.DELETE("/api/v1/quotas/{user}", { params: { path: { user } } }))}
    />
  );
  return (
    <List
      title="Quotas"
      about="The slots that a user's runs may hold at once."
      load={async () => (await answer(api.GET("/api/v1/quotas"))).quotas}
      rowKey={({ user }) => user}
      columns={[
        { title: "User", plain: true, cell: ({ user }) => <b>{user}</b> },
        { title: "In use", width: 100, numeric: true, cell: ({ used }) => integer(used) },
        { title: "Limit", width: 100, numeric: true, cell: ({ slots }) => (slots === null ? "none" : integer(slots)) },
        { ...actions, cell: ({ user, slots }) => isAdmin && slots !== null && lift(user) },
      ]}
    >
      {isAdmin && (
        <Form
          action="Set quota"
          send={(get) =>
            change(
              api.PUT("/api/v1/quotas/{user}", {
                params: { path: { user: get("user") } },
                body: { slots: Number(get("slots")) },
              }),
            ).then(() => null)
          }
        >
          <input {...field("user", "User")} />
          <input {...field("slots", "Slots")} type="number" min={0} />
        </Form>
      )}
    </List>
  );
}

function Audit() {
  return (
    <List
      title="Audit record"
      about="The last 100 changes."
      load={async () => (await answer(api.GET("/api/v1/audit"))).changes}
      columns={[
        { title: "When", width: 100, plain: true, cell: ({ at }) => <Age of={at} /> },
        { title: "User", width: 140, plain: true, cell: ({ user }) => user },
        { title: "Token", width: 140, minor: true, cell: ({ token }) => token },
        { title: "Action", width: 160, plain: true, cell: ({ action }) => action },
        { title: "Target", plain: true, cell: ({ target }) => <code>{target}</code> },
      ]}
    />
  );
}
