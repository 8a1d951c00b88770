package lifecycle

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"

	"ringside/spec"
	"ringside/store"
	"ringside/verdict/hang"
	"ringside/wire"
)

// explainHang names the rank that a timeout or a stall is due to, if the evidence singles one out.
func (j *judgement) explainHang(ctx context.Context, cause *spec.Cause) error {
	stalled := cause.Code == spec.CauseStalled
	switch {
	case j.run.Spec.BuiltIn() && (stalled || cause.Code == spec.CauseCollectiveTimeout):
		return j.blameLaggard(ctx, cause)
	case stalled:
		return j.blameByStacks(ctx, cause)
	}
	return nil
}

// blameByStacks goes by the stacks that the workers took of a command's Python processes.
func (j *judgement) blameByStacks(ctx context.Context, cause *spec.Cause) error {
	if j.run.Spec.QuotaSlots() == 1 { // there is no other rank
		cause.Rank = new(0)
		cause.Node = j.ranks[0].Node
		if last := len(j.tasks) - 1; last >= 0 && j.ranUntilStop(j.tasks[last]) {
			cause.Rank = new(j.tasks[last].Number)
		}
		return j.quoteLastLine(ctx, cause)
	}
	var stacks []wire.Stack
	var nodes []string
	for _, allocation := range j.allocations {
		if allocation.Clues == nil {
			continue
		}
		for _, stack := range allocation.Clues.Stacks {
			stacks = append(stacks, stack)
			nodes = append(nodes, allocation.Node)
		}
	}
	odd, evidence := hang.OddStack(stacks)
	if evidence == "" || len(stacks) != j.expectedStacks() {
		cause.Evidence += "; nothing singles out a rank"
		return nil
	}
	cause.WorldRank = hang.WorldRankOf(stacks[odd])
	cause.Node = nodes[odd]
	cause.Evidence += "; " + evidence
	cause.Advice = "The others wait for it. Read its stack among the artifacts under stall/. If it is only slow, raise stall_timeout."
	if j.run.Spec.Launch == spec.LaunchLeader || stacks[odd].Process >= len(j.ranks) {
		return nil // its output is in the leader's log, among the others'
	}
	cause.Rank = &stacks[odd].Process
	return j.quoteLastLine(ctx, cause)
}

// expectedStacks is how many training processes the attempt had when it stalled.
// With fewer stacks the culprit may be missing, and with more the odd one may be a helper process.
func (j *judgement) expectedStacks() int {
	if tasks := j.stoppedTasks(); tasks > 0 {
		return tasks
	}
	if j.run.Spec.Launch != spec.LaunchPerRank {
		return j.run.Spec.Ranks()
	}
	running := 0
	for _, p := range j.ranks {
		if p.Role != wire.RoleReader && !endedByItself(p) {
			running++
		}
	}
	return running
}

func endedByItself(p store.Process) bool { return p.Exit != nil && !p.Exit.Stopped }

// blameLaggard goes by the last collective of each built-in rank.
func (j *judgement) blameLaggard(ctx context.Context, cause *spec.Cause) error {
	values, err := store.Get(ctx, j.manager.Store, func(r store.Reader) (map[string][]byte, error) {
		return r.Keys(j.attempt.ID, wire.StandstillKeys)
	})
	if err != nil {
		return err
	}
	standstills := map[int]wire.Standstill{}
	for _, p := range j.ranks {
		var standstill wire.Standstill
		err := json.Unmarshal(values[wire.StandstillKeys+strconv.Itoa(p.Rank)], &standstill)
		known := err == nil && standstill.Last != ""
		if known || !endedByItself(p) {
			standstills[p.Rank] = standstill
		}
	}
	rank, evidence := hang.Laggard(standstills)
	if evidence == "" {
		return nil
	}
	cause.Rank = &rank
	cause.Node = j.ranks[rank].Node
	cause.Evidence = evidence + "; " + cause.Evidence
	cause.Advice = fmt.Sprintf("The others wait for rank %d. Read its log and its node's history. If it is only slow, raise the timeout.", rank)
	return nil
}
