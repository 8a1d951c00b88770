import { answer, api } from "../../api/client";
import type { Limit } from "../../api/types";
import { Confirm } from "../../ui/controls";
import { actions, BoundUser, change, Form, field, List } from "./parts";

/** The default has no user. */
type OwnLimit = Limit & { user?: string; warning?: string };

async function loadLimits(): Promise<OwnLimit[]> {
  const list = await answer(api.GET("/api/v1/limits"));
  return Object.keys(list.default).length > 0 ? [list.default, ...list.users] : list.users;
}

function liftLimit(user: string | undefined) {
  if (user === undefined) return change(api.DELETE("/api/v1/limits/default"));
  return change(api.DELETE("/api/v1/limits/users/{user}", { params: { path: { user } } }));
}

/** A field that is left empty keeps its cap. */
async function setLimit(get: (name: string) => string) {
  const user = get("user").trim() || undefined;
  const before = (await loadLimits()).find((limit) => limit.user === user);
  const body: Limit = {
    max_priority: get("priority") ? Number(get("priority")) : before?.max_priority,
    max_timeout: get("timeout") || before?.max_timeout,
    max_grace: get("grace") || before?.max_grace,
  };
  if (user === undefined) await change(api.PUT("/api/v1/limits/default", { body }));
  else await change(api.PUT("/api/v1/limits/users/{user}", { params: { path: { user } }, body }));
  return null;
}

export function Limits({ isAdmin }: { isAdmin: boolean }) {
  return (
    <List
      title="Limits"
      about="The most that a member's run may ask for. A user's own limit overrides the default, field by field."
      load={loadLimits}
      rowKey={({ user = "" }) => user}
      columns={[
        {
          title: "User",
          plain: true,
          cell: ({ user, warning }) =>
            user ? <BoundUser user={user} warning={warning} /> : "Default, for all members",
        },
        { title: "Priority", width: 100, numeric: true, cell: ({ max_priority }) => max_priority?.toString() },
        { title: "Time limit", width: 100, numeric: true, cell: ({ max_timeout }) => max_timeout },
        { title: "Grace", width: 100, numeric: true, cell: ({ max_grace }) => max_grace },
        {
          ...actions,
          cell: ({ user }) => isAdmin && <Confirm label="Lift" yes="Yes, lift it" act={() => liftLimit(user)} />,
        },
      ]}
    >
      {isAdmin && (
        <Form action="Set limit" send={setLimit}>
          <input {...field("user", "User, or empty for all")} required={false} />
          <input {...field("priority", "Priority")} required={false} type="number" />
          <input {...field("timeout", "Time limit, such as 3d")} required={false} />
          <input {...field("grace", "Grace, such as 5m")} required={false} />
        </Form>
      )}
    </List>
  );
}
