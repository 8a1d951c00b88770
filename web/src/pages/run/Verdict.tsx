import { useState } from "react";
import { Link, useLocation } from "wouter";
import { answer, api } from "../../api/client";
import { mayChange, maySubmit } from "../../api/session";
import { type Cause, hasEnded, type Identity, type Run } from "../../api/types";
import { integer } from "../../format";
import { onPlace, placeOf, pointsAt } from "../../model/cause";
import { canResubmit, imagesOf, kindOf } from "../../model/command";
import type { SeriesSet } from "../../model/series";
import { Advice } from "../../ui/Advice";
import { Confirm } from "../../ui/controls";
import { Facts } from "../../ui/Facts";
import { cancelRun, RunDevice, runSize } from "../../ui/run";
import { Status } from "../../ui/Status";
import { Age, Elapsed } from "../../ui/time";
import { groupPath, nodePath, runsPath } from "../../ui/url";
import { Attempts } from "./Attempts";
import { Suspects } from "./Diagnosis";
import { Jump, LogButton } from "./logLinks";
import { EditRun, HoldButton, settingsOf } from "./Settings";

export function Verdict({ run, series, who }: { run: Run; series: SeriesSet; who: Identity }) {
  const steps = run.spec.train?.steps;
  const reached = series.lastStep("loss");
  const images = imagesOf(run);
  const [isEditing, setEditing] = useState(false);
  return (
    <>
      <header className="heading">
        <h1>{run.name}</h1>
        <span className="muted">run {run.id}</span>
        <Actions run={run} who={who} isEditing={isEditing} setEditing={setEditing} />
      </header>
      {isEditing && <EditRun key={run.id} run={run} close={() => setEditing(false)} />}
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
            Kind: kindOf(run),
            Size: runSize(run),
            Device: <RunDevice run={run} />,
            Network: run.fabric?.network && describeNetwork(run.fabric),
            User: <Link href={runsPath({ user: run.user })}>{run.user}</Link>,
            Group: run.group && <Link href={groupPath(run.group)}>group {run.group}</Link>,
            Submitted: <Age of={run.created_at} />,
            Duration: <Elapsed run={run} />,
            Progress: steps && reached !== undefined && `step ${integer(reached)} of ${integer(steps)}`,
            Attempt: run.attempt > 1 && run.attempt,
            ...settingsOf(run),
            Image: images.length > 0 && images.map((image) => <Image key={image.reference} {...image} />),
            Terminal: run.spec.shell && !hasEnded(run) && <code>ringside shell --attach {run.id}</code>,
            Folder: run.run_dir && <code>{run.run_dir}</code>,
          }}
        />
        {run.spec.notes && <p className="notes">{run.spec.notes}</p>}
      </section>
    </>
  );
}

function Image({ reference, digest }: { reference: string; digest?: string }) {
  return (
    <div>
      <code>{reference}</code>{" "}
      <code className="muted" title={digest}>
        {digest?.slice(0, 19)}
      </code>
    </div>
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
          Log:
            cause.line || rank !== undefined ? (
              <Jump run={run} cause={cause} />
            ) : (
              run.attempt > 0 && (
                <LogButton place={{ rank: run.imported ? undefined : process }}>Show the log</LogButton>
              )
            ),
        }}
      />
      <Facts of={{ Evidence: evidence, "What to do": <Advice>{cause.advice}</Advice> }} />
    </div>
  );
}

interface ActionsProps {
  run: Run;
  who: Identity;
  isEditing: boolean;
  setEditing(is: boolean): void;
}

/** The buttons ignore their requests' answers, because the stream delivers the run's new state. */
function Actions({ run, who, isEditing, setEditing }: ActionsProps) {
  const [, navigate] = useLocation();
  const remove = () =>
    answer(api.DELETE("/api/v1/runs/{id}", { params: { path: { id: run.id } } })).then(() => navigate("/runs"));
  const isOwn = mayChange(who, run);
  return (
    <div className="actions">
      {maySubmit(who) && canResubmit(run) && (
        <Link className="button" href={`/submit?from=${run.id}`}>
          Resubmit
        </Link>
      )}
      {isOwn && (
        <button type="button" aria-expanded={isEditing} onClick={() => setEditing(!isEditing)}>
          Edit
        </button>
      )}
      {isOwn && !hasEnded(run) && <HoldButton run={run} />}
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
