import { useMutation } from "@tanstack/react-query";
import { useState } from "react";
import { answer, api } from "../../api/client";
import { mayChange } from "../../api/session";
import { type Cause, hasEnded, type Identity, type Run } from "../../api/types";
import { nonfiniteMarks } from "../../charts/figure";
import { integer } from "../../format";
import type { Curve } from "../../model/curve";
import { Facts } from "../../ui/Facts";
import { Failure } from "../../ui/notices";
import { RunDevice, runSize } from "../../ui/run";
import { Status } from "../../ui/Status";
import { Age, Elapsed } from "../../ui/time";

export function Verdict({ run, curves, who }: { run: Run; curves: Map<string, Curve>; who: Identity }) {
  const steps = run.spec.train?.steps;
  const reached = curves.get("loss")?.steps.at(-1);
  return (
    <>
      <header className="heading">
        <h1>{run.name}</h1>
        <span className="muted">run {run.id}</span>
        {!hasEnded(run) && run.state !== "stopping" && mayChange(who, run) && <Cancel id={run.id} />}
      </header>
      <section className={`panel verdict ${run.state}`} aria-label="Verdict">
        <output className="outcome">
          <Status state={run.state} />
          <span>{run.reason}</span>
        </output>
        {run.cause ? <CauseOf cause={run.cause} reason={run.reason} /> : <NonfiniteWarning run={run} curves={curves} />}
        {run.warnings.map(({ code, rank, evidence, advice }) => (
          <p className="notice" key={code}>
            <b>{code}</b>
            {rank !== null && ` on rank ${rank}`}: <code>{evidence}</code> {advice}
          </p>
        ))}
        {run.attempts && run.attempts.length > 1 && (
          <ol aria-label="Attempts">
            {run.attempts.map(({ number, reason }) => (
              <li key={number}>{reason ?? "under way"}</li>
            ))}
          </ol>
        )}
        {run.checks.length > 0 && (
          <ul className="checks" aria-label="Checks">
            {run.checks.map(({ name, passed, skipped, detail }) => (
              <li key={name + detail}>
                <Status state={skipped ? "not applicable" : passed ? "passed" : "failed"} />
                <b>{name}</b>
                <span>{detail}</span>
              </li>
            ))}
          </ul>
        )}
        <Facts
          of={{
            Kind: run.kind,
            Size: runSize(run),
            Device: <RunDevice run={run} />,
            User: run.user,
            Submitted: <Age of={run.created_at} />,
            Duration: <Elapsed run={run} />,
            Progress: steps && reached !== undefined && `step ${integer(reached)} of ${integer(steps)}`,
            Attempt: run.attempt > 1 && run.attempt,
          }}
        />
      </section>
    </>
  );
}

function CauseOf({ cause, reason }: { cause: Cause; reason: string }) {
  // The reason often quotes all of the evidence.
  const evidence = cause.evidence && !reason.includes(cause.evidence) && <pre>{cause.evidence}</pre>;
  return (
    <div className="cause">
      <Facts
        of={{
          Cause: <code className="bad">{cause.code}</code>,
          Rank: cause.rank,
          Node: cause.node,
          Step: cause.step !== undefined && integer(cause.step),
          Tensor: cause.tensor && <code>{cause.tensor}</code>,
        }}
      />
      <Facts of={{ Evidence: evidence, "What to do": cause.advice }} />
    </div>
  );
}

/** A run that is allowed past a NaN has no cause to show for it, and could otherwise look healthy. */
function NonfiniteWarning({ run, curves }: { run: Run; curves: Map<string, Curve> }) {
  if (run.spec.on_nonfinite !== "continue" || run.warnings.some(({ code }) => code.startsWith("nonfinite")))
    return null;
  const firsts = [
    { what: "The loss was", step: nonfiniteMarks(curves.get("loss"))[0]?.x },
    { what: "Gradients were", step: nonfiniteMarks(curves.get("grad_norm"), curves.get("nonfinite_grads"))[0]?.x },
  ];
  const seen = firsts.flatMap(({ what, step }) =>
    step === undefined ? [] : `${what} not finite at step ${integer(step)}.`,
  );
  if (seen.length === 0) return null;
  return (
    <p className="notice">
      {seen.join(" ")} To stop a run there, set <code>on_nonfinite: fail</code>.
    </p>
  );
}

function Cancel({ id }: { id: string }) {
  const [asking, setAsking] = useState(false);
  // The stream brings the new state, in order with everything else.
  const cancel = useMutation({
    mutationFn: () => answer(api.POST("/api/v1/runs/{id}/cancel", { params: { path: { id } } })),
  });
  return (
    <div className="actions">
      <Failure error={cancel.error} />
      {asking && (
        <button type="button" className="danger" disabled={cancel.isPending} onClick={() => cancel.mutate()}>
          Yes, cancel it
        </button>
      )}
      <button type="button" onClick={() => setAsking(!asking)}>
        {asking ? "Keep it" : "Cancel run"}
      </button>
    </div>
  );
}
