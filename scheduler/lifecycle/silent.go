package lifecycle

import (
	"context"
	"fmt"
	"slices"
	"time"

	"ringside/spec"
	"ringside/store"
	"ringside/verdict/hang"
	"ringside/verdict/ranks"
)

// silentNode is the cause of an attempt whose ranks have waited out hang_timeout for a node that has been silent as long.
// Neither sign would do alone: ranks train on while their worker is away, and a node that reports can tell what its ranks do.
func (a *watched) silentNode(run *store.Run, summaries store.Summaries, snapshot ranks.Snapshot, now time.Time) *spec.Cause {
	timeout := time.Duration(run.Spec.HangTimeout)
	if timeout == 0 || a.hearingSince.IsZero() || now.Sub(a.hearingSince) < hangSettle {
		return nil
	}
	nodes, waits := hang.Unheard(snapshot, timeout)
	if len(nodes) == 0 {
		return nil
	}
	var silences []time.Duration
	for _, summary := range summaries {
		if slices.Contains(nodes, summary.Name) {
			silences = append(silences, summary.Age)
		}
	}
	silence := slices.Min(silences)
	if silence < timeout {
		return nil
	}
	cause := nodeLost(nodes[0], "")
	who := nodes[0] + " has"
	if len(nodes) > 1 {
		cause.Node = ""
		who = fmt.Sprintf("%s and %s have", nodes[0], spec.Count(len(nodes)-1, "other node"))
	}
	cause.Evidence = fmt.Sprintf("%s, and %s not reported for %.0f s; hang_timeout is %v", waits, who, silence.Seconds(), run.Spec.HangTimeout)
	return &cause
}

// hearsAnyNode reports whether any node of the attempt is heard. While none is, the fault may be this server's.
func hearsAnyNode(summaries store.Summaries) bool {
	return slices.ContainsFunc(summaries, func(s store.Summary) bool { return s.Sent && s.Connected && s.Age < staleAfter })
}

// LeaveAbsentNodes has failed attempts go on without their nodes that have been out of touch since before a time.
// The nodes are not lost by that, so their other runs go on.
func (m *Manager) LeaveAbsentNodes(ctx context.Context, before store.Time) error {
	absent, err := store.Get(ctx, m.Store, func(r store.Reader) ([]store.Allocation, error) { return holdingUpRestarts(r, before) })
	if err != nil || len(absent) == 0 {
		return err
	}
	return m.lead(ctx, func(tx *store.Tx) error {
		absent, err := holdingUpRestarts(tx.Reader, before)
		if err != nil {
			return err
		}
		for _, allocation := range absent {
			node, err := tx.Node(allocation.Node)
			if err != nil {
				return err
			}
			silence := spec.Duration(tx.Now.Time().Sub(node.LastSeen.Time()).Round(time.Second))
			if err := LoseAllocation(tx, allocation, fmt.Sprintf("no word from its worker for %v", silence)); err != nil {
				return err
			}
		}
		return nil
	})
}

// holdingUpRestarts lists the allocations on absent nodes that are not worth the node timeout.
// A run that has no restart left waits for its node's output and files, unless its cause is already a lost node.
func holdingUpRestarts(r store.Reader, before store.Time) (holding []store.Allocation, err error) {
	absent, err := r.AbsentFromFailedAttempts(before)
	if err != nil {
		return nil, err
	}
	for _, allocation := range absent {
		attempt, err := r.Attempt(allocation.AttemptID)
		if err != nil {
			return nil, err
		}
		run, err := r.Run(attempt.RunID)
		if err != nil {
			return nil, err
		}
		mayRestart := run.Retry.Restarts < run.Spec.MaxRestarts && run.Retry.Cancelled == ""
		lostNode := hasFault(attempt, spec.CauseNodeLost)
		outOfTime := hasFault(attempt, spec.CauseTimeLimit)
		if run.Spec.Nodes > 1 && !outOfTime && (mayRestart || lostNode) {
			holding = append(holding, allocation)
		}
	}
	return holding, nil
}
