package scheduler

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"ringside/internal/testenv"
	"ringside/spec"
	"ringside/store"
	"ringside/wire"
)

// fate is what an attempt meets.
type fate string

const (
	finishes  fate = "finishes"
	isKilled  fate = "killed"
	raises    fate = "raises"
	hangs     fate = "hangs"
	lags      fate = "lags"
	claimsECC fate = "claims-ecc" // It prints a hardware error that is none.
	// breaksAtFirst is a program's, whose first attempt raises on any node.
	breaksAtFirst fate = "breaks-at-first"
)

const (
	faultyNodes = 6
	faultySlots = 2
	// mostReplacements is lifecycle's bound.
	mostReplacements = 8
)

// course is the fate of one attempt.
type course struct {
	fate    fate
	culprit string
	ticks   int      // until it comes about
	lost    []string // nodes
}

// faultSimulation plays users whose runs meet faults, and the workers of their nodes. A run's name
// is the fate that its program meets wherever it runs, and that of a sound program is "finishes".
type faultSimulation struct {
	suspectsCluster
	rng *rand.Rand
	// stormy says that sound programs meet faults too, that nodes are lost, and that badNode kills its ranks.
	stormy  bool
	away    map[string]int     // ticks until a node is back
	courses map[string]*course // by attempt
	seen    map[string]int     // events, to show that the simulation had them
}

const badNode = "n2"

func newFaultSimulation(t *testing.T, seed uint64, stormy bool) *faultSimulation {
	return &faultSimulation{
		suspectsCluster: newSuspectsCluster(t, faultyNodes, faultySlots), rng: rand.New(rand.NewPCG(seed, 1)), stormy: stormy,
		away: map[string]int{}, courses: map[string]*course{}, seen: map[string]int{},
	}
}

func pick[T any](rng *rand.Rand, choices ...T) T { return choices[rng.IntN(len(choices))] }

func (s *faultSimulation) submitAny() {
	programs := []fate{raises, isKilled, hangs, claimsECC, lags, breaksAtFirst, finishes}
	program := programs[s.seen["submission"]%len(programs)]
	s.seen["submission"]++
	if s.stormy && s.rng.IntN(3) > 0 {
		program = finishes
	}
	kind := fmt.Sprintf("kind: command, command: %s", program)
	if program == lags || program == finishes {
		kind = "kind: train, train: {model: repeated_mlp}, on_straggler: replace"
	}
	restarts := fmt.Sprintf("max_restarts: %d, restart_on: %s", 1+s.rng.IntN(3), pick(s.rng, "any", "faults"))
	if program == raises {
		restarts = "max_restarts: 10, restart_on: faults"
	}
	text := fmt.Appendf(nil, "{%s, name: %s, nodes: %d, ranks_per_node: %d, priority: %d, %s}",
		kind, program, 1+s.rng.IntN(3), 1+s.rng.IntN(faultySlots), s.rng.IntN(3), restarts)
	must(s.Submit(s.Context(), pick(s.rng, "ada", "bob", "cy"), must(spec.Parse(text)), ""))
}

func (s *faultSimulation) disturb() {
	if len(s.unfinished()) < 6 {
		s.submitAny()
	}
	node := fmt.Sprint("n", 1+s.rng.IntN(faultyNodes))
	if s.stormy && s.rng.IntN(6) == 0 && s.away[node] == 0 {
		s.away[node] = 2 + s.rng.IntN(4)
		s.lose(node)
		s.seen["loss"]++
	}
}

func (s *faultSimulation) tick() {
	s.awaitVerdicts()
	s.schedule()
	for _, run := range s.runs(spec.Starting, spec.Running, spec.Stopping) {
		s.work(&run)
		s.awaitVerdicts() // so that a seed always plays out alike
	}
	for i := range faultyNodes {
		node := fmt.Sprint("n", i+1)
		if s.away[node] == 1 {
			s.comeBack(node)
		}
		s.away[node] = max(s.away[node]-1, 0)
	}
}

type slotOf struct {
	node string
	slot int
}

