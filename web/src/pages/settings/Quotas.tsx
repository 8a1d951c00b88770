import { answer, api } from "../../api/client";
import { bytes, integer } from "../../format";
import { Confirm } from "../../ui/controls";
import { actions, BoundUser, change, Form, field, List } from "./parts";

/** A user's use, with the limit if there is one. */
function againstLimit(used: number | undefined, limit: number | null | undefined, format: (n: number) => string) {
  return format(used ?? 0) + (typeof limit === "number" ? ` of ${format(limit)}` : "");
}

const optionalNumber = (text: string) => (text === "" ? undefined : Number(text));

export function Quotas({ isAdmin }: { isAdmin: boolean }) {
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
      about="What a user's runs hold, and may hold at once. A limit that is left empty stays as it is."
      load={async () => (await answer(api.GET("/api/v1/quotas"))).quotas}
      rowKey={({ user }) => user}
      columns={[
        { title: "User", plain: true, cell: ({ user, warning }) => <BoundUser user={user} warning={warning} /> },
        { title: "Slots", width: 110, numeric: true, cell: ({ used, slots }) => againstLimit(used, slots, integer) },
        {
          title: "CPUs",
          width: 110,
          numeric: true,
          cell: (quota) => againstLimit(quota.used_cpus, quota.cpus, integer),
        },
        {
          title: "Memory",
          width: 170,
          numeric: true,
          cell: (quota) => againstLimit(quota.used_memory, quota.memory, bytes),
        },
        {
          ...actions,
          cell: ({ user, slots, cpus, memory }) => isAdmin && (slots ?? cpus ?? memory) !== undefined && lift(user),
        },
      ]}
    >
      {isAdmin && (
        <Form
          action="Set quota"
          send={(get) =>
            change(
              api.PUT("/api/v1/quotas/{user}", {
                params: { path: { user: get("user") } },
                body: {
                  slots: optionalNumber(get("slots")),
                  cpus: optionalNumber(get("cpus")),
                  memory: get("memory") || undefined,
                },
              }),
            ).then(() => null)
          }
        >
          <input {...field("user", "User")} />
          <input {...field("slots", "Slots")} required={false} type="number" min={0} />
          <input {...field("cpus", "CPUs")} required={false} type="number" min={0} />
          <input {...field("memory", "Memory")} required={false} placeholder="Memory, such as 512G" />
        </Form>
      )}
    </List>
  );
}
