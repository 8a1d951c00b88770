import { answer, api } from "../../api/client";
import { count } from "../../format";
import { Confirm } from "../../ui/controls";
import { Age } from "../../ui/time";
import { actions, change, Form, field, List, Warning } from "./parts";

/** A spelling checker may send the text away, and a phone's keyboard would change it. */
const uncorrected = { spellCheck: false, autoCorrect: "off", autoCapitalize: "off" };

async function store(get: (name: string) => string) {
  const name = get("name").trim();
  const lines = get("value").replace(/\n+$/, "").split("\n");
  // A line end after a token is an accident of the paste. A key of several lines may need its last one.
  const value = lines.length === 1 ? lines.join("") : get("value");
  const { warning } = await change(api.PUT("/api/v1/secrets/{name}", { params: { path: { name } }, body: { value } }));
  return (
    <>
      <output>
        Stored {name}: {count(lines.length, "line")}.
      </output>
      <Warning text={warning} />
    </>
  );
}

export function Secrets() {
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
      <Form action="Store secret" send={store}>
        <input {...field("name", "Secret's name")} />
        {/* A password field would turn the line ends of a pasted key into spaces. */}
        <textarea {...field("value", "Value")} className="concealed" rows={1} {...uncorrected} />
      </Form>
    </List>
  );
}
