// Package placement decides which run goes where. It is pure: a snapshot of the
// cluster goes in, and a plan comes out.
package placement

import (
	"cmp"
	"fmt"
	"slices"

	"ringside/spec"
)

// Node is a node as placement sees it.
type Node struct {
	Name      string
	Device    spec.DeviceKind
	Slots     int
	Free      []int // in order
	Labels    map[string]string
	State     spec.NodeState
	Reason    string // why it is not ready, or has fewer slots than it should
	Connected bool
}

// Request is what a queued run needs.
type Request struct {
	Run          int64
	Nodes        int
	SlotsPerNode int
	Device       spec.DeviceKind
	Hosts        []string
	Selector     map[string]string
}

// Share is one node's part of a placed run.
type Share struct {
	Node  string
	Slots []int
}

// Decision is what becomes of one request: either Shares, in rank order, or the
// Reason why it waits.
type Decision struct {
	Run    int64
	Device spec.DeviceKind
	Shares []Share
	Reason string
}

// Plan decides on each request of the queue, in order. A run is placed whole or
// not at all. One that waits only for busy slots holds the free ones that it
// will need, so that smaller runs behind it cannot starve it.
func Plan(nodes []Node, queue []Request) []Decision {
	c := newCluster(nodes)
	decisions := make([]Decision, len(queue))
	// A long queue is mostly a few shapes, and until slots change hands, each gets the same answer.
	reasons := map[string]string{}
	for i, request := range queue {
		shape := fmt.Sprint(request.Nodes, request.SlotsPerNode, request.Device, request.Hosts, request.Selector)
		if reason, known := reasons[shape]; known {
			decisions[i] = Decision{Run: request.Run, Reason: reason}
			continue
		}
		before := c.taken
		if decisions[i] = c.decide(request); c.taken == before {
			reasons[shape] = decisions[i].Reason
		} else {
			clear(reasons)
		}
	}
	return decisions
}

// cluster is the snapshot, less what the plan has given away so far.
type cluster struct {
	nodes  []*node
	byName map[string]*node
	taken  int
}

type node struct {
	Node
	held int // free slots that a waiting run has taken out of Free
}

func newCluster(nodes []Node) *cluster {
	c := &cluster{byName: make(map[string]*node, len(nodes))}
	for _, n := range nodes {
		c.byName[n.Name] = &node{Node: n}
		c.nodes = append(c.nodes, c.byName[n.Name])
	}
	slices.SortFunc(c.nodes, func(a, b *node) int { return compareNames(a.Name, b.Name) })
	return c
}

func (c *cluster) decide(request Request) Decision {
	s := c.survey(request)
	fit := s.nodes[fits]
	if len(fit) < request.Nodes {
		reason := s.explain()
		c.hold(request, slices.Concat(fit, s.nodes[busy], s.nodes[heldBack]))
		return Decision{Run: request.Run, Reason: reason}
	}
	if len(request.Hosts) == 0 {
		// The fullest nodes that fit, so that whole nodes stay free.
		slices.SortStableFunc(fit, func(a, b *node) int { return cmp.Compare(len(a.Free), len(b.Free)) })
		fit = fit[:request.Nodes]
		slices.SortFunc(fit, func(a, b *node) int { return compareNames(a.Name, b.Name) })
	}
	decision := Decision{Run: request.Run, Device: s.device}
	for _, n := range fit {
		decision.Shares = append(decision.Shares, Share{Node: n.Name, Slots: c.take(n, request.SlotsPerNode)})
	}
	return decision
}

// hold keeps the free slots of the usable nodes that are closest to fitting. A
// run that the usable nodes could not hold even when empty keeps nothing.
func (c *cluster) hold(request Request, usable []*node) {
	if len(usable) < request.Nodes {
		return
	}
	slices.SortStableFunc(usable, func(a, b *node) int { return cmp.Compare(len(b.Free), len(a.Free)) })
	for _, n := range usable[:request.Nodes] {
		n.held += len(c.take(n, min(len(n.Free), request.SlotsPerNode)))
	}
}

func (c *cluster) take(n *node, count int) []int {
	slots := n.Free[:count:count]
	n.Free = n.Free[count:]
	c.taken += count
	return slots
}

// compareNames puts node-2 before node-10.
func compareNames(a, b string) int { return cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b)) }
