package lifecycle

import (
	"context"
	"fmt"
	"slices"

	"ringside/formats/runlog"
	"ringside/internal/observe"
	"ringside/spec"
	"ringside/store"
	"ringside/verdict"
	"ringside/wire"
)

// judgement is the work on one attempt's verdict. It is done outside the writer's
// lock, on copies of the run and the attempt, and is committed after a recheck.
type judgement struct {
	manager *Manager
	// basis is what the stored attempt must still be like when the verdict is committed.
	basis basis

	run         *store.Run
	attempt     *store.Attempt
	ranks       []store.Process
	tasks       []store.Process // of a batch job
	allocations []store.Allocation
	readings    []*runlog.Reading     // of each rank's or task's log, by its number; nil if it printed nothing
	records     []wire.StreamProgress // the other parsed streams, if a check needs them
	summaries   store.Summaries
	last        lastVerdicts
	failure     failurePoint
	// lastLineUnread says that the patterns were too costly for some rank's last line.
	lastLineUnread bool
	// requeued says that the run queues again because the attempt used up its time.
	requeued bool
	// trainedOnTo is the attempt's last step if it trained on after the spec's signal, and otherwise 0.
	trainedOnTo int64
}

// basis is what can still change about an attempt that awaits its verdict, as by a cancel.
// The run's checks and its processes' causes change only through facts.
type basis struct {
	outcome  spec.State
	foundAt  store.Time
	hasCause bool
	ended    bool
}

func basisOf(attempt *store.Attempt) basis {
	b := basis{outcome: attempt.Outcome, hasCause: attempt.Cause != nil, ended: attempt.EndedAt != nil}
	if attempt.FoundAt != nil {
		b.foundAt = *attempt.FoundAt
	}
	return b
}

// judgeAndEnd gives an attempt its verdict, if it awaits one. Every step may be repeated after a crash.
func (m *Manager) judgeAndEnd(ctx context.Context, attemptID string) error {
	j, err := m.gather(ctx, attemptID)
	if err != nil {
		return fmt.Errorf("gather evidence: %w", err)
	}
	if err := j.storeLastOutput(ctx); err != nil {
		return fmt.Errorf("read the last output: %w", err)
	}
	if err := j.judge(ctx); err != nil {
		return fmt.Errorf("judge: %w", err)
	}
	if err := j.writeIfUnchanged(ctx, j.commit); err != nil {
		return fmt.Errorf("commit the verdict: %w", err)
	}
	observe.Verdict.Observe(j.waited().Seconds())
	return nil
}

// writeIfUnchanged fails with errStale if anything has changed that the judgement relies on.
func (j *judgement) writeIfUnchanged(ctx context.Context, apply func(*attemptWrite) error) error {
	return j.manager.lead(ctx, func(tx *store.Tx) error {
		w, err := loadAttempt(tx, j.attempt.ID)
		if err != nil {
			return err
		}
		pending, err := hasPendingFacts(tx.Reader, j.attempt.ID)
		if err != nil {
			return err
		}
		if pending || basisOf(w.attempt) != j.basis {
			return errStale
		}
		return apply(w)
	})
}

func (j *judgement) commit(w *attemptWrite) error {
	w.attempt.Outcome = j.attempt.Outcome
	w.attempt.Reason = j.attempt.Reason
	w.attempt.Fault = j.attempt.Fault
	w.attempt.Cause = j.attempt.Cause
	w.run.Checks = j.run.Checks
	w.failure = j.failure
	if j.requeued {
		w.countRequeue(j.trainedOnTo)
	}
	if err := w.putWarnings(j.last.warnings); err != nil {
		return err
	}
	if err := w.blameFailure(j.manager.Health); err != nil {
		return err
	}
	noteHeldFiles(w.run, j.allocations...)
	if err := w.end(); err != nil {
		return err
	}
	return w.actOnVerdict(j.manager.Health)
}

// failUnjudged ends an attempt that can never be judged, so that its run does not wait for ever.
func (m *Manager) failUnjudged(ctx context.Context, attemptID string) error {
	cause := spec.Cause{Code: spec.CauseExit, Evidence: "the server could not judge the attempt", Advice: adviceServerError}
	return m.lead(ctx, func(tx *store.Tx) error {
		w, err := loadAttempt(tx, attemptID)
		if err != nil || !w.attempt.AwaitsVerdict() {
			return err
		}
		if err := w.fail(cause); err != nil {
			return err
		}
		allocations, err := tx.Allocations(attemptID)
		if err != nil {
			return err
		}
		noteHeldFiles(w.run, allocations...)
		return w.endUnjudged(cause)
	})
}

