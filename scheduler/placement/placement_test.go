package placement

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"ringside/spec"
)

var epoch = time.Unix(1e9, 0)

// clusterOf has nodes n1 and up, of 8 GPUs each.
func clusterOf(nodes int) *Cluster {
	c := &Cluster{Now: epoch, Topology: "rack", Quotas: map[string]int{}}
	for i := range nodes {
		c.Nodes = append(c.Nodes, Node{Name: fmt.Sprint("n", i+1), Device: spec.DeviceCUDA, Slots: 8, Indexes: []int{0, 1, 2, 3, 4, 5, 6, 7},
			Free: []int{0, 1, 2, 3, 4, 5, 6, 7}, State: spec.NodeReady, Connected: true, Labels: map[string]string{}})
	}
	return c
}

// hold gives a running run some slots of each of the nodes, which count from 1.
func (c *Cluster) hold(run Running, slots int, nodes ...int) {
	for _, i := range nodes {
		n := &c.Nodes[i-1]
		n.Free = n.Free[slots:]
		n.Held = append(n.Held, Holding{Run: run.Run, Slots: slots})
		run.Slots += slots
	}
	c.Running = append(c.Running, run)
}

func request(id int64, user, keys string) Request {
	doc, err := spec.Parse([]byte("{kind: command, command: x, grace: 0s, " + keys + "}"))
	if err != nil {
		panic(err)
	}
	return Request{Run: id, User: user, Priority: doc.Spec.Priority, Spec: &doc.Spec}
}

// want queues runs 101 and up, as "USER: KEYS", and compares each one's nodes, victims or reason.
func (c *Cluster) want(t *testing.T, pairs ...string) {
	t.Helper()
	for i := 0; i < len(pairs); i += 2 {
		user, keys, _ := strings.Cut(pairs[i], ": ")
		c.Queue = append(c.Queue, request(int64(101+i/2), user, keys))
	}
	plan := Plan(*c)
	if len(plan) != len(c.Queue) {
		t.Fatalf("got %d decisions for %d runs", len(plan), len(c.Queue))
	}
	for _, d := range plan {
		got := d.Reason
		for _, allocation := range d.Allocations {
			got += "@" + allocation.Node
		}
		if d.Preempt != nil {
			got = fmt.Sprint("preempts ", slices.Sorted(slices.Values(d.Preempt)))
		}
		if want := pairs[2*(d.Run-101)+1]; got != want && (d.Reason == "" || !strings.Contains(got, want)) {
			t.Errorf("run %d: %s; want %s", d.Run, got, want)
		}
	}
	c.Queue = nil
}

func TestAWaitingRunSaysWhyAndWhetherItCouldEverFit(t *testing.T) {
	c := clusterOf(4)
	c.hold(Running{Run: 1}, 1, 3)
	c.Nodes[3].State = spec.NodeDrained
	c.Nodes[3].Reason = "Xid 79"
	c.want(t, "a: nodes: 4, ranks_per_node: 8", "waiting for 4 nodes with 8 free GPUs: 2 fit, 1 is busy, 1 is drained (n4: Xid 79)",
		"a: ranks_per_node: 9", "can never fit", "a: hosts: [n2, n9]", "1 has never joined (n9)", "a: hosts: [n2, n1]", "@n2@n1")
}

func TestPackingKeepsWholeNodesFreeAndPrefersOneRack(t *testing.T) {
	c := clusterOf(6)
	for i, rack := range "aaabbc" {
		c.Nodes[i].Labels["rack"] = string(rack)
	}
	c.hold(Running{Run: 1}, 4, 6)
	c.want(t, "a: ranks_per_node: 2", "@n6", "a: nodes: 2, ranks_per_node: 8", "@n4@n5", "a: nodes: 3, ranks_per_node: 2", "@n1@n2@n3")
}

func TestPriorityAndThenFairShareDecide(t *testing.T) {
	c := clusterOf(3)
	c.hold(Running{Run: 1, User: "ada"}, 8, 1)
	c.want(t, "ada: ranks_per_node: 8", "busy", "bob: ranks_per_node: 8", "@n3", "ada: ranks_per_node: 8, priority: 1", "@n2")
}

func TestAQuotaHoldsOnlyItsUserBack(t *testing.T) {
	c := clusterOf(2)
	c.Quotas["ada"] = 6
	c.want(t, "ada: ranks_per_node: 7", "can never start", "ada: ranks_per_node: 4", "@n1", "ada: ranks_per_node: 4", "quota of 6",
		"ada: ranks_per_node: 1", "quota of 6", "bob: ranks_per_node: 8", "@n2")
}

func TestLargeRunIsNotStarvedBySmallOnes(t *testing.T) {
	c := clusterOf(2)
	c.hold(Running{Run: 1}, 1, 1)
	c.want(t, "a: nodes: 2, ranks_per_node: 8, priority: 1", "1 is busy", "b: timeout: 1s", "held for earlier runs")
}

