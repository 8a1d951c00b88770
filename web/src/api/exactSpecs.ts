// A seed can have more digits than a number holds, so a run's usual JSON has it rounded. These read it as a bigint.
import { useQueries } from "@tanstack/react-query";
import { answer, api } from "./client";
import type { Run } from "./types";

function keepDigits(_: string, value: unknown, context?: { source?: string }): unknown {
  if (!Number.isInteger(value) || Number.isSafeInteger(value)) return value;
  if (!context?.source) throw new Error("This browser would round a long number of the run's spec. Use a newer one.");
  return /^-?\d+$/.test(context.source) ? BigInt(context.source) : value;
}

export async function fetchExactSpec(id: string): Promise<{ train?: { seed?: number | bigint } }> {
  const json = await answer(api.GET("/api/v1/runs/{id}", { params: { path: { id } }, parseAs: "text" }));
  return JSON.parse(json, keepDigits).spec;
}

const isRounded = ({ spec }: Run) => !Number.isSafeInteger(spec.train?.seed ?? 0);

/** The runs' specs, to be shown. A long seed is "…" until its digits have come. */
export function useExactSpecs(runs: Run[]): object[] {
  const exact = useQueries({
    queries: runs.map((run) => ({
      queryKey: ["exact spec", run.id],
      enabled: isRounded(run),
      queryFn: () => fetchExactSpec(run.id),
    })),
  });
  return runs.map((run, i) => {
    if (!isRounded(run)) return run.spec;
    return { ...run.spec, train: { ...run.spec.train, seed: exact[i]?.data?.train?.seed ?? "…" } };
  });
}