// schedule runs a cycle, in which no first attempt may take what a restarting run keeps.
// In some cycles every back-off is over, and in the others none is.
func (s *faultSimulation) schedule() {
	kept := map[slotOf]int64{}
	for _, run := range s.runs(spec.Queued, spec.Stopping) {
		for _, allocation := range s.soundAllocations(&run) {
			for _, slot := range allocation.Slots {
				kept[slotOf{allocation.Node, slot}] = run.ID
			}
		}
	}
	waiting := s.runs(spec.Queued)
	shift := pick(s.rng, 0, -time.Hour)
	s.clock.advance(shift)
	must(s.cycle(s.Context()))
	s.clock.advance(-shift)
	for _, before := range waiting {
		if before.Attempt > 0 {
			continue
		}
		if s.run(before.ID).Attempt == 0 {
			s.seen["wait beside a hold"] += min(len(kept), 1)
			continue
		}
		for _, allocation := range s.allocations(before.ID) {
			for _, slot := range allocation.Slots {
				if keeper := kept[slotOf{allocation.Node, slot}]; keeper != 0 && !s.isPlacedAgain(keeper, waiting) {
					s.Fatalf("run %d took slot %d of %s, which run %d kept", before.ID, slot, allocation.Node, keeper)
				}
			}
		}
	}
}

// isPlacedAgain reports whether one of the runs that waited has started.
func (s *faultSimulation) isPlacedAgain(id int64, waiting []store.Run) bool {
	return s.run(id).State == spec.Starting && slices.ContainsFunc(waiting, func(run store.Run) bool { return run.ID == id })
}

// soundAllocations is what a run that is stopping or queued should keep, by the simulation's own account.
func (s *faultSimulation) soundAllocations(run *store.Run) []store.Allocation {
	outOfRestarts := run.State == spec.Stopping && run.Retry.Restarts == run.Spec.MaxRestarts
	if run.Attempt == 0 || run.Kind == spec.KindDiagnose || outOfRestarts {
		return nil
	}
	return slices.DeleteFunc(s.allocations(run.ID), func(a store.Allocation) bool {
		c := s.courses[a.AttemptID]
		return c == nil || a.Node == c.culprit || slices.Contains(c.lost, a.Node)
	})
}

func (s *faultSimulation) courseOf(run *store.Run, allocations []store.Allocation) *course {
	id := allocations[0].AttemptID
	if s.courses[id] != nil {
		return s.courses[id]
	}
	c := &course{fate: fate(run.Name), culprit: allocations[len(allocations)-1].Node, ticks: s.rng.IntN(2)}
	switch {
	case c.fate == breaksAtFirst && run.Attempt == 1:
		c.fate = raises
	case c.fate == breaksAtFirst:
		c.fate = finishes
	case c.fate != finishes || !s.stormy:
	case slices.ContainsFunc(allocations, func(a store.Allocation) bool { return a.Node == badNode }):
		c.fate = isKilled
		c.culprit = badNode
	default:
		c.fate = pick(s.rng, finishes, finishes, isKilled, hangs, lags)
		c.culprit = pick(s.rng, allocations...).Node
	}
	s.courses[id] = c
	return c
}

// work plays a tick of a run's attempt. A culprit's node is done a tick before the others.
func (s *faultSimulation) work(run *store.Run) {
	allocations := s.allocations(run.ID)
	for _, a := range allocations {
		if c := s.courses[a.AttemptID]; c != nil && a.State == store.AllocationLost {
			c.lost = append(c.lost, a.Node)
		}
	}
	if run.State == spec.Stopping {
		s.exit(allocations, &wire.Exit{Code: 143, Stopped: true})
		return
	}
	if run.Kind == spec.KindDiagnose {
		s.diagnose(allocations)
		return
	}
	s.exit(allocations, nil)
	c := s.courseOf(run, allocations)
	c.ticks--
	if c.ticks >= 0 {
		return
	}
	place := slices.IndexFunc(allocations, func(a store.Allocation) bool { return a.Node == c.culprit })
	culprit := allocations[place : place+1]
	rank := place * run.Spec.RanksPerNode
	id := allocations[0].AttemptID
	s.seen[string(c.fate)]++
	switch c.fate {
	case finishes:
		s.exit(allocations, &wire.Exit{})
	case isKilled:
		s.exit(culprit, &killed)
	case raises:
		s.print(c.culprit, id, rank, traceback(7, "KeyError: 'label'"))
		s.exit(culprit, &raised)
	case claimsECC:
		s.print(c.culprit, id, rank, traceback(7, "RuntimeError: CUDA error: uncorrectable ECC error encountered"))
		s.exit(culprit, &raised)
	case hangs:
		must(0, s.Lifecycle.FailAttempt(s.Context(), id, spec.Cause{Code: spec.CauseHang, Probe: true, WorldRank: &rank, Node: c.culprit}))
	case lags:
		s.straggle(run.ID, rank)
		c.fate = finishes // unless a spare is found
		c.ticks = 1
	}
}

