// Each tensor's error in a parity run, the worst first.
import { useQuery } from "@tanstack/react-query";
import { answer, api } from "../../api/client";
import { type Run, toNumber } from "../../api/types";
import { count, scientific } from "../../format";
import { Failure } from "../../ui/notices";
import { Section } from "../../ui/Section";
import { type Column, Table } from "../../ui/Table";

type Figure = Parameters<typeof toNumber>[0];

/** An entry of the artifact parity.json. */
interface Tensor {
  name: string;
  gradient_error: Figure;
  update_error: Figure;
  largest_difference: Figure;
}

const figure = (title: string, key: Exclude<keyof Tensor, "name">): Column<Tensor> => ({
  title,
  numeric: true,
  width: 150,
  cell: (tensor) => scientific(toNumber(tensor[key])),
});

const columns: Column<Tensor>[] = [
  { title: "Tensor", plain: true, cell: ({ name }) => <code className="line">{name}</code> },
  figure("Gradient error", "gradient_error"),
  figure("Update error", "update_error"),
  figure("Largest difference", "largest_difference"),
];

export function Parity({ run }: { run: Run }) {
  const isCompared = run.ended_at !== null && run.checks.some(({ name }) => name === "gradient error");
  const { data, error } = useQuery({
    queryKey: ["parity", run.id],
    enabled: isCompared,
    queryFn: async ({ signal }) => {
      const params = { path: { id: run.id, name: "parity.json" } };
      const text = await answer(api.GET("/api/v1/runs/{id}/artifacts/{name}", { params, parseAs: "text", signal }));
      return JSON.parse(text) as Tensor[];
    },
  });
  if (!isCompared) return null;
  return (
    <Section
      title="Error by tensor"
      tools={data && <span className="muted">{count(data.length, "tensor")}, the worst gradient first</span>}
    >
      <p className="muted">
        Each error is relative to that tensor's own gradient or update, so one that is nearly zero can show a large
        error in a healthy run. The checks' bounds apply to all tensors together.
      </p>
      <Failure error={error} />
      {data && <Table label="Tensors" columns={columns} rows={data} rowKey={({ name }) => name} maxHeight="320px" />}
    </Section>
  );
}
