package placement

import (
	"math"
	"slices"
	"time"
)

const (
	// assumedLength is how long a run with no time limit is taken to last. That settles an order, and never a time.
	assumedLength = time.Hour
	// forecastWork bounds a forecast to some tenths of a second. Its unit is one look at a node.
	forecastWork = 2_000_000
	requestWork  = 16
)

// Turn is a queued run's place in a forecast.
type Turn struct {
	Run int64
	// Start is zero unless time limits tell it.
	Start time.Time
}

// forecast is a cluster at some time to come. It owns its lists.
type forecast struct {
	Cluster
	backlogs       []Backlog
	turns          []Turn
	started, ended map[int64]bool
	// assumed says that a run with no time limit has been taken to end.
	assumed bool
	// returning is the highest priority among the runs that have ended only to queue again.
	returning int
}

// Forecast lists the queue in the order in which it starts, if no other run joins it and each uses its whole time limit.
// It plays [Plan] forward from one end to the next. The runs that it does not reach follow in the order of the last plan.
// It changes the backlogs, and not the snapshot.
func Forecast(snapshot Cluster, backlogs []Backlog) []Turn {
	f := &forecast{Cluster: snapshot, backlogs: backlogs, started: map[int64]bool{}, ended: map[int64]bool{}, returning: math.MinInt}
	f.Nodes = slices.Clone(f.Nodes)
	f.Running = slices.Clone(f.Running)
	f.Queue = slices.Clone(f.Queue)
	f.Replacements = nil
	for _, run := range f.Running {
		f.started[run.Run] = true
	}
	total := len(f.Queue) + len(f.unadmitted())
	var plan []Decision
	for work := 0; len(f.turns) < total && work < forecastWork; {
		f.admit()
		plan = Plan(f.Cluster)
		work += f.workOf(plan)
		if started := f.apply(plan); started {
			f.Now = f.Now.Add(time.Microsecond) // A leader follows each start with another cycle.
			continue
		}
		if !f.advance() {
			break
		}
	}
	return append(f.turns, f.unreached(plan)...)
}

func (f *forecast) workOf(plan []Decision) int {
	surveys := 1
	for _, d := range plan {
		if d.Allocations != nil || d.Reserves {
			surveys++
		}
	}
	return surveys*len(f.Nodes) + requestWork*(len(f.Queue)+len(f.Running))
}

// apply does what a plan says, and reports whether that starts any run.
func (f *forecast) apply(plan []Decision) bool {
	requests := make(map[int64]*Request, len(f.Queue))
	for i := range f.Queue {
		requests[f.Queue[i].Run] = &f.Queue[i]
	}
	before := len(f.turns)
	for _, d := range plan {
		r := requests[d.Run]
		r.Overtaken = d.Overtaken
		if d.Reserves && r.ReservingSince.IsZero() {
			r.ReservingSince = f.Now
		}
		for _, victim := range d.Preempt {
			if restart := requests[victim]; restart != nil {
				restart.Hold = nil
			}
			f.stop(victim)
		}
		if d.Allocations != nil {
			f.start(r, d.Allocations)
		}
	}
	f.Queue = slices.DeleteFunc(f.Queue, func(r Request) bool { return f.started[r.Run] })
	return len(f.turns) > before
}

func (f *forecast) start(r *Request, allocations []Allocation) {
	turn := Turn{Run: r.Run}
	if !f.assumed && r.Priority > f.returning {
		turn.Start = f.Now
	}
	f.turns = append(f.turns, turn)
	f.started[r.Run] = true
	run := Running{
		Run: r.Run, User: r.User, Priority: r.Priority, Slots: r.Spec.QuotaSlots(), Stated: stated(r.Spec),
		Preemptible: r.Spec.Preemptible, Requeues: r.Spec.Requeue, Grace: time.Duration(*r.Spec.Grace), Since: f.Now, EndsBy: latestEnd(r.Spec, f.Now),
	}
	f.Running = append(f.Running, run)
	for _, allocation := range allocations {
		i, _ := FindNode(f.Nodes, allocation.Node)
		f.Nodes[i].give(r.Run, allocation)
	}
}

