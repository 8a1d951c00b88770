package scheduler

import (
	"slices"
	"time"

	"ringside/scheduler/lifecycle"
	"ringside/scheduler/placement"
	"ringside/spec"
	"ringside/store"
)

// A hold is worked out from the run and its latest attempt's allocations, so a new leader has the same ones.

// refreshAllocations reads those of the run's latest attempt, if a hold or a replacement needs them.
func (t *tracked) refreshAllocations(r store.Reader) error {
	needed := t.mayRestart() || t.Run.Retry.HoldUntil != 0 || t.Run.Retry.Straggler != nil
	if !needed {
		t.allocations = nil
		return nil
	}
	if t.allocations != nil && t.allocatedIn == t.Run.Attempt {
		return nil
	}
	attempt, err := r.CurrentAttempt(t.Run)
	if err != nil {
		return err
	}
	stored, err := r.Allocations(attempt.ID)
	if err != nil {
		return err
	}
	t.allocatedIn = attempt.Number
	t.allocations = make([]placement.Allocation, len(stored))
	for i, allocation := range stored {
		t.allocations[i] = placement.Allocation{Node: allocation.Node, Slots: allocation.Slots, Resources: allocation.Resources}
	}
	return nil
}

// mayRestart reports whether the run's attempt is ending, and another may follow it on the same nodes.
func (t *tracked) mayRestart() bool {
	return t.Attempt != nil && !t.Run.Held() && lifecycle.MayRestart(t.Run, t.Attempt)
}

// allocationsAndSpare lists the latest attempt's slots, and those that will replace a straggler's.
func (t *tracked) allocationsAndSpare() []placement.Allocation {
	all := slices.Clone(t.allocations)
	if straggler := t.Run.Retry.Straggler; straggler != nil && straggler.Spare != "" {
		resources := placement.ResourcesOf(&t.Run.Spec, t.Run.Spec.RanksPerNode, len(straggler.SpareSlots) == 0)
		all = append(all, placement.Allocation{Node: straggler.Spare, Slots: straggler.SpareSlots, Resources: resources})
	}
	return all
}

// hold is what a queued run keeps, or nil.
func (t *tracked) hold(now time.Time) *placement.Hold {
	retry := &t.Run.Retry
	if retry.HoldUntil <= store.TimeOf(now) {
		return nil
	}
	isAvoided := func(a placement.Allocation) bool { return slices.Contains(retry.Avoid, a.Node) }
	return &placement.Hold{Allocations: slices.DeleteFunc(t.allocationsAndSpare(), isAvoided), Until: retry.HoldUntil.Time()}
}

// wantsSpare reports whether the run would replace a straggler's node now.
func (t *tracked) wantsSpare(now time.Time) bool {
	straggler := t.Run.Retry.Straggler
	if straggler == nil || t.Run.State != spec.Running || t.Run.Held() {
		return false
	}
	return straggler.Until == 0 || straggler.Until > store.TimeOf(now)
}

// requestForSpare is how a placed run asks for one more node, with the device that it has now.
func (t *tracked) requestForSpare(now time.Time) placement.Request {
	request := t.request(now)
	sameDevice := t.Run.Spec
	sameDevice.Device = t.Run.Device
	request.Spec = &sameDevice
	request.Hold = &placement.Hold{Allocations: t.allocations}
	return request
}

func (t *tracked) replacement(now time.Time) placement.Replacement {
	replacement := placement.Replacement{Request: t.requestForSpare(now)}
	for _, slow := range t.Run.Retry.Replaced {
		replacement.Slow = append(replacement.Slow, slow.Node)
	}
	return replacement
}
