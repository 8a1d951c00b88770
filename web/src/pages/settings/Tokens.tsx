import { useState } from "react";
import { answer, api } from "../../api/client";
import type { Identity, Token } from "../../api/types";
import { Confirm } from "../../ui/controls";
import { Command } from "../../ui/notices";
import { Age } from "../../ui/time";
import { actions, change, Form, field, List, Warning } from "./parts";

export function Tokens() {
  const [made, setMade] = useState<Token>();
  async function create(get: (name: string) => string) {
    const body = { name: get("name"), role: get("role") as Identity["role"], user: get("user") || undefined };
    setMade(await change(api.POST("/api/v1/tokens", { body })));
    return null;
  }
  async function revoke(id: string) {
    await change(api.DELETE("/api/v1/tokens/{id}", { params: { path: { id } } }));
    if (id === made?.id) setMade(undefined);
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
              <Confirm label="Revoke" yes="Yes, revoke it" act={() => revoke(id)} />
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
      {made && (
        <div className="controls padded">
          <Warning text={made.warning} />
          <output className="whole">
            Copy the token of {made.name} now. It is shown only once.
            <Command text={made.token} />
          </output>
        </div>
      )}
    </List>
  );
}
