package placement

import (
	"fmt"
	"testing"
	"time"

	"ringside/spec"
)

// restarts queues a run that keeps some slots of each of the nodes.
func (c *Cluster) restarts(id int64, keys string, slots []int, nodes ...string) *Request {
	r := request(id, "ada", keys)
	r.Hold = &Hold{Until: epoch.Add(time.Minute)}
	for _, node := range nodes {
		r.Hold.Allocations = append(r.Hold.Allocations, Allocation{Node: node, Slots: slots})
	}
	c.Queue = append(c.Queue, r)
	return &c.Queue[len(c.Queue)-1]
}

// wantPlaced compares all that a plan places, as in "7: [{n1 [0]}]".
func (c *Cluster) wantPlaced(t *testing.T, want string) {
	t.Helper()
	got := ""
	for _, d := range Plan(*c) {
		if d.Allocations != nil {
			var allocations []string
			for _, allocation := range d.Allocations {
				allocations = append(allocations, fmt.Sprintf("{%s %v}", allocation.Node, allocation.Slots))
			}
			got += fmt.Sprint(d.Run, ": ", allocations)
		}
	}
	if got != want {
		t.Errorf("placed %q, want %q", got, want)
	}
}

// smallCluster has nodes of one slot.
func smallCluster(nodes int) *Cluster {
	c := clusterOf(nodes)
	for i := range c.Nodes {
		c.Nodes[i].Slots = 1
		c.Nodes[i].Free = []int{0}
	}
	return c
}

func TestARestartHasItsOwnSlotsAndASpareInItsRack(t *testing.T) {
	c := clusterOf(4)
	for i, rack := range "abaa" {
		c.Nodes[i].Labels["rack"] = string(rack)
	}
	c.restarts(7, "nodes: 2", []int{5}, "n4").Avoid = []string{"n1"}
	c.wantPlaced(t, "7: [{n3 [0]} {n4 [5]}]")
}

func TestARestartInItsBackOffKeepsItsNodesItsSpareAndItsQuota(t *testing.T) {
	c := smallCluster(4)
	c.Quotas["ada"] = 2
	r := c.restarts(7, "nodes: 2", []int{0}, "n4")
	r.NotBefore = epoch.Add(time.Second)
	r.Avoid = []string{"n1"}
	c.Queue = append(c.Queue, request(1, "ada", "priority: 9"), request(2, "bob", "hosts: [n2]"), request(3, "cy", "hosts: [n4]"), request(4, "cy", "hosts: [n1]"))
	c.wantPlaced(t, "4: [{n1 [0]}]")
}

func TestRestartsThatEachLackANodeDoNotDeadlock(t *testing.T) {
	c := smallCluster(2)
	c.restarts(8, "nodes: 2", []int{0}, "n2")
	c.restarts(7, "nodes: 2", []int{0}, "n1")
	c.wantPlaced(t, "7: [{n1 [0]} {n2 [0]}]")
}

func TestARestartTakesNothingFromOneThatIsWholeOrWhenItKeepsNothing(t *testing.T) {
	c := smallCluster(2)
	c.restarts(7, "nodes: 2", []int{0}, "n1")
	c.restarts(8, "nodes: 1", []int{0}, "n2").NotBefore = epoch.Add(time.Second)
	c.wantPlaced(t, "")

	c = smallCluster(2)
	c.restarts(7, "nodes: 1", nil)
	c.restarts(8, "nodes: 3", []int{0}, "n1", "n2")
	c.wantPlaced(t, "")
}

func TestRestartsDoNotDeadlockOnALoweredQuota(t *testing.T) {
	c := smallCluster(2)
	c.Quotas["ada"] = 1
	c.restarts(7, "nodes: 1", []int{0}, "n1")
	c.restarts(8, "nodes: 1", []int{0}, "n2")
	c.Queue = append(c.Queue, request(9, "bob", "nodes: 1"))
	c.wantPlaced(t, "7: [{n1 [0]}]9: [{n2 [0]}]")
}

func TestASpareIsWhatNoQueuedRunWaitsForAndIsGivenOnce(t *testing.T) {
	c := smallCluster(4)
	c.Nodes[3].State = spec.NodeDrained
	for _, id := range []int64{1, 2} {
		c.hold(Running{Run: id}, 1, int(id))
		c.Replacements = append(c.Replacements, Replacement{Request: request(id, "ada", "nodes: 1")})
	}
	if plan := Plan(*c); len(plan) != 1 || plan[0].Run != 1 || plan[0].Spare.Node != "n3" {
		t.Errorf("got %+v, want n3 for run 1 alone", plan)
	}
	c.Queue = []Request{request(3, "bob", "nodes: 2")}
	if plan := Plan(*c); len(plan) != 1 || plan[0].Run != 3 {
		t.Errorf("got %+v, want no spare", plan)
	}
}

// BenchmarkRestarts plans for 512 runs of 4 nodes that all fail at once, on 2,048 nodes.
func BenchmarkRestarts(b *testing.B) {
	const runs, size = 512, 4
	slots := []int{0, 1, 2, 3, 4, 5, 6, 7}
	for _, state := range []string{"failing", "whole", "short of a node", "short of many"} {
		b.Run(state, func(b *testing.B) {
			c := clusterOf(runs * size)
			c.MaxPlaced = 64
			lost := map[string]int{"short of a node": 1, "short of many": size - 1}[state]
			for run := range runs {
				var sound []string
				for i := run * size; i < (run+1)*size; i++ {
					if i%size < lost {
						c.Nodes[i].State = spec.NodeLost
						continue
					}
					sound = append(sound, c.Nodes[i].Name)
				}
				c.restarts(int64(run+1), "nodes: 4, ranks_per_node: 8", slots, sound...)
			}
			if state == "failing" {
				c.Failing = c.Queue
				c.Queue = []Request{request(runs+1, "bob", "nodes: 1")}
			}
			for b.Loop() {
				Plan(*c)
			}
		})
	}
}
