// What only a run's owner may do: read a rank's variables, and run a command beside it.
import { useMutation, useQuery } from "@tanstack/react-query";
import { useState } from "react";
import { answer, api } from "../../api/client";
import type { Run } from "../../api/types";
import { RankChoice, Typed } from "../../ui/controls";
import { Failure } from "../../ui/notices";
import { Section } from "../../ui/Section";
import { Text } from "../../ui/Text";
import { useParams } from "../../ui/url";

export function Environment({ run }: { run: Run }) {
  const params = useParams();
  const rank = params.number("env");
  const { data, error } = useQuery({
    queryKey: ["environment", run.id, run.attempt, run.state, rank],
    enabled: rank !== undefined,
    queryFn: ({ signal }) =>
      answer(api.GET("/api/v1/runs/{id}/environment", { params: { path: { id: run.id }, query: { rank } }, signal })),
  });
  // A batch job's processes are numbered as in its log, and not by rank.
  const choice = run.spec.slurm ? (
    <Typed label="Process" type="number" value={String(rank ?? "")} onChange={(env) => params.set({ env })} />
  ) : (
    <RankChoice
      label="Environment of rank"
      none="Choose a rank"
      ranks={run.world_size}
      value={rank}
      onChange={(env) => params.set({ env })}
    />
  );
  return (
    <Section title="Environment" tools={choice}>
      <Failure error={error} />
      {rank === undefined && <p className="muted">The variables that a rank started with. Secrets are masked.</p>}
      {data && (
        <Text>
          {Object.entries(data.variables)
            .map((pair) => pair.join("="))
            .join("\n")}
        </Text>
      )}
    </Section>
  );
}

/** The characters of a command's output that are kept. */
const keptOutput = 200_000;

export function Exec({ run }: { run: Run }) {
  const [rank, setRank] = useState("");
  const [output, setOutput] = useState("");
  const [sessionId, setSessionId] = useState("");
  const path = { id: run.id };
  const exec = useMutation({
    async mutationFn(line: string) {
      setOutput("");
      let read = await answer(
        api.POST("/api/v1/runs/{id}/exec", {
          params: { path },
          body: { rank: Number(rank), command: ["sh", "-c", line] },
        }),
      );
      setSessionId(read.id);
      const decoder = new TextDecoder();
      while (read.exit_code === null) {
        const params = { path: { ...path, guest: read.id }, query: { offset: read.next, wait_ms: 10_000 } };
        read = await answer(api.GET("/api/v1/runs/{id}/exec/{guest}", { params }));
        const text = decoder.decode(
          Uint8Array.from(atob(read.output ?? ""), (char) => char.charCodeAt(0)),
          { stream: true },
        );
        setOutput((before) => (before + text).slice(-keptOutput));
      }
      return read.exit_code;
    },
  });
  const stop = useMutation({
    mutationFn: () =>
      answer(api.DELETE("/api/v1/runs/{id}/exec/{guest}", { params: { path: { ...path, guest: sessionId } } })),
  });
  return (
    <Section title="Run a command beside a rank">
      <form
        className="controls padded"
        onSubmit={(event) => {
          event.preventDefault();
          exec.mutate(String(new FormData(event.currentTarget).get("line")));
        }}
      >
        <RankChoice label="Beside rank" none="First rank" ranks={run.world_size} value={rank} onChange={setRank} />
        <input name="line" className="grow" aria-label="Command" placeholder="nvidia-smi" required />
        <button type="submit" disabled={exec.isPending}>
          Run
        </button>
        {exec.isPending && sessionId && (
          <button type="button" onClick={() => stop.mutate()}>
            Stop
          </button>
        )}
        {exec.isSuccess && <output className="muted">exit code {exec.data}</output>}
      </form>
      <Failure error={exec.error ?? stop.error} />
      {output && <Text>{output}</Text>}
    </Section>
  );
}
