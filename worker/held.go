package worker

import (
	"context"
	"slices"

	"ringside/worker/attempt"
	"ringside/worker/datadir"
)

// setDiscards takes the keys of deleted runs whose files the node may hold.
func (w *worker) setDiscards(keys []string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.discards = keys
	w.mayDiscard.Raise()
}

// discardHeld deletes the held files of deleted runs, until ctx ends.
func (w *worker) discardHeld(ctx context.Context) {
	for {
		select {
		case <-w.mayDiscard:
		case <-ctx.Done():
			return
		}
		var gone []string
		for _, key := range w.dueDiscards() {
			if err := w.removeHeld(key); err != nil {
				w.log.Warn("cannot delete the files of a deleted run", "error", err)
				continue
			}
			gone = append(gone, key)
		}
		if len(gone) == 0 {
			continue
		}
		w.countHeld()
		select {
		case w.discarded <- gone:
		case <-ctx.Done():
		}
	}
}

func (w *worker) removeHeld(runKey string) error {
	for _, dir := range w.node.Held.Folders(runKey) {
		if err := datadir.RemoveAll(dir); err != nil {
			return err
		}
	}
	return nil
}

// dueDiscards leaves out a run that still has an allocation here, which may be about to add files.
func (w *worker) dueDiscards() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(w.discards), func(key string) bool {
		return !datadir.IsFileName(key) || slices.ContainsFunc(w.allocations, func(a *attempt.Allocation) bool { return a.RunKey() == key })
	})
}

// countHeld brings the node's condition up to date with its held files.
func (w *worker) countHeld() {
	w.countingHeld.Lock()
	defer w.countingHeld.Unlock()
	bytes := w.node.Held.Bytes()
	w.mu.Lock()
	defer w.mu.Unlock()
	if bytes != w.condition.HeldBytes {
		w.condition.HeldBytes = bytes
		w.conditionChanged.Raise()
	}
}
