package worker

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"ringside/wire"
	"ringside/worker/keep"
	"ringside/worker/supervisor"
)

// adopt takes over the allocations that an earlier worker left in the data folder.
// They run on untouched until the first assignment says what is to become of them.
func (w *worker) adopt(ctx context.Context) error {
	entries, err := os.ReadDir(w.folder.allocations())
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if !entry.IsDir() {
			continue
		}
		dir := filepath.Join(w.folder.allocations(), entry.Name())
		client, records, err := supervisor.Adopt(ctx, dir)
		if err != nil {
			return fmt.Errorf("adopt a share: %w", err)
		}
		if len(records) == 0 { // it never started
			if err := removeAll(dir); err != nil {
				w.log.Warn("cannot delete a share's folder", "error", err)
			}
			continue
		}
		s := w.newAllocation(ctx, entry.Name())
		if plan, err := keep.ReadPlan(s.path(planFile)); err == nil {
			s.runKey = plan.RunKey
		}
		for _, r := range records {
			s.Apply(r)
		}
		w.mu.Lock()
		w.allocations = append(w.allocations, s)
		w.mu.Unlock()
		w.tasks.Go(func() { s.live(ctx, client) })
	}
	return nil
}

// assign makes the allocations match the server's list.
func (w *worker) assign(ctx context.Context, assigned []wire.Allocation) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.assigned = slices.DeleteFunc(assigned, func(want wire.Allocation) bool {
		unfit := !isFileName(want.AttemptID)
		if unfit {
			w.log.Error("ignoring a share whose id is no file name", "attempt", want.AttemptID)
		}
		return unfit
	})
	w.reconcile(ctx)
}

// reconcile needs the lock.
func (w *worker) reconcile(ctx context.Context) {
	wanted := make(map[string]*wire.Allocation, len(w.assigned))
	for i := range w.assigned {
		wanted[w.assigned[i].AttemptID] = &w.assigned[i]
	}
	for _, s := range w.allocations {
		s.update(wanted[s.id])
		delete(wanted, s.id)
	}
	for _, listed := range w.assigned {
		if want := wanted[listed.AttemptID]; want != nil {
			delete(wanted, want.AttemptID)
			s := w.newAllocation(ctx, want.AttemptID)
			s.update(want)
			w.allocations = append(w.allocations, s)
			w.tasks.Go(func() { s.live(ctx, nil) })
		}
	}
	w.changed.raise()
}

// forget removes an allocation whose folder is gone.
func (w *worker) forget(ctx context.Context, gone *allocation) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.allocations = slices.DeleteFunc(w.allocations, func(s *allocation) bool { return s == gone })
	if slices.ContainsFunc(w.assigned, func(want wire.Allocation) bool { return want.AttemptID == gone.id }) {
		w.reconcile(ctx) // it came back while it was being ended
	}
	w.mayDiscard.raise()
	w.changed.raise()
}

// blocked reports whether an older share still holds one of the slots that s is
// to use, as a stale attempt does on a node that was lost. It needs the lock.
func (w *worker) blocked(s *allocation) bool {
	for _, older := range w.allocations[:slices.Index(w.allocations, s)] {
		for slot := range older.slots {
			if !older.vacated && s.slots[slot] {
				return true
			}
		}
	}
	return false
}

// vacate frees the slots of an allocation that has no process left.
func (w *worker) vacate(s *allocation) {
	w.mu.Lock()
	defer w.mu.Unlock()
	s.vacated = true
	for _, other := range w.allocations {
		other.changed.raise()
	}
}
