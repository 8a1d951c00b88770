// What a sweep's bandwidth is measured against: the spec's thresholds, and earlier runs of its shape.
import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { useMemo } from "react";
import { answer, api } from "../../api/client";
import { hasEnded, type Run, toNumber, type Usual } from "../../api/types";
import type { Trace } from "../../charts/figure";
import { bytes } from "../../format";
import { parseSize } from "../../model/specs";
import type { Pass } from "../../model/sweeps";

export function useBaselines(run: Run, pass: Pass, version: number): Trace[] {
  const { data } = useQuery<{ rows: Usual[] }>({
    queryKey: ["baseline", run.id, run.attempt, hasEnded(run)],
    placeholderData: keepPreviousData,
    // It covers the rows so far. A run that has no baseline does not gain one.
    refetchInterval: ({ state }) => !hasEnded(run) && state.data?.rows.length !== 0 && 3000,
    queryFn: ({ signal }) =>
      answer(api.GET("/api/v1/runs/{id}/baseline", { params: { path: { id: run.id } }, signal })),
  });
  // biome-ignore lint/correctness/useExhaustiveDependencies: a pass grows in place, and the version says when
  return useMemo(() => {
    const sizes = pass.rows.map(({ size }) => size).filter(Boolean);
    const [first] = pass.rows;
    const usual = (data?.rows ?? [])
      .filter(({ sweep, type, redop }) => sweep === pass.sweep && type === first?.type && redop === first.redop)
      .sort((a, b) => a.size - b.size);
    const traces: Trace[] = [];
    if (usual.length > 0) {
      const points = { xs: usual.map(({ size }) => size), ys: usual.map(({ busbw }) => toNumber(busbw)) };
      traces.push({ label: "baseline", colour: "green", stroke: "dotted", ...points });
    }
    for (const { busbw, when } of run.spec.expect ?? []) {
      if (!busbw) continue;
      const size = parseSize(busbw.size);
      const labels = Object.entries(when ?? {}).map((pair) => ` if ${pair.join("=")}`);
      const label = `threshold (${size ? bytes(size) : "largest size"}${labels.join("")})`;
      traces.push({ label, colour: "magenta", stroke: "dashed", xs: sizes, ys: sizes.map(() => busbw.min) });
    }
    return traces;
  }, [data, run.spec.expect, pass, version]);
}