func (f *forecast) stop(victim int64) {
	i := slices.IndexFunc(f.Running, func(run Running) bool { return run.Run == victim })
	if i < 0 || f.Running[i].Stopping {
		return
	}
	run := &f.Running[i]
	run.Stopping = true
	run.EndsBy = earlier(run.EndsBy, f.Now.Add(run.Grace))
}

// advance moves on to the next change that is known. If there is none, the oldest run ends. It reports false if nothing is left to happen.
func (f *forecast) advance() bool {
	next := f.nextKnownChange()
	if next.IsZero() && len(f.Running) == 0 {
		return false
	}
	if next.IsZero() {
		oldest := &f.Running[0]
		for i := range f.Running {
			if run := &f.Running[i]; run.Since.Before(oldest.Since) || run.Since.Equal(oldest.Since) && run.Run < oldest.Run {
				oldest = run
			}
		}
		next = oldest.Since.Add(assumedLength)
		oldest.EndsBy = next
		f.assumed = true
	}
	if next.After(f.Now) {
		f.Now = next
	}
	f.Failing = nil
	f.endDue()
	for i := range f.Queue {
		if r := &f.Queue[i]; r.Hold != nil && !r.Hold.Until.After(f.Now) {
			r.Hold = nil
		}
	}
	return true
}

// nextKnownChange is the first end of a run, a back-off or a hold. It is zero if none is known.
func (f *forecast) nextKnownChange() (next time.Time) {
	for i := range f.Running {
		next = earlier(next, f.Running[i].EndsBy)
	}
	for i := range f.Queue {
		r := &f.Queue[i]
		if r.NotBefore.After(f.Now) {
			next = earlier(next, r.NotBefore)
		}
		if r.Hold != nil {
			next = earlier(next, r.Hold.Until)
		}
	}
	return next
}

// earlier takes a zero time for never.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// endDue ends the runs whose time is up.
func (f *forecast) endDue() {
	f.Recent = f.Recent.At(f.Now)
	for _, run := range f.Running {
		if run.EndsBy.IsZero() || run.EndsBy.After(f.Now) {
			continue
		}
		f.ended[run.Run] = true
		f.Recent.Add(run.User, run.Slots, run.Since, f.Now)
		if run.Requeues || run.Preemptible && run.Stopping {
			f.returning = max(f.returning, run.Priority)
		}
	}
	f.Running = slices.DeleteFunc(f.Running, func(run Running) bool { return f.ended[run.Run] })
	for i := range f.Nodes {
		f.Nodes[i].takeBack(f.ended)
	}
}

// unreached lists the runs that are still queued. Those that the plan lacks go by priority and age.
func (f *forecast) unreached(plan []Decision) []Turn {
	f.Queue = append(f.Queue, f.unadmitted()...)
	left := make(map[int64]bool, len(f.Queue))
	queue := make([]*Request, len(f.Queue))
	for i := range f.Queue {
		left[f.Queue[i].Run] = true
		queue[i] = &f.Queue[i]
	}
	var turns []Turn
	list := func(run int64) {
		if left[run] {
			turns = append(turns, Turn{Run: run})
			delete(left, run)
		}
	}
	for _, d := range plan {
		list(d.Run)
	}
	for _, r := range slices.Concat(byPriority(queue)...) {
		list(r.Run)
	}
	return turns
}

// give copies the lists that it changes, since the snapshot shares them.
func (n *Node) give(run int64, allocation Allocation) {
	n.Free = slices.DeleteFunc(slices.Clone(n.Free), func(slot int) bool { return slices.Contains(allocation.Slots, slot) })
	n.Held = append(slices.Clone(n.Held), Holding{Run: run, Slots: len(allocation.Slots), Resources: allocation.Resources})
}

// takeBack frees what some runs hold. A holding is only a count, so it frees the lowest slots that are busy.
func (n *Node) takeBack(runs map[int64]bool) {
	isOver := func(held Holding) bool { return runs[held.Run] }
	if !slices.ContainsFunc(n.Held, isOver) {
		return
	}
	count := len(n.Free)
	for _, held := range n.Held {
		if isOver(held) {
			count += held.Slots
		}
	}
	free := slices.Clone(n.Free)
	for slot := 0; len(free) < count; slot++ {
		if !slices.Contains(n.Free, slot) {
			free = append(free, slot)
		}
	}
	slices.Sort(free)
	n.Free = free
	n.Held = slices.DeleteFunc(slices.Clone(n.Held), isOver)
}
