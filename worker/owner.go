package worker

import (
	"slices"

	"ringside/worker/attempt"
)

// The methods in this file are all that an allocation may ask of its worker.
var _ attempt.Owner = (*worker)(nil)

// StatusChanged has the session send a report.
func (w *worker) StatusChanged() { w.changed.Raise() }

// Blocked reports whether an older allocation still holds one of the slots that
// allocation needs. That happens when a lost node returns with a stale attempt.
func (w *worker) Blocked(allocation *attempt.Allocation) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	needed := allocation.Slots()
	for _, older := range w.allocations[:slices.Index(w.allocations, allocation)] {
		for _, slot := range older.Slots() {
			if slices.Contains(needed, slot) {
				return true
			}
		}
	}
	return false
}

// SlotsFreed wakes the allocations, since any of them may be waiting for those slots.
func (w *worker) SlotsFreed() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, allocation := range w.allocations {
		allocation.Wake()
	}
}

// HeldFilesChanged updates the node's condition.
func (w *worker) HeldFilesChanged() { w.countHeld() }

// Address is the node's address, as last agreed with the server.
func (w *worker) Address() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.address
}

// ServerRevision implements [attempt.Owner].
func (w *worker) ServerRevision() int { return int(w.serverRevision.Load()) }
