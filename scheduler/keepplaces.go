package scheduler

import (
	"ringside/scheduler/placement"
	"ringside/store"
)

// keepPlaces puts each node that a restarting run, or one with kept files, has had before in the place that it had.
// Kept files go by place, so such a node gets its own, and a new one those of the node that it replaces.
func keepPlaces(r store.Reader, run *store.Run, allocations []placement.Allocation) ([]placement.Allocation, error) {
	if run.Attempt == 0 || len(allocations) == 1 || len(run.Spec.Hosts) > 0 {
		return allocations, nil
	}
	earlier, err := placesToKeep(r, run)
	if err != nil || len(earlier) == 0 {
		return allocations, err
	}
	unplaced := map[string]placement.Allocation{}
	for _, allocation := range allocations {
		unplaced[allocation.Node] = allocation
	}
	placed := make([]placement.Allocation, len(allocations))
	for _, before := range earlier {
		if allocation, waits := unplaced[before.Node]; waits && placed[before.Place].Node == "" {
			placed[before.Place] = allocation
			delete(unplaced, before.Node)
		}
	}
	free := 0
	for _, allocation := range allocations {
		if _, waits := unplaced[allocation.Node]; !waits {
			continue
		}
		for placed[free].Node != "" {
			free++
		}
		placed[free] = allocation
	}
	return placed, nil
}

// placesToKeep lists earlier allocations, those of the latest attempt first.
func placesToKeep(r store.Reader, run *store.Run) ([]store.Allocation, error) {
	hasOverlay, err := r.HasOverlay(&store.Attempt{RunID: run.ID, Number: run.Attempt + 1})
	if err != nil {
		return nil, err
	}
	if hasOverlay || len(run.HeldFiles) > 0 {
		return r.EarlierPlaces(run.ID)
	}
	if run.Retry.HoldUntil == 0 {
		return nil, nil
	}
	attempt, err := r.CurrentAttempt(run)
	if err != nil {
		return nil, err
	}
	return r.Allocations(attempt.ID)
}
