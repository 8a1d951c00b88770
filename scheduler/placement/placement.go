// Package placement decides which run goes where. It is pure: a snapshot of the
// cluster goes in, and a plan comes out.
package placement

import (
	"fmt"
	"time"

	"ringside/spec"
)

// Cluster is a snapshot. Plan does not change it.
type Cluster struct {
	Now     time.Time
	Nodes   []Node // by [CompareNames]
	Running []Running
	Queue   []Request      // in any order
	Quotas  map[string]int // the most slots that a user may hold
	// Topology is the label of which a run's nodes should share one value.
	Topology string
	// MaxPlaced, unless it is 0, ends the plan once it has placed so many runs.
	MaxPlaced int
}

// Node is a node as placement sees it.
type Node struct {
	Name      string
	Device    spec.DeviceKind
	Slots     int
	Indexes   []int // of each slot's device; nil if they are the slots' own numbers
	Free      []int // in order
	Held      []Holding
	Labels    map[string]string
	State     spec.NodeState
	Reason    string // why it is not ready, or offers fewer slots than it should
	Connected bool
}

// Holding is how many of a node's slots a run has.
type Holding struct {
	Run   int64
	Slots int
}

// Running is a run that holds slots.
type Running struct {
	Run         int64
	User        string
	Priority    int
	Slots       int
	Preemptible bool
	Stopping    bool
	Grace       time.Duration
	Since       time.Time // when it was placed
	EndsBy      time.Time // zero if nothing bounds it
}

// Request is what a queued run needs.
type Request struct {
	Run       int64 // a later run has a greater id
	User      string
	Priority  int
	Spec      *spec.Spec
	NotBefore time.Time
	Avoid     []string // nodes to take only if no others fit
	Prefer    []string // nodes to take first, since they hold files of the run
	Overtaken int      // as the last decision counted it
	// ReservingSince is when a decision first reserved slots for it, or zero.
	ReservingSince time.Time
}

// Allocation is one node's part of a placed run.
type Allocation struct {
	Node  string
	Slots []int
}

// Decision is what becomes of one request: either Allocations, in rank order, or the
// Reason why it waits.
type Decision struct {
	Run         int64
	Device      spec.DeviceKind
	Allocations []Allocation
	Reason      string
	// Preempt lists the runs to stop so that this one can start.
	Preempt []int64
	// Reserves says that slots are kept for it.
	Reserves bool
	// Overtaken counts the later runs that fair share has put before this one.
	Overtaken int
}

// Plan decides on each request, in the order of priority and fair share. A run is
// placed whole or not at all. One that waits for busy slots reserves what it will
// need, and a later run gets only what cannot delay it.
func Plan(snapshot Cluster) []Decision {
	if len(snapshot.Queue) == 0 {
		return nil
	}
	c := newCluster(snapshot)
	decisions := make([]Decision, 0, len(snapshot.Queue))
	for _, level := range byPriority(snapshot.Queue) {
		decisions = c.decideLevel(level, decisions)
	}
	return decisions
}

func (c *cluster) decide(r *Request) Decision {
	if reason := c.overQuota(r); reason != "" {
		return Decision{Run: r.Run, Reason: reason}
	}
	// A long queue is mostly a few shapes. Slots only get scarcer as it is worked
	// through, so once a shape waits, all of that shape do.
	key := shapeOf(r)
	if answer, known := c.waiting[key]; known {
		if answer.couldFit {
			c.wanted[r.User] += r.Spec.QuotaSlots()
		}
		return Decision{Run: r.Run, Reason: answer.reason}
	}
	s := c.survey(r)
	if len(s.nodes[fits]) >= r.Spec.Nodes && !r.NotBefore.After(c.Now) {
		return c.place(s)
	}
	answer := waiting{reason: s.explain(), couldFit: len(s.usable) >= r.Spec.Nodes}
	if !answer.couldFit {
		c.waiting[key] = answer
		return Decision{Run: r.Run, Reason: answer.reason}
	}
	victims, soon := c.preempt(s)
	c.reserve(s)
	c.wanted[r.User] += r.Spec.QuotaSlots()
	if soon {
		return Decision{Run: r.Run, Preempt: victims, Reason: s.explainSoon(), Reserves: true}
	}
	c.waiting[key] = answer
	return Decision{Run: r.Run, Reason: answer.reason, Reserves: true}
}

// shape is all that a request's answer depends on.
type shape struct {
	nodes, slots, priority int
	device                 spec.DeviceKind
	builtIn                bool
	lasts                  time.Duration
	particulars            string
}

type waiting struct {
	reason   string
	couldFit bool // whether the usable nodes could hold it
}

func shapeOf(r *Request) shape {
	s := r.Spec
	key := shape{nodes: s.Nodes, slots: s.RanksPerNode, priority: r.Priority, device: s.Device, builtIn: s.BuiltIn(), lasts: lasts(s)}
	if len(s.Hosts) > 0 || len(s.Selector) > 0 || !r.NotBefore.IsZero() {
		key.particulars = fmt.Sprint(s.Hosts, s.HostSlots, s.HostDevices, s.Selector, r.NotBefore.UnixNano())
	}
	return key
}

// lasts is the longest that an attempt can hold its slots, or 0 if nothing bounds that.
func lasts(s *spec.Spec) time.Duration {
	if s.Timeout == 0 {
		return 0
	}
	return time.Duration(s.Timeout + *s.Grace)
}

// overQuota is the reason why a user's quota holds a request back, if it does.
func (c *cluster) overQuota(r *Request) string {
	quota, limited := c.Quotas[r.User]
	need := r.Spec.QuotaSlots()
	switch {
	case !limited || c.used[r.User]+c.wanted[r.User]+need <= quota:
		return ""
	case need > quota:
		return fmt.Sprintf("needs %s, and %s's quota is %d; it can never start unless an admin raises that", spec.Count(need, "slot"), r.User, quota)
	}
	c.wanted[r.User] += need // or the user's smaller runs could starve it
	return fmt.Sprintf("waiting for %s of %s's quota of %d, which running and earlier runs take up", spec.Count(need, "slot"), r.User, quota)
}
