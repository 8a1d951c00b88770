package worker

import (
	"context"
	"os"
	"slices"

	"ringside/wire"
	"ringside/worker/attempt"
	"ringside/worker/datadir"
)

// adopt takes over the allocations that an earlier worker left in the data folder.
// They run on untouched until the first assignment says what is to become of them.
func (w *worker) adopt(ctx context.Context) error {
	entries, err := os.ReadDir(w.node.Folder.Allocations())
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if !entry.IsDir() {
			continue
		}
		allocation, err := w.node.Adopt(ctx, w, entry.Name())
		if err != nil {
			return err
		}
		if allocation != nil {
			w.mu.Lock()
			w.start(ctx, allocation)
			w.mu.Unlock()
		}
	}
	return nil
}

// assign takes the server's list of allocations.
func (w *worker) assign(ctx context.Context, assigned []wire.Allocation) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.assigned = slices.DeleteFunc(assigned, func(want wire.Allocation) bool {
		if datadir.IsFileName(want.AttemptID) {
			return false
		}
		w.log.Error("ignoring an allocation whose id is not a file name", "attempt", want.AttemptID)
		return true
	})
	w.reconcile(ctx)
}

// reconcile makes the allocations match the server's list. The caller holds the lock.
func (w *worker) reconcile(ctx context.Context) {
	wanted := make(map[string]*wire.Allocation, len(w.assigned))
	for i := range w.assigned {
		wanted[w.assigned[i].AttemptID] = &w.assigned[i]
	}
	for _, allocation := range w.allocations {
		allocation.Update(wanted[allocation.ID()])
		delete(wanted, allocation.ID())
	}
	for _, listed := range w.assigned {
		want := wanted[listed.AttemptID]
		if want == nil {
			continue
		}
		delete(wanted, want.AttemptID)
		allocation := w.node.New(ctx, w, want.AttemptID)
		allocation.Update(want)
		w.start(ctx, allocation)
	}
	w.changed.Raise()
}

// start adds an allocation and runs it. The caller holds the lock.
func (w *worker) start(ctx context.Context, allocation *attempt.Allocation) {
	w.allocations = append(w.allocations, allocation)
	w.tasks.Go(func() {
		allocation.Run(ctx)
		if ctx.Err() == nil {
			w.forget(ctx, allocation)
		}
	})
}

// forget removes an allocation that has ended and has left the assignment.
func (w *worker) forget(ctx context.Context, gone *attempt.Allocation) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.allocations = slices.DeleteFunc(w.allocations, func(a *attempt.Allocation) bool { return a == gone })
	if slices.ContainsFunc(w.assigned, func(want wire.Allocation) bool { return want.AttemptID == gone.ID() }) {
		w.reconcile(ctx) // it was assigned again while it was ending
	}
	w.mayDiscard.Raise()
	w.changed.Raise()
}
