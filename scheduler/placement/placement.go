// Package placement decides which run goes where. It is pure: a snapshot of the
// cluster goes in, and a plan comes out.
package placement

import (
	"fmt"
	"math"
	"strings"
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
	// CPUQuotas and MemoryQuotas have the most that a user's runs may state in all.
	CPUQuotas    map[string]int
	MemoryQuotas map[string]spec.Memory
	// Replacements are for running runs, in any order.
	Replacements []Replacement
	// Failing are runs whose attempts are ending, and that may restart. Each is kept a spare. Their Holds have their allocations.
	Failing []Request
	// Topology is the label of which a run's nodes should share one value.
	Topology string
	// Recent is the use of the attempts that have ended.
	Recent RecentUse
	// MaxPlaced, unless it is 0, ends the plan once it has placed so many runs.
	MaxPlaced int
}

// Node is a node as placement sees it.
type Node struct {
	Name      string
	Device    spec.DeviceKind
	Slots     int
	Offered   spec.Resources // zero if its worker does not say
	Indexes   []int          // of each slot's device; nil if they are the slots' own numbers
	Free      []int          // in order
	Held      []Holding
	Labels    map[string]string
	State     spec.NodeState
	Reason    string // why it is not ready, or offers fewer slots than it should
	Connected bool
	// RunsImages says that its worker has an Apptainer that works.
	RunsImages bool
	// Revision is that of its worker's protocol.
	Revision int
}

// Holding is what a run has of a node.
type Holding struct {
	Run       int64
	Slots     int
	Resources spec.Resources
}

// Running is a run that holds slots.
type Running struct {
	Run         int64
	User        string
	Priority    int
	Slots       int
	Stated      spec.Resources // by all its ranks together
	Preemptible bool
	Stopping    bool
	Requeues    bool // at its time limit
	Grace       time.Duration
	Since       time.Time // when it was placed
	EndsBy      time.Time // zero if nothing bounds it
	// Keeps lists the slots that stay its own as they come free, since it may restart.
	Keeps []Allocation
}

// Request is what a queued run needs.
type Request struct {
	Run       int64 // a later run has a greater id
	QueuedAt  int64 // when it was submitted or last requeued, in any unit
	User      string
	Priority  int
	Spec      *spec.Spec
	NotBefore time.Time
	Avoid     []string // nodes to take only if no others fit, the later ones least of all
	Prefer    []string // nodes to take first, since they hold files of the run
	Overtaken int      // as the last decision counted it
	// ReservingSince is when a decision first reserved slots for it, or zero.
	ReservingSince time.Time
	// Hold is nil unless the run restarts after a fault.
	Hold *Hold
}

// Allocation is one node's part of a placed run.
type Allocation struct {
	Node      string
	Slots     []int // empty for a CPU run on a GPU node's spare cores
	Resources spec.Resources
}

// Decision is what becomes of one request: either Allocations, in rank order, or the
// Reason why it waits.
type Decision struct {
	Run         int64
	Device      spec.DeviceKind
	Allocations []Allocation
	Reason      string
	// Spare is all that a decision on a [Replacement] has, beside Run and Device.
	Spare *Allocation
	// Preempt lists the runs to stop, or whose holds to end, so that this one can start.
	Preempt []int64
	// Reserves says that slots are kept for it.
	Reserves bool
	// Loan is set if it backfills: its Allocations are reserved for a run that waits.
	Loan *Loan
	// Overtaken counts the later runs that fair share has put before this one.
	Overtaken int
}

// Loan names the first waiting run that needs a backfilled run's slots, and when it does.
type Loan struct {
	From  int64
	Until time.Time
}

// Plan decides on each request, in the order of priority and fair share. A run is
// placed whole or not at all. One that waits for busy slots reserves what it will
// need, and a later run gets only what cannot delay it. Runs that restart go first.
func Plan(snapshot Cluster) []Decision {
	if len(snapshot.Queue) == 0 && len(snapshot.Replacements) == 0 {
		return nil
	}
	c := newCluster(snapshot)
	decisions := make([]Decision, 0, len(snapshot.Queue))
	queue := c.takeRestarts()
	decisions = c.decideRestarts(math.MaxInt, decisions)
	c.keepSpares()
	for _, level := range byPriority(queue) {
		decisions = c.decideRestarts(level[0].Priority, decisions)
		decisions = c.decideLevel(level, decisions)
	}
	decisions = c.decideRestarts(math.MinInt, decisions)
	return c.decideReplacements(decisions)
}

func (c *cluster) decide(r *Request) Decision {
	if reason := c.overQuota(r); reason != "" {
		return Decision{Run: r.Run, Reason: reason}
	}
	// A long queue is mostly a few shapes. Resources only get scarcer as it is worked
	// through, so once a shape waits, all of that shape do.
	key := shapeOf(r)
	if answer, known := c.waiting[key]; known {
		if answer.couldFit {
			c.want(r)
		}
		return Decision{Run: r.Run, Reason: answer.reason}
	}
	s := c.survey(r)
	if s.fitsNow() && !r.NotBefore.After(c.Now) {
		return c.place(s)
	}
	answer := waiting{reason: s.explain(), couldFit: len(s.usable) >= r.Spec.Nodes}
	if !answer.couldFit {
		c.waiting[key] = answer
		return Decision{Run: r.Run, Reason: answer.reason}
	}
	victims, soon := c.preempt(s)
	c.reserve(s)
	c.want(r)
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
	builtIn, diagnosis     bool
	image                  bool
	revision               int
	readers                int
	perNode                spec.Resources
	lasts                  time.Duration
	excluded               string
	particulars            string
}

type waiting struct {
	reason   string
	couldFit bool // whether the usable nodes could hold it
}

func shapeOf(r *Request) shape {
	s := r.Spec
	key := shape{nodes: s.Nodes, slots: s.RanksPerNode, priority: r.Priority, device: s.Device, builtIn: s.BuiltIn(), lasts: lasts(s)}
	key.diagnosis = s.Kind == spec.KindDiagnose
	key.image = s.NeedsApptainer()
	key.revision = neededRevision(s)
	key.readers = s.ReadersPerNode
	key.perNode = s.Stated(max(s.RanksPerNode, 1))
	key.excluded = strings.Join(s.Exclude, ",")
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

// latestEnd is when an attempt that starts at a time is sure to have ended, or zero if nothing bounds that.
func latestEnd(s *spec.Spec, start time.Time) time.Time {
	length := lasts(s)
	if length == 0 {
		return time.Time{}
	}
	return start.Add(length)
}