// judge sets the attempt's outcome, its reason and any cause.
func (j *judgement) judge(ctx context.Context) error {
	attempt := j.attempt
	if j.stoppedTooLate() {
		forgiveStop(attempt)
	}
	j.last = j.judgeLastSummaries()
	var cause *spec.Cause
	switch attempt.Outcome {
	case spec.Failed:
		cause = j.explainByProbe(j.firstCause())
		if j.requeueIfOutOfTime(cause) {
			return nil
		}
		if err := j.quoteUnexplainedExit(ctx, cause); err != nil {
			return err
		}
	case "":
		cause = j.fatalGradient()
		if cause != nil {
			break
		}
		if j.requeueIfOutOfTime(nil) {
			return nil
		}
		attempt.Outcome = spec.Succeeded
		attempt.Reason = describeSuccess(j.run)
		if err := j.checkExpectations(ctx); err != nil {
			return err
		}
		cause = verdict.FailedCheck(j.run.Checks)
	}
	attempt.Cause = cause
	if cause == nil {
		return nil
	}
	if !cause.Probe {
		if err := j.explainHang(ctx, cause); err != nil {
			return err
		}
	}
	if !j.run.Spec.HasLauncher() { // Under a launcher the cause is settled, and may have a node from the log.
		verdict.Attribute(cause, &j.run.Spec)
	}
	j.findReportedLine(ctx, cause)
	noteIgnoredPaths(cause, j.allocations)
	attempt.Outcome = spec.Failed
	attempt.Reason = verdict.Summarise(cause)
	failure, err := j.locateFailure(ctx)
	j.failure = failure
	return err
}

// stoppedTooLate reports whether a preemption or a timer came after all the
// ranks had ended well, as can happen while the server is down.
func (j *judgement) stoppedTooLate() bool {
	preempted := j.attempt.Outcome == spec.Queued && !requeuedItself(j.attempt)
	timedOut := j.attempt.Outcome == spec.Failed && isTimer(j.attempt.Fault)
	if !preempted && !timedOut {
		return false
	}
	return !slices.ContainsFunc(j.ranks, func(p store.Process) bool { return p.Exit == nil || p.Exit.Code != 0 || p.Exit.Stopped })
}

// forgiveStop undoes a preemption or a timer. A fault that was found after the timer still fails the attempt.
func forgiveStop(attempt *store.Attempt) {
	if attempt.Outcome == spec.Failed {
		attempt.Fault = attempt.Cause
		if attempt.Fault != nil {
			return
		}
	}
	attempt.Outcome = ""
}

// firstCause is why the attempt failed.
func (j *judgement) firstCause() *spec.Cause {
	if j.faultExplainsAll() {
		return j.attempt.Fault
	}
	nodes := nodesOf(j.allocations)
	endings := make([]verdict.Ending, len(j.ranks))
	for i, p := range j.ranks {
		endings[i] = verdict.Ending{Rank: p.Rank, Node: p.Node, Exit: p.Exit, Reported: p.Reported, Nodes: nodes}
		if j.readings[i] != nil {
			endings[i].TakeLog(&j.readings[i].Failures)
		}
	}
	var fault *verdict.Fault
	if j.attempt.Fault != nil {
		fault = &verdict.Fault{Cause: *j.attempt.Fault, At: j.attempt.FoundAt.Time()}
	}
	if cause := j.causeInStep(fault); cause != nil {
		return cause
	}
	if cause := verdict.FirstCause(&j.run.Spec, fault, endings); cause != nil {
		return cause
	}
	return &spec.Cause{Code: spec.CauseExit, Evidence: j.attempt.Reason, Advice: "Read the logs of the run and of its workers."}
}

// faultExplainsAll reports whether the ranks' own endings add nothing. A node's fault
// explains whatever its ranks met, and a diagnosis's result covers the ranks that crashed.
func (j *judgement) faultExplainsAll() bool {
	fault := j.attempt.Fault
	if fault == nil {
		return false
	}
	diagnosed := j.run.Kind == spec.KindDiagnose && (j.run.Suspects != nil || fault.Code == spec.CauseBadNode)
	return diagnosed || fault.Code == spec.CauseNodeFault
}

// quoteUnexplainedExit adds the rank's last line to a cause that has only its exit code.
func (j *judgement) quoteUnexplainedExit(ctx context.Context, cause *spec.Cause) error {
	unexplained := cause.Code == spec.CauseExit || cause.Code == spec.CauseKilled
	if !unexplained || cause.Rank == nil || cause.Line != 0 {
		return nil
	}
	return j.quoteLastLine(ctx, cause)
}
