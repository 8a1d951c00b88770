package hang

import (
	"fmt"

	"ringside/spec"
	"ringside/verdict/ranks"
)

// JudgeTimeout is [Judge] for the final snapshot of an attempt that ended because ranks had waited too long.
//
// The rank that held them up may then make a collective in its handler of SIGTERM, as Lightning does.
// That call differs from theirs, but it came too late to be why they waited.
func JudgeTimeout(snapshot ranks.Snapshot) *Verdict {
	verdict := Judge(snapshot, 0)
	if verdict == nil || verdict.Cause.Code != spec.CauseCollectiveMismatch || verdict.Cause.WorldRank == nil {
		return verdict
	}
	odd := newGraph(snapshot).byWorldRank[*verdict.Cause.WorldRank]
	if verdict.Waited < leastFinalWait || odd.waited() >= verdict.Waited/2 {
		return verdict
	}
	verdict.Cause.Code = spec.CauseHang
	verdict.Cause.Evidence = fmt.Sprintf("ranks waited %.0f s for rank %d, which came only at the end: %s",
		verdict.Waited.Seconds(), odd.WorldRank, verdict.Cause.Evidence)
	verdict.Cause.Advice = adviceHeldUp
	return verdict
}
