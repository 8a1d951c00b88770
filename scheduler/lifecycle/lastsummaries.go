package lifecycle

import (
	"ringside/spec"
	"ringside/verdict/hang"
	"ringside/verdict/nonfinite"
	"ringside/verdict/pace"
	"ringside/verdict/ranks"
)

// lastVerdicts is what an attempt's last summaries show. It is zero for an attempt that has none.
type lastVerdicts struct {
	snapshot ranks.Snapshot
	gradient *spec.Cause
	// warnings are those that the watch had no time to give.
	warnings []spec.Cause
}

func (j *judgement) judgeLastSummaries() lastVerdicts {
	last := lastVerdicts{snapshot: j.summaries.Snapshot()}
	last.snapshot.Final = true
	last.warnings = newWarnings(j.run, probeOff(j.summaries, j.run))
	if len(last.snapshot.Ranks) == 0 {
		return last
	}
	last.gradient = fromProbe(nonfinite.Judge(last.snapshot), j.run)
	last.warnings = append(last.warnings, newWarnings(j.run, fromProbe(pace.Judge(last.snapshot), j.run))...)
	if j.run.Spec.OnNonfinite != spec.NonfiniteFail {
		last.warnings = append(last.warnings, newWarnings(j.run, last.gradient)...)
	}
	return last
}

// fatalGradient is the NaN that on_nonfinite fails the attempt for, or nil.
func (j *judgement) fatalGradient() *spec.Cause {
	if j.run.Spec.OnNonfinite != spec.NonfiniteFail {
		return nil
	}
	return j.last.gradient
}

// explainByProbe returns a better cause than the ranks' output gave, if the summaries have one, or else the same.
func (j *judgement) explainByProbe(cause *spec.Cause) *spec.Cause {
	crashed := cause.Code == spec.CauseExit || cause.Code == spec.CausePeerUnreachable
	// The watchdog's lines may also differ for a rank that was held up, which only the probe can tell.
	loggedMismatch := cause.Code == spec.CauseCollectiveMismatch && !j.run.Spec.BuiltIn()
	gaveUp := cause.Code == spec.CauseCollectiveTimeout || cause.Code == spec.CauseStalled || loggedMismatch
	switch {
	case cause.Nonfinite() && j.last.gradient != nil:
		return j.last.gradient
	case cause.Probe:
		return cause
	case (crashed || cause.Code == spec.CauseDeviceAssert) && j.fatalGradient() != nil: // A script or a kernel may stop at a NaN by itself.
		return j.last.gradient
	case !crashed && !gaveUp:
		return cause
	}
	hung := j.lastHang(gaveUp)
	if hung == nil || !explains(hung, cause) {
		return cause
	}
	if gaveUp && hung.Code == spec.CauseHang {
		hung.Code = spec.CauseCollectiveTimeout
		if cause.Code == spec.CauseStalled {
			hung.Code = spec.CauseStalled
		}
	}
	hang.Conclude(hung)
	hung.Evidence += "; " + cause.Evidence
	return hung
}

// explains reports whether a hang or a mismatch is what led to a crash, a timeout or a stall.
func explains(hung, failure *spec.Cause) bool {
	switch {
	case hung.Code == spec.CauseCollectiveMismatch:
		return true
	case failure.Code == spec.CauseExit: // The others waited because that rank crashed.
		return false
	case failure.Code == spec.CausePeerUnreachable, failure.Code == spec.CauseCollectiveMismatch:
		return hung.WorldRank != nil
	}
	return true
}

// lastHang is what the ranks were waiting for. A mismatch at the end is certain. Otherwise a standing
// warning that names a rank comes first, since it is from before any of them gave up.
func (j *judgement) lastHang(gaveUp bool) *spec.Cause {
	standing := j.run.HangWarning()
	var hung *hang.Verdict
	if gaveUp {
		hung = hang.JudgeTimeout(j.last.snapshot)
	} else {
		hung = hang.Judge(j.last.snapshot, 0)
	}
	if hung == nil {
		return standing
	}
	if standing != nil && standing.WorldRank != nil && hung.Cause.Code != spec.CauseCollectiveMismatch {
		return standing
	}
	return fromProbe(&hung.Cause, j.run)
}
