package scheduler

import (
	"slices"
	"time"

	"ringside/scheduler/placement"
	"ringside/store"
)

// verdictHold is how long an attempt's slots wait for its verdict. The verdict may queue the run
// again or drain a node, so no other run should start there first. A slower one is not worth idle nodes.
const verdictHold = 3 * time.Second

// unjudged is an attempt that has given its slots back, and awaits its verdict.
type unjudged struct {
	doneAt      time.Time
	allocations []store.Allocation
}

// heldUntil counts from leadingSince if that is later, because no verdict is made while no server leads.
func (u *unjudged) heldUntil(leadingSince time.Time) time.Time {
	if leadingSince.After(u.doneAt) {
		return leadingSince.Add(verdictHold)
	}
	return u.doneAt.Add(verdictHold)
}

// refreshUnjudged asks the database, since the cluster's stream does not say when an attempt begins to await its verdict.
func (v *view) refreshUnjudged(r store.Reader) error {
	attempts, err := r.UnjudgedAttempts()
	if err != nil {
		return err
	}
	known := v.unjudged
	v.unjudged = make(map[int64]*unjudged, len(attempts))
	for _, attempt := range attempts {
		doneAt := attempt.DoneAt.Time()
		if u := known[attempt.RunID]; u != nil && u.doneAt.Equal(doneAt) {
			v.unjudged[attempt.RunID] = u
			continue
		}
		allocations, err := r.Allocations(attempt.ID)
		if err != nil {
			return err
		}
		v.unjudged[attempt.RunID] = &unjudged{doneAt, allocations}
	}
	return nil
}

// holdForVerdicts adds the unjudged attempts to a snapshot, as runs that are stopping and
// still have their slots. It leaves out those whose hold is over, which frees their users' quotas too.
// A run that may restart is in the snapshot already, however long its verdict takes.
func (v *view) holdForVerdicts(c *placement.Cluster, leadingSince time.Time) {
	if len(v.unjudged) == 0 {
		return
	}
	c.Nodes = slices.Clone(c.Nodes)
	for runID, u := range v.unjudged {
		until := u.heldUntil(leadingSince)
		if !until.After(c.Now) || v.runs[runID].mayRestart() {
			continue
		}
		running := v.runs[runID].running()
		running.Stopping = true
		running.EndsBy = until
		c.Running = append(c.Running, running)
		for _, allocation := range u.allocations {
			if i, known := placement.FindNode(c.Nodes, allocation.Node); known {
				holdAgain(&c.Nodes[i], runID, allocation)
			}
		}
	}
}

// holdAgain gives a run what is free of an allocation. It copies the node's lists, which the view shares.
func holdAgain(node *placement.Node, runID int64, allocation store.Allocation) {
	free := slices.DeleteFunc(slices.Clone(node.Free), func(slot int) bool { return slices.Contains(allocation.Slots, slot) })
	held := placement.Holding{Run: runID, Slots: len(node.Free) - len(free)}
	if allocation.State == store.AllocationDone {
		held.Resources = allocation.Resources
	}
	if held.Slots == 0 && held.Resources.IsZero() {
		return
	}
	node.Free = free
	node.Held = append(slices.Clone(node.Held), held)
}

// nextRelease is how long until the next hold is over.
func (v *view) nextRelease(now, leadingSince time.Time) time.Duration {
	wait := idleFor
	for _, u := range v.unjudged {
		if until := u.heldUntil(leadingSince); until.After(now) {
			wait = min(wait, until.Sub(now))
		}
	}
	return wait
}
