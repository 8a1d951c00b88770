package scheduler

import (
	"slices"
	"time"

	"ringside/scheduler/placement"
	"ringside/spec"
	"ringside/store"
)

// view is the nodes and the unfinished runs. It follows the cluster's stream, so
// a cycle reads only what has changed since the one before.
type view struct {
	cursor int64
	nodes  []placement.Node // by [placement.CompareNames]
	runs   map[int64]*tracked
	quotas map[string]int
	// refused has the nodes whose drain waits for the breaker.
	refused map[string]bool
}

// tracked is an unfinished run.
type tracked struct {
	*store.Run
	attempt *store.Attempt // nil while it is queued

	overtaken      int
	reservingSince time.Time // zero until slots are kept for it
	explained      time.Time // when its waiting reason was last written
	stallDue       time.Time // before which it cannot have stalled
	stallSeen      time.Time // when it was first found silent for too long
}

// remember keeps what a decision has to say to the next.
func (t *tracked) remember(d placement.Decision, now time.Time) {
	t.overtaken = d.Overtaken
	if d.Reserves && t.reservingSince.IsZero() {
		t.reservingSince = now
	}
}

// holders lists the nodes that hold files of the run.
func (t *tracked) holders() (nodes []string) {
	for _, held := range t.HeldFiles {
		nodes = append(nodes, held.Node)
	}
	return nodes
}

// refresh brings the view up to date. After an error it starts afresh.
func (v *view) refresh(r store.Reader) (err error) {
	defer func() {
		if err != nil {
			*v = view{}
		}
	}()
	if v.quotas, err = r.Quotas(); err != nil {
		return err
	}
	if v.runs == nil {
		v.cursor = store.NoCursor
	}
	changes, err := r.Changes(v.cursor)
	if err != nil {
		return err
	}
	var runs []store.Run
	if v.cursor = changes.Cursor; changes.Afresh {
		v.nodes = nil
		v.runs = map[int64]*tracked{}
		v.refused = map[string]bool{}
		runs, err = r.Runs(store.RunFilter{States: []spec.State{spec.Queued, spec.Starting, spec.Running, spec.Stopping}})
	} else {
		runs, err = r.RunsNumbered(changes.Runs)
	}
	if err != nil {
		return err
	}
	stored := map[int64]bool{}
	for _, run := range runs {
		stored[run.ID] = true
	}
	for _, id := range changes.Runs {
		if !stored[id] {
			delete(v.runs, id)
		}
	}
	return v.take(r, changes.Nodes, runs)
}

func (v *view) take(r store.Reader, nodes []store.Node, runs []store.Run) (err error) {
	for i := range nodes {
		place, known := slices.BinarySearchFunc(v.nodes, nodes[i].Name, func(n placement.Node, name string) int { return placement.CompareNames(n.Name, name) })
		if !known {
			v.nodes = slices.Insert(v.nodes, place, placement.Node{})
		}
		v.nodes[place] = placementNode(&nodes[i])
		delete(v.refused, nodes[i].Name)
		if len(nodes[i].RefusedDrains) > 0 {
			v.refused[nodes[i].Name] = true
		}
	}
	for _, run := range runs {
		if run.State.Ended() {
			delete(v.runs, run.ID)
			continue
		}
		t := v.runs[run.ID]
		if t == nil {
			t = &tracked{}
			v.runs[run.ID] = t
		}
		if t.Run, t.attempt = &run, nil; run.State != spec.Queued {
			t.overtaken = 0
			t.reservingSince = time.Time{}
			if t.attempt, err = r.CurrentAttempt(&run); err != nil {
				return err
			}
		}
	}
	return nil
}

func placementNode(n *store.Node) placement.Node {
	node := placement.Node{Name: n.Name, Device: n.Device, Slots: n.Slots, Free: n.Free(), Labels: n.Labels, Connected: n.Connected}
	node.State, node.Reason = n.State()
	if node.Reason == "" {
		node.Reason = whyWithheld(n)
	}
	for _, device := range n.Devices {
		node.Indexes = append(node.Indexes, device.Index)
	}
	for _, slot := range n.Held {
		i := slices.IndexFunc(node.Held, func(h placement.Holding) bool { return h.Run == slot.RunID })
		if i < 0 {
			i, node.Held = len(node.Held), append(node.Held, placement.Holding{Run: slot.RunID})
		}
		node.Held[i].Slots++
	}
	return node
}

// whyWithheld is empty if the node offers all its slots.
func whyWithheld(n *store.Node) string {
	if len(n.Faults) > 0 {
		return n.Faults[0].Detail
	}
	for _, finding := range n.Health {
		if finding.Code == spec.FindingForeignProcess {
			return finding.Detail
		}
	}
	if n.Slots == 0 && len(n.Health) > 0 {
		return n.Health[0].Detail
	}
	return ""
}

// countPresentNodes counts the nodes that are not lost, and those of them that are drained.
func (v *view) countPresentNodes() (present, drained int) {
	for _, node := range v.nodes {
		if node.State != spec.NodeLost {
			present++
		}
		if node.State == spec.NodeDrained {
			drained++
		}
	}
	return present, drained
}

func (v *view) snapshot(now time.Time, topology string) placement.Cluster {
	c := placement.Cluster{Now: now, Nodes: v.nodes, Quotas: v.quotas, Topology: topology, MaxPlaced: maxPlacedPerWrite}
	for _, t := range v.runs {
		if t.attempt == nil {
			request := placement.Request{Run: t.ID, User: t.UserName, Priority: t.Priority, Spec: &t.Spec,
				Avoid: t.Retry.Avoid, Prefer: t.holders(), Overtaken: t.overtaken, ReservingSince: t.reservingSince}
			if notBefore := t.Retry.NotBefore.Time(); notBefore.After(now) {
				request.NotBefore = notBefore
			}
			c.Queue = append(c.Queue, request)
			continue
		}
		running := placement.Running{Run: t.ID, User: t.UserName, Priority: t.Priority, Slots: t.Spec.QuotaSlots(), Since: t.attempt.PlacedAt.Time(),
			Preemptible: t.Spec.Preemptible, Stopping: t.attempt.Outcome != "", Grace: time.Duration(*t.Spec.Grace)}
		for _, stop := range []*store.Time{t.attempt.Deadline, t.attempt.StoppedAt} {
			if stop != nil {
				running.EndsBy = stop.Time().Add(running.Grace)
			}
		}
		c.Running = append(c.Running, running)
	}
	return c
}
