import { Link, useLocation } from "wouter";
import { answer, api } from "../../api/client";
import { mayChange, maySubmit } from "../../api/session";
import { type Cause, hasEnded, type Identity, type Run } from "../../api/types";
import { integer } from "../../format";
import { onPlace, placeOf, pointsAt } from "../../model/cause";
import type { SeriesSet } from "../../model/series";
import { Advice } from "../../ui/Advice";
import { Confirm } from "../../ui/controls";
import { Facts } from "../../ui/Facts";
import { cancelRun, RunDevice, runSize } from "../../ui/run";
import { Status } from "../../ui/Status";
import { Age, Elapsed } from "../../ui/time";
import { nodePath, useParams } from "../../ui/url";
import { Attempts } from "./Attempts";
import { Suspects } from "./Diagnosis";
import { LogLink } from "./WorldRankLog";

export function Verdict({ run, series, who }: { run: Run; series: SeriesSet; who: Identity }) {
  const steps = run.spec.train?.steps;
  const reached = series.lastStep("loss");
  return (
    <>
      <header className="heading">
        <h1>{run.name}</h1>
        <span className="muted">run {run.id}</span>
        <Actions run={run} who={who} />
      </header>
      <section className={`panel verdict ${run.state}`} aria-label="Verdict">
        <output className="outcome">
          <Status state={run.state} />
          <span>{run.reason}</span>
        </output>
        {run.cause && <CauseOf cause={run.cause} run={run} />}
        {run.warnings.map((warning) => (
          <Warning key={`${warning.code} ${warning.attempt} ${warning.world_rank}`} warning={warning} run={run} />
        ))}
        <Suspects run={run} />
        <Attempts run={run} />
        {run.checks.length > 0 && (
          <ul className="checks" aria-label="Checks">
            {run.checks.map((check) => (
              <li key={check.name + check.detail}>
                <Status state={outcomeOf(check)} />
                <b>{check.name}</b>
                <span>{check.detail}</span>
              </li>
            ))}
          </ul>
        )}
        <Facts
          of={{
            Kind: run.kind,
            Size: runSize(run),
            Device: <RunDevice run={run} />,
            Network: run.fabric?.network && describeNetwork(run.fabric),
            User: run.user,
            Submitted: <Age of={run.created_at} />,
            Duration: <Elapsed run={run} />,
            Progress: steps && reached !== undefined && `step ${integer(reached)} of ${integer(steps)}`,
            Attempt: run.attempt > 1 && run.attempt,
            Folder: run.run_dir && <code>{run.run_dir}</code>,
          }}
        />
      </section>
    </>
  );
}

function outcomeOf({ passed, skipped }: Run["checks"][number]) {
  if (skipped) return "not applicable";
  return passed ? "passed" : "failed";
}

function describeNetwork({ network, gpudirect }: NonNullable<Run["fabric"]>): string {
  if (gpudirect === undefined) return `${network}`;
  return `${network}, ${gpudirect ? "with" : "without"} GPUDirect`;
}

function Warning({ warning, run }: { warning: Cause; run: Run }) {
  const { code, node, step, tensor, attempt = run.attempt } = warning;
  return (
    <div className="notice warning">
      <p className="controls spaced">
        <span>
          <b>{code}</b>
          {onPlace(warning)}
          {node && <>, {run.imported ? node : <Link href={nodePath(node)}>{node}</Link>}</>}
          {step !== undefined && `, at step ${integer(step)}`}
          {tensor && (
            <>
              , in <code>{tensor}</code>
            </>
          )}
          {attempt < run.attempt && `, in attempt ${attempt}`}
          {pointsAt(warning) && `; points at ${pointsAt(warning)}`}
        </span>
        <Jump run={run} cause={warning} />
      </p>
      <code>{warning.evidence}</code>
      <p>
        <Advice>{warning.advice}</Advice>
      </p>
    </div>
  );
}

function CauseOf({ cause, run }: { cause: Cause; run: Run }) {
  const { rank, process } = placeOf(cause);
  // The reason often quotes all of the evidence.
  const evidence = cause.evidence && !run.reason.includes(cause.evidence) && <pre>{cause.evidence}</pre>;
  return (
    <div className="cause">
      <Facts
        of={{
          Cause: <code className="bad">{cause.code}</code>,
          Rank: rank,
          Process: process,
          Node: cause.node && (run.imported ? cause.node : <Link href={nodePath(cause.node)}>{cause.node}</Link>),
          Step: cause.step !== undefined && integer(cause.step),
          Tensor: cause.tensor && <code>{cause.tensor}</code>,
          "Points at": pointsAt(cause),
          Log: (cause.line || rank !== undefined) && <Jump run={run} cause={cause} />,
        }}
      />
      <Facts of={{ Evidence: evidence, "What to do": <Advice>{cause.advice}</Advice> }} />
    </div>
  );
}

/** Leads to the line that a cause comes from, or else to the log of the world rank that it names. */
function Jump({ run, cause: { rank, world_rank, line, attempt } }: { run: Run; cause: Cause }) {
  const params = useParams();
  if (!line) return world_rank !== null && <LogLink run={run} worldRank={world_rank} attempt={attempt} />;
  // Lines are numbered in each process's log. A saved log is stored as one process's, whichever rank its line names.
  const place = { rank: run.imported ? 0 : (rank ?? 0), line, attempt: "", q: "", world_log: "" };
  return (
    <button type="button" className="link" onClick={() => params.set(place)}>
      Show line {integer(line)}
    </button>
  );
}

/** The buttons ignore their requests' answers, because the stream delivers the run's new state. */
function Actions({ run, who }: { run: Run; who: Identity }) {
  const [, navigate] = useLocation();
  const remove = () =>
    answer(api.DELETE("/api/v1/runs/{id}", { params: { path: { id: run.id } } })).then(() => navigate("/runs"));
  const isOwn = mayChange(who, run);
  return (
    <div className="actions">
      {maySubmit(who) && !run.imported && (
        <Link className="button" href={`/submit?from=${run.id}`}>
          Resubmit
        </Link>
      )}
      {isOwn && !hasEnded(run) && run.state !== "stopping" && (
        <Confirm label="Cancel run" yes="Yes, cancel it" act={() => cancelRun(run.id)} />
      )}
      {isOwn && run.state === "stopping" && (
        <Confirm label="Kill now" yes="Yes, kill its ranks" act={() => cancelRun(run.id, { force: true })} />
      )}
      {isOwn && hasEnded(run) && <Confirm label="Delete run" yes="Yes, delete it" act={remove} />}
    </div>
  );
}
