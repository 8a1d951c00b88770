package scheduler

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"ringside/spec"
	"ringside/store"
)

// groupSimulation adds random pipelines to a simulation. It checks them by its own record, and not by the stages.
type groupSimulation struct {
	*simulation
	groups []int64
	after  map[int64][]int64 // the runs that each run needs
	limits []parallelLimit
}

type parallelLimit struct {
	runs []int64
	most int
}

func (s *groupSimulation) submitPipeline() {
	var keys []string
	var needs [][]int
	var limits []int
	for i := range 1 + s.rng.IntN(4) {
		var earlier []int
		var names []string
		for j := range i {
			if s.rng.IntN(2) == 0 {
				earlier = append(earlier, j)
				names = append(names, fmt.Sprint("s", j))
			}
		}
		limit := 1 + s.rng.IntN(2)
		needs = append(needs, earlier)
		limits = append(limits, limit)
		keys = append(keys, fmt.Sprintf("name: s%d, after: [%s], %s, max_parallel: %d, ranks_per_node: %d, priority: %d, preemptible: true, max_restarts: 1",
			i, strings.Join(names, ", "), matrixOf(1+s.rng.IntN(4)), limit, 1+s.rng.IntN(simulatedSlots), s.rng.IntN(3)))
	}
	id := s.submitGroup([]string{"ada", "bob"}[s.rng.IntN(2)], keys...)
	s.groups = append(s.groups, id)

	runsOf := make([][]int64, len(keys))
	for _, run := range must(store.Get(s.Context(), s.Store, func(r store.Reader) ([]store.Run, error) {
		return r.Runs(store.RunFilter{Search: store.RunSearch{Group: id, Sort: "oldest"}})
	})) {
		stage := int(run.Name[1] - '0')
		runsOf[stage] = append(runsOf[stage], run.ID)
		for _, earlier := range needs[stage] {
			s.after[run.ID] = append(s.after[run.ID], runsOf[earlier]...)
		}
	}
	for stage, runs := range runsOf {
		s.limits = append(s.limits, parallelLimit{runs: runs, most: limits[stage]})
	}
}

func (s *groupSimulation) disturbGroups() {
	switch chance := s.rng.IntN(20); {
	case chance < 6 && len(s.unfinished()) < 16:
		s.submitPipeline()
	case chance == 6 && len(s.groups) > 0:
		must(0, s.CancelGroup(s.Context(), s.groups[len(s.groups)-1], "cancelled", false))
	case chance == 7:
		s.view = view{} // as with a new leader
	default:
		s.disturb()
	}
}

func (s *groupSimulation) tickAndCheck() {
	must(0, s.settle(s.Context(), nil))
	s.tick()
	runs := map[int64]store.Run{}
	for _, run := range s.runs() {
		runs[run.ID] = run
	}
	for id, needed := range s.after {
		run := runs[id]
		if strings.HasPrefix(run.Reason, "not started") {
			s.seen["not started"]++
		}
		if run.Attempt == 0 {
			continue
		}
		s.seen["dependent"]++
		for _, other := range needed {
			if runs[other].State != spec.Succeeded || *runs[other].EndedAt > *run.StartedAt {
				s.Fatalf("run %d started before run %d, which is %s, had succeeded", id, other, runs[other].State)
			}
		}
	}
	isIdle := func(id int64) bool { return runs[id].State == spec.Queued || runs[id].State.Ended() }
	for _, limit := range s.limits {
		if placed := slices.DeleteFunc(slices.Clone(limit.runs), isIdle); len(placed) > limit.most {
			s.Fatalf("the runs %v go at once, and max_parallel is %d", placed, limit.most)
		}
	}
}

func TestNothingStartsBeforeItsDependenciesOrStarvesAndMaxParallelHolds(t *testing.T) {
	t.Parallel()
	s := &groupSimulation{simulation: newSimulation(t, 1), after: map[int64][]int64{}}
	for range 120 {
		s.disturbGroups()
		s.tickAndCheck()
	}
	for left := 500; len(s.unfinished()) > 0; left-- {
		if left == 0 {
			t.Fatalf("never ended: %+v", s.unfinished())
		}
		s.clock.advance(retryAfter)
		s.tickAndCheck()
	}
	for _, id := range s.groups {
		group := s.group(id)
		s.seen[string(group.State)]++
		if !group.State.Ended() || group.Counts.Queued != 0 {
			t.Errorf("all runs have ended, and group %d is %+v", id, group)
		}
	}
	for _, event := range []string{"dependent", "not started", "preemption", "loss", "succeeded", "cancelled"} {
		if s.seen[event] == 0 {
			t.Errorf("the simulation was too calm: it had no %q", event)
		}
	}
}
