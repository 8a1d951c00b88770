package scheduler

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"ringside/scheduler/lifecycle"
	"ringside/scheduler/placement"
	"ringside/spec"
	"ringside/store"
)

// nodeTest is a test with the nodes that are kept out for it.
type nodeTest struct {
	store.NodeTest
	nodes []string
}

// keepOut shows all that is free of a node that is being tested as held by its diagnosis.
func keepOut(node *placement.Node, test *store.NodeTest) {
	node.Held = append(node.Held, placement.Holding{Run: test.Diagnosis, Slots: len(node.Free), Resources: node.Offered})
	node.Free = nil
}

// tests lists those that keep nodes out, in the order of their first nodes.
func (v *view) tests() []*nodeTest {
	var tests []*nodeTest
	for _, name := range slices.SortedFunc(maps.Keys(v.suspects), placement.CompareNames) {
		test := *v.suspects[name].Test
		i := slices.IndexFunc(tests, func(t *nodeTest) bool { return t.NodeTest == test })
		if i < 0 {
			i = len(tests)
			tests = append(tests, &nodeTest{NodeTest: test})
		}
		tests[i].nodes = append(tests[i].nodes, name)
	}
	return tests
}

// releaseSuspects ends the tests that are over, and drops those without which a restart could be placed.
// If it has released any node, the plan is out of date.
func (s *Scheduler) releaseSuspects(ctx context.Context, cluster placement.Cluster, plan []placement.Decision) (released bool, err error) {
	for _, test := range s.view.tests() {
		var release func(*store.Tx) error
		switch {
		case test.Diagnosis != 0 && s.view.isOver(test, cluster.Now):
			release = func(tx *store.Tx) error { return lifecycle.EndTest(tx, test.nodes, test.NodeTest) }
		case test.Diagnosis == 0 && test.Yields && s.view.standsInTheWay(test, cluster, plan):
			release = func(tx *store.Tx) error {
				return lifecycle.SkipTest(tx, test.nodes, "the run had no other node to start again on")
			}
		default:
			continue
		}
		if err := s.lead(ctx, release); err != nil {
			return released, fmt.Errorf("end the test of %s: %w", test.nodes[0], err)
		}
		released = true
	}
	return released, nil
}

// isOver reports whether a test's diagnosis has ended, has lost its slots, or is out of time.
func (v *view) isOver(test *nodeTest, now time.Time) bool {
	diagnosis := v.runs[test.Diagnosis]
	return diagnosis == nil || diagnosis.Attempt == nil || !test.Until.Time().After(now)
}

// standsInTheWay reports whether the run that blamed a node waits, and would start if it could have that node.
func (v *view) standsInTheWay(test *nodeTest, cluster placement.Cluster, plan []placement.Decision) bool {
	waits := func(d placement.Decision) bool { return d.Run == test.Run && d.Allocations == nil }
	if !slices.ContainsFunc(plan, waits) {
		return false
	}
	suspect := *v.suspects[test.nodes[0]]
	suspect.Test = nil
	i, _ := placement.FindNode(cluster.Nodes, suspect.Name)
	cluster.Nodes = slices.Clone(cluster.Nodes)
	cluster.Nodes[i] = placementNode(&suspect)
	starts := func(d placement.Decision) bool { return d.Run == test.Run && d.Allocations != nil }
	return slices.ContainsFunc(placement.Plan(cluster), starts)
}

// startTests starts the diagnoses that are due, on slots that the plan has left free. So they wait for no run, and preempt none.
// It returns how long until a test is out of time.
func (s *Scheduler) startTests(ctx context.Context, cluster placement.Cluster, plan []placement.Decision) (time.Duration, error) {
	wait := idleFor
	for _, test := range s.view.tests() {
		wait = min(wait, max(test.Until.Time().Sub(cluster.Now), 0))
		if test.Diagnosis != 0 {
			continue
		}
		idle := idleAfterPlan(test, cluster, plan)
		if err := s.lead(ctx, func(tx *store.Tx) error { return s.startTest(tx, test, idle) }); err != nil {
			return wait, fmt.Errorf("test %s: %w", test.nodes[0], err)
		}
	}
	return wait, nil
}

// idleAfterPlan names the nodes that a test may borrow as peers. There are none while another run waits for slots.
func idleAfterPlan(test *nodeTest, cluster placement.Cluster, plan []placement.Decision) (names []string) {
	awaitsSlots := func(d placement.Decision) bool { return d.Reserves && (d.Run != test.Run || !test.Network) }
	if !test.WantsPeers || slices.ContainsFunc(plan, awaitsSlots) {
		return nil
	}
	kept := map[string]bool{}
	for _, run := range cluster.Running {
		for _, allocation := range run.Keeps {
			kept[allocation.Node] = true
		}
	}
	for _, node := range cluster.Nodes {
		if len(node.Held) == 0 && len(node.Free) > 0 && !kept[node.Name] {
			names = append(names, node.Name)
		}
	}
	return names
}

