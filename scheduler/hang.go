package scheduler

import (
	"encoding/json"
	"strconv"

	"ringside/spec"
	"ringside/verdict"
	"ringside/wire"
)

// explainHang lays the blame for a timeout or a stall on the rank whose last collective differs.
func (l *life) explainHang(cause *spec.Cause, e *evidence) error {
	if cause == nil || !l.run.Spec.BuiltIn() {
		return nil
	}
	hang := *cause
	for _, p := range e.ranks { // the first rank to give up makes the others fail with resets, and they may end before it
		if hang.Code == spec.CausePeerUnreachable && p.Reported != nil && p.Reported.Code == spec.CauseCollectiveTimeout {
			hang = *p.Reported
		}
	}
	if hang.Code != spec.CauseCollectiveTimeout && hang.Code != spec.CauseStalled {
		return nil
	}
	values, err := l.tx.Keys(l.attempt.ID, wire.StandstillKeys)
	stands := map[int]wire.Standstill{}
	for _, p := range e.ranks {
		var stand wire.Standstill
		known := json.Unmarshal(values[wire.StandstillKeys+strconv.Itoa(p.Rank)], &stand) == nil && stand.Last != ""
		if known || p.Exit == nil || p.Exit.Stopped { // a rank that ended by itself did not hang
			stands[p.Rank] = stand
		}
	}
	if rank, evidence := verdict.Laggard(stands); evidence != "" {
		cause.Code, cause.Rank, cause.Node, cause.Evidence = hang.Code, &rank, e.ranks[rank].Node, evidence+"; "+hang.Evidence
		cause.Advice = "The others wait for rank " + strconv.Itoa(rank) + ". Read its log and its node's history. If it is only slow, raise the timeout."
	}
	return err
}