func TestBackfillTakesOnlyWhatCannotDelayTheHead(t *testing.T) {
	c := clusterOf(3)
	c.hold(Running{Run: 1, EndsBy: epoch.Add(time.Hour)}, 8, 1)
	c.hold(Running{Run: 2}, 7, 3)
	c.want(t, "a: nodes: 2, ranks_per_node: 8", "1 fits", "a: ranks_per_node: 1", "@n3",
		"a: ranks_per_node: 2, timeout: 61m", "held for an earlier run", "a: ranks_per_node: 2, timeout: 1h", "@n2")
}

func TestPreemptionTakesTheFewestRunsOfLowerPriority(t *testing.T) {
	c := clusterOf(3)
	c.hold(Running{Run: 1, Preemptible: true}, 4, 1)
	c.hold(Running{Run: 2, Preemptible: true}, 4, 1)
	c.hold(Running{Run: 3, Preemptible: true, Priority: 1}, 8, 2)
	c.hold(Running{Run: 4}, 8, 3)
	c.want(t, "a: ranks_per_node: 8", "3 are busy")
	c.want(t, "a: ranks_per_node: 8, priority: 1", "preempts [1 2]")
	c.want(t, "a: nodes: 3, priority: 9", "3 are busy")
	// One victim makes room for one run, and a run that is stopping is not taken twice.
	c.want(t, "a: ranks_per_node: 8, priority: 2", "preempts [3]", "a: ranks_per_node: 8, priority: 2", "preempts [1 2]", "a: priority: 2", "3 are busy")
	c.Running[2].Stopping = true
	c.want(t, "a: ranks_per_node: 8, priority: 2", "the runs in its way are stopping")
}

func TestARestartWaitsOutItsBackOffAndAvoidsTheBlamedNode(t *testing.T) {
	c := clusterOf(2)
	c.Queue = []Request{request(1, "a", "ranks_per_node: 8")}
	c.Queue[0].Avoid = []string{"n1"}
	c.Queue[0].NotBefore = epoch.Add(time.Second)
	if d := Plan(*c)[0]; d.Allocations != nil {
		t.Errorf("placed during its back-off: %+v", d)
	}
	c.Now = c.Queue[0].NotBefore
	for _, want := range []string{"n2", "n1"} {
		if d := Plan(*c)[0]; d.Allocations[0].Node != want {
			t.Errorf("placed on %v, want %s", d.Allocations, want)
		}
		c.Nodes[1].Connected = false
	}
}

func TestAWaitingRunReservesOnlyTheNodesClosestToFitting(t *testing.T) {
	c := clusterOf(3)
	c.hold(Running{Run: 1}, 2, 1, 3)
	c.hold(Running{Run: 2}, 1, 2)
	c.want(t, "a: ranks_per_node: 8", "3 are busy",
		"a: ranks_per_node: 6", "@n1", "a: ranks_per_node: 6", "@n3", "a: ranks_per_node: 1", "1 is held for an earlier run")
}

func TestANodeThatOnlyLaterRunsFillIsReservedToo(t *testing.T) {
	c := clusterOf(3)
	c.hold(Running{Run: 1, Since: epoch.Add(-time.Hour)}, 1, 1)
	c.hold(Running{Run: 2, Since: epoch}, 2, 2)
	c.hold(Running{Run: 3, Since: epoch}, 3, 3)
	c.Queue = []Request{request(101, "a", "ranks_per_node: 8"), request(102, "a", "ranks_per_node: 5"), request(103, "a", "ranks_per_node: 5")}
	for waited, want := range map[time.Duration]int{time.Minute: 1, widenEvery: 0} {
		c.Queue[0].ReservingSince = epoch.Add(-waited)
		c.Running[0].Since = epoch.Add(-waited - time.Second)
		placed := slices.DeleteFunc(Plan(*c), func(d Decision) bool { return d.Allocations == nil })
		if len(placed) != want || want == 1 && placed[0].Allocations[0].Node != "n3" {
			t.Errorf("after %v the plan starts %+v; want %d on n3", waited, placed, want)
		}
	}
}

func TestACPURunLeavesGPUsAloneWhileCPUNodesHaveRoom(t *testing.T) {
	c := clusterOf(4)
	c.Nodes[2].Device = spec.DeviceCPU
	c.Nodes[3].Device = spec.DeviceCPU
	c.hold(Running{Run: 1}, 4, 1)
	c.want(t, "a: device: cpu", "@n3", "a: device: cpu, nodes: 2", "@n3@n4", "a: device: cpu, nodes: 3", "@n1@n3@n4", "a: device: cpu, ranks_per_node: 8", "@n2")
}

func TestReadersCountAgainstAQuota(t *testing.T) {
	c := clusterOf(2)
	c.Quotas["ada"] = 4
	c.want(t, "ada: readers_per_node: 4", "can never start", "ada: readers_per_node: 2", "@n1", "ada: readers_per_node: 1", "quota of 4")
}

func TestARestartReturnsToTheNodeThatHoldsItsFiles(t *testing.T) {
	c := clusterOf(3)
	c.Queue = []Request{request(1, "a", "nodes: 1")}
	c.Queue[0].Prefer = []string{"n3"}
	if got := Plan(*c)[0].Allocations[0].Node; got != "n3" {
		t.Errorf("placed on %s, want n3", got)
	}
}