// startTest runs a diagnosis on those of a test's nodes that have a free slot.
func (s *Scheduler) startTest(tx *store.Tx, test *nodeTest, idle []string) error {
	suspects, err := tx.NodesNamed(test.nodes)
	if err != nil {
		return err
	}
	var nodes []*store.Node
	var tested, skipped []string
	for i := range suspects {
		node := &suspects[i]
		if !canBeTested(node, test.Device) {
			skipped = append(skipped, node.Name)
			continue
		}
		nodes = append(nodes, node)
		tested = append(tested, node.Name)
	}
	if err := lifecycle.SkipTest(tx, skipped, "it offered no slot"); err != nil {
		return err
	}
	if len(nodes) == 0 {
		return lifecycle.StopWaiting(tx, test.NodeTest, nil)
	}
	peers, err := s.choosePeers(tx.Reader, test, nodes, idle)
	if err != nil {
		return err
	}
	started := test.NodeTest
	started.Diagnosis, err = startDiagnosis(tx, test, append(peers, nodes...)) // The first node leads, so it is best not a suspect.
	if err != nil {
		return err
	}
	return lifecycle.NoteTest(tx, tested, started)
}

func canBeTested(node *store.Node, device spec.DeviceKind) bool {
	state, _ := node.State()
	hasDevice := device == spec.DeviceCPU || node.Device == device
	return state == spec.NodeReady && node.Connected && hasDevice && len(node.Free()) > 0
}

// choosePeers adds idle nodes like the suspects, the nearest first, until there are enough to locate a fault between nodes.
func (s *Scheduler) choosePeers(r store.Reader, test *nodeTest, suspects []*store.Node, idle []string) (peers []*store.Node, err error) {
	const enough = 3
	if len(suspects) >= enough {
		return nil, nil
	}
	nodes, err := r.NodesNamed(idle)
	if err != nil {
		return nil, err
	}
	like := suspects[0]
	var near, far []*store.Node
	for i := range nodes {
		node := &nodes[i]
		switch {
		case !canBeTested(node, test.Device) || node.Test != nil || node.InUse() || modelOf(node) != modelOf(like):
		case node.Labels[s.Topology] == like.Labels[s.Topology]:
			near = append(near, node)
		default:
			far = append(far, node)
		}
	}
	peers = slices.Concat(near, far)
	return peers[:min(len(peers), enough-len(suspects))], nil
}

// modelOf is empty for a node without accelerators.
func modelOf(node *store.Node) string {
	if len(node.Devices) == 0 {
		return ""
	}
	return node.Devices[0].Name
}

// startDiagnosis submits and places a diagnosis of the nodes' free GPUs, or of one CPU slot on each. It returns the run's id.
func startDiagnosis(tx *store.Tx, test *nodeTest, nodes []*store.Node) (int64, error) {
	placed := lifecycle.Placement{Device: test.Device, Nodes: nodes}
	offer := spec.NodeOffer{Device: test.Device}
	for _, node := range nodes {
		slots := node.Free()
		if test.Device == spec.DeviceCPU {
			slots = slots[:1]
		}
		placed.Allocations = append(placed.Allocations, placement.Allocation{Node: node.Name, Slots: slots})
		offer.Hosts = append(offer.Hosts, node.Name)
		offer.HostSlots = append(offer.HostSlots, len(slots))
	}
	name := fmt.Sprintf("%.150s after run %d", test.nodes[0], test.Run)
	if test.Network {
		name = fmt.Sprintf("network of run %d", test.Run)
	}
	text := fmt.Appendf(nil, "{kind: diagnose, name: %q, timeout: %v, grace: 2s, diagnose: {drain: true%s}}",
		name, lifecycle.TestLimit(test.Device), sizesFor(test.Device, nodes[0]))
	doc, err := spec.Parse(text, offer.Overrides()...)
	if err != nil {
		return 0, err
	}
	run, err := submit(tx, TimerUser, doc, "")
	if err != nil {
		return 0, err
	}
	run.Retry.TestsSuspects = true
	return run.ID, lifecycle.Start(tx, run, placed)
}

// sizesFor shrinks a diagnosis's messages and matrices for a GPU with little memory. It is empty if the defaults fit.
func sizesFor(device spec.DeviceKind, node *store.Node) string {
	const roomy = 2 << 30
	if device != spec.DeviceCUDA || len(node.Devices) == 0 {
		return ""
	}
	memory := node.Devices[0].MemoryBytes
	if memory < 1<<20 || memory >= roomy { // The first is a size that the driver did not tell.
		return ""
	}
	bytes := memory / 256
	return fmt.Sprintf(", bytes: %d, matrix: %d", bytes, int(math.Sqrt(float64(bytes)/16)))
}
