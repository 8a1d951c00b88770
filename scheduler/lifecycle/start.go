package lifecycle

import (
	"context"
	"crypto/rand"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"ringside/scheduler/placement"
	"ringside/spec"
	"ringside/store"
	"ringside/wire"
)

// Placement is where a run's next attempt goes.
type Placement struct {
	Device      spec.DeviceKind
	Allocations []placement.Allocation // in rank order
	Nodes       []*store.Node          // in the same order
	Layout      *wire.Layout           // nil for a built-in run
	Loan        *placement.Loan        // nil unless the run backfills
	// SharedDir, unless it is empty, is where the run gets a lasting folder.
	SharedDir string
}

// Start stores a queued run's next attempt, which takes its slots and tells its nodes.
func Start(tx *store.Tx, run *store.Run, p Placement) error {
	run.Attempt++
	settleRetry(&run.Retry, p.Allocations)
	run.Retry.Loan = nil
	if p.Loan != nil {
		run.Retry.Loan = &store.Loan{From: p.Loan.From, Until: store.TimeOf(p.Loan.Until)}
	}
	attempt := newAttempt(run, p.Layout, tx.Now)
	allocations := make([]store.Allocation, len(p.Allocations))
	for place, planned := range p.Allocations {
		allocations[place] = newAllocation(&run.Spec, attempt.ID, place, planned)
	}
	if err := tx.AddAttempt(attempt, allocations, ranksOf(&run.Spec, allocations)); err != nil {
		return err
	}
	if run.Attempt > 1 {
		if err := tx.WakeLostAllocations(run.ID); err != nil {
			return err
		}
	} else if p.SharedDir != "" && run.Kind != spec.KindDiagnose {
		run.RunDir = path.Join(p.SharedDir, attempt.RunKey())
	}
	run.State = spec.Starting
	run.Device = p.Device
	run.Reason = "starting " + describeSize(run)
	run.Checks = nil
	run.Fabric = nil
	forgetPulls(run)
	if run.StartedAt == nil {
		run.StartedAt = &tx.Now
	}
	if run.Spec.Preflight {
		run.Reason += ", after a preflight check"
	}
	beginDiagnosis(run, p.Nodes)
	warnOfWorkerWithoutKeep(run, p.Nodes)
	warnOfWorkerWithoutProbe(run, p.Nodes)
	warnOfWorkerWithoutTensorBoard(run, p.Nodes)
	warnOfWorkerWithoutSignal(run, p.Nodes)
	if err := failForPostedNonfinite(tx, run, attempt); err != nil {
		return err
	}
	return tx.SaveRun(run)
}

// failForPostedNonfinite applies on_nonfinite: fail to a NaN that was posted while the run was queued.
func failForPostedNonfinite(tx *store.Tx, run *store.Run, attempt *store.Attempt) error {
	i := slices.IndexFunc(run.Warnings, func(w spec.Cause) bool { return w.Nonfinite() && w.Attempt == attempt.Number })
	if i < 0 || run.Spec.OnNonfinite != spec.NonfiniteFail {
		return nil
	}
	fact := store.Fact{AttemptID: attempt.ID, Warnings: []spec.Cause{run.Warnings[i]}}
	run.Warnings = slices.Delete(run.Warnings, i, i+1)
	return tx.RecordFact(fact)
}

func newAttempt(run *store.Run, layout *wire.Layout, now store.Time) *store.Attempt {
	attempt := &store.Attempt{
		ID:       fmt.Sprintf("%d-%d-%s", run.ID, run.Attempt, strings.ToLower(rand.Text()[:10])),
		RunID:    run.ID,
		Number:   run.Attempt,
		Held:     len(run.Spec.Requires) > 0 || run.Spec.Preflight || run.Spec.Image != "",
		PlacedAt: now,
		Deadline: deadlineOf(&run.Spec, now),
		Layout:   layout,
	}
	if layout != nil {
		attempt.MasterPort = layout.MasterPort
		attempt.Ports = layout.Ports
	}
	return attempt
}

// deadlineOf is nil if the spec has no timeout.
func deadlineOf(s *spec.Spec, placedAt store.Time) *store.Time {
	if s.Timeout == 0 {
		return nil
	}
	return new(placedAt.Add(time.Duration(s.Timeout)))
}

func newAllocation(s *spec.Spec, attemptID string, place int, planned placement.Allocation) store.Allocation {
	allocation := store.Allocation{
		AttemptID: attemptID, Node: planned.Node, Place: place, State: store.AllocationActive,
		Slots: planned.Slots, Resources: planned.Resources,
	}
	if len(planned.Slots) == 0 {
		allocation.SlotlessRanks = s.RanksOn(place)
	}
	if s.CPUs == 0 {
		allocation.UnstatedCPUs = planned.Resources.CPUs
	}
	return allocation
}

// ranksOf lists the processes that an attempt starts with: its trainers or launchers, and then its readers.
func ranksOf(s *spec.Spec, allocations []store.Allocation) (ranks []store.Process) {
	add := func(allocation store.Allocation, localRank int, slots []int, role wire.Role) {
		ranks = append(ranks, store.Process{AttemptID: allocation.AttemptID, Number: len(ranks), Node: allocation.Node,
			Rank: len(ranks), LocalRank: localRank, Slots: slots, Role: role, State: spec.RankPending})
	}
	for _, allocation := range allocations {
		switch {
		case s.Launch == spec.LaunchLeader && allocation.Place > 0:
		case s.Launch == spec.LaunchLeader, s.Launch == spec.LaunchPerNode:
			add(allocation, 0, allocation.Slots, wire.RoleTrainer)
		case allocation.SlotlessRanks > 0:
			for localRank := range allocation.SlotlessRanks {
				add(allocation, localRank, nil, wire.RoleTrainer)
			}
		default:
			for localRank, slot := range allocation.Slots {
				add(allocation, localRank, []int{slot}, wire.RoleTrainer)
			}
		}
	}
	for _, allocation := range allocations {
		for reader := range s.ReadersPerNode {
			add(allocation, allocation.Trainers()+reader, nil, wire.RoleReader)
		}
	}
	return ranks
}

// ExplainStart says why an attempt that is starting has yet to run.
func (m *Manager) ExplainStart(ctx context.Context, attemptID, reason string) error {
	return m.Store.Write(ctx, func(tx *store.Tx) error {
		w, err := loadAttempt(tx, attemptID)
		if err != nil {
			return err
		}
		if w.ended() || w.run.State != spec.Starting || w.run.Reason == reason {
			return nil
		}
		w.run.Reason = reason
		return tx.SaveRun(w.run)
	})
}
