package scheduler

import (
	"encoding/json"
	"strconv"

	"ringside/spec"
	"ringside/verdict"
	"ringside/wire"
)

// explainHang names the rank that a timeout or a stall is due to, if the evidence singles one out.
func (l *life) explainHang(cause *spec.Cause, e *evidence) error {
	switch {
	case l.run.Spec.BuiltIn():
		return l.blameLaggard(cause, e)
	case cause.Code == spec.CauseStalled:
		return l.blameByStacks(cause, e)
	}
	return nil
}

// blameByStacks goes by the stacks that the workers took of a command's Python processes.
func (l *life) blameByStacks(cause *spec.Cause, e *evidence) error {
	var stacks []wire.Stack
	var nodes []string
	for _, allocation := range e.allocations {
		if allocation.Clues == nil {
			continue
		}
		for _, stack := range allocation.Clues.Stacks {
			stacks = append(stacks, stack)
			nodes = append(nodes, allocation.Node)
		}
	}
	odd, evidence := verdict.OddStack(stacks)
	switch {
	case l.run.Spec.QuotaSlots() == 1: // there is no other
		cause.Rank = new(0)
		cause.Node = e.ranks[0].Node
		return l.addLastLine(cause)
	case evidence == "" || len(stacks) != l.expectedStacks(e):
		cause.Evidence += "; nothing singles out a rank"
		return nil
	}
	cause.Node = nodes[odd]
	cause.Evidence += "; " + evidence
	cause.Advice = "The others wait for it. Read its stack among the artifacts under stall/. If it is only slow, raise stall_timeout."
	if l.run.Spec.Launch == spec.LaunchLeader || stacks[odd].Process >= len(e.ranks) {
		return nil // its output is in the leader's log, among the others'
	}
	cause.Rank = &stacks[odd].Process
	return l.addLastLine(cause)
}

// expectedStacks is how many training processes the attempt had when it stalled. One with no stack could be the culprit, and one too many is no rank.
func (l *life) expectedStacks(e *evidence) int {
	if l.run.Spec.Launch != spec.LaunchPerRank {
		return l.run.Spec.Ranks()
	}
	running := 0
	for _, p := range e.ranks {
		if p.Role != wire.RoleReader && (p.Exit == nil || p.Exit.Stopped) {
			running++
		}
	}
	return running
}

// blameLaggard goes by the last collective of each built-in rank.
func (l *life) blameLaggard(cause *spec.Cause, e *evidence) error {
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