// exit reports all the processes of the active allocations, as running if exit is nil.
func (s *faultSimulation) exit(allocations []store.Allocation, exit *wire.Exit) {
	for _, a := range allocations {
		if a.State != store.AllocationActive {
			continue
		}
		status := wire.AllocationStatus{AttemptID: a.AttemptID, Done: exit != nil}
		for _, p := range readStore(s.suspectsCluster, func(r store.Reader) ([]store.Process, error) { return r.AllocationProcesses(a) }) {
			status.Processes = append(status.Processes, wire.ProcessStatus{ID: p.Number, PID: 1, Exit: exit})
		}
		s.report(a.Node, status)
	}
}

func (s *faultSimulation) diagnose(allocations []store.Allocation) {
	var faulty []string
	if s.stormy {
		faulty = []string{badNode}
	}
	s.recordDiagnosis(allocations, spec.VerdictWrong, faulty...)
	s.exit(allocations, &wire.Exit{})
	s.seen["diagnosis"]++
}

func (s *faultSimulation) comeBack(node string) {
	s.join(node, faultySlots)
	for _, allocation := range s.assigned(node) {
		s.report(node, wire.AllocationStatus{AttemptID: allocation.AttemptID, Done: true})
	}
}

// play disturbs the cluster for some ticks, lets every run end, and checks how often each has started.
func (s *faultSimulation) play(ticks int) {
	for range ticks {
		s.disturb()
		s.tick()
	}
	for left := 500; len(s.unfinished()) > 0; left-- {
		if left == 0 {
			run := s.unfinished()[0]
			s.Fatalf("run %d never ended; after %d attempts it is %s: %s", run.ID, run.Attempt, run.State, run.Reason)
		}
		s.tick()
	}
	for _, run := range s.runs() {
		replaced := len(run.Retry.Replaced)
		s.seen["replacement"] += replaced
		most := 1 + run.Spec.MaxRestarts + min(replaced, mostReplacements)
		switch {
		case s.stormy:
		case fate(run.Name) == lags:
			most = 2
		case fate(run.Name) == raises && strings.Contains(run.Reason, "not restarted again"):
			s.seen["repeated error"]++
		}
		if run.Attempt > most {
			s.Errorf("run %d (%s) had %d attempts, want at most %d", run.ID, run.Name, run.Attempt, most)
		}
	}
}

func (s *faultSimulation) wantSeen(events ...string) {
	s.Helper()
	for _, event := range events {
		if s.seen[event] == 0 {
			s.Errorf("the simulation had no %q among %v", event, s.seen)
		}
	}
}

// simulateFaults runs a test for one seed or, in its long form, for many seeds and for longer.
func simulateFaults(t *testing.T, stormy bool, test func(s *faultSimulation)) {
	t.Parallel()
	seeds, ticks := uint64(1), 40
	if testenv.Full() {
		seeds, ticks = 6, 300
	}
	for seed := range seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			s := newFaultSimulation(t, seed, stormy)
			s.play(ticks)
			test(s)
		})
	}
}

func TestUnderRandomFaultsRestartsAreBoundedAndKeepTheirNodes(t *testing.T) {
	simulateFaults(t, true, func(s *faultSimulation) {
		s.wantSeen("loss", string(isKilled), string(hangs), string(lags), "diagnosis", "wait beside a hold")
		if s.node(badNode).DrainReason == "" {
			s.Errorf("the bad node is in service; its blames are %+v", s.blames(badNode))
		}
	})
}

func TestBrokenProgramsDrainNoNodeHoweverOftenTheyAreSubmitted(t *testing.T) {
	simulateFaults(t, false, func(s *faultSimulation) {
		s.wantSeen(string(isKilled), string(hangs), string(claimsECC), "diagnosis", "repeated error")
		s.wantDrained()
	})
}
