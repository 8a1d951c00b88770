package scheduler

import (
	"slices"
	"time"

	"ringside/scheduler/lifecycle"
	"ringside/scheduler/placement"
	"ringside/spec"
	"ringside/store"
)

// view is the nodes and the unfinished runs. It follows the cluster's stream, so
// a cycle reads only what has changed since the one before.
type view struct {
	cursor   int64
	nodes    []placement.Node // by [placement.CompareNames]
	runs     map[int64]*tracked
	quotas   map[string]int
	unjudged map[int64]*unjudged // by run
}

// tracked is an unfinished run, with its current attempt.
type tracked struct {
	lifecycle.Timers

	overtaken      int
	reservingSince time.Time // zero until slots are kept for it
	explainedAt    time.Time // when its waiting reason was last written
}

// remember keeps what the next plan needs to know of a decision.
func (t *tracked) remember(d placement.Decision, now time.Time) {
	t.overtaken = d.Overtaken
	if d.Reserves && t.reservingSince.IsZero() {
		t.reservingSince = now
	}
}

// refresh brings the view up to date.
func (v *view) refresh(r store.Reader) error {
	quotas, err := r.Quotas()
	if err != nil {
		return err
	}
	v.quotas = quotas
	if err := v.refreshUnjudged(r); err != nil {
		return err
	}
	if v.runs == nil {
		v.cursor = store.NoCursor
	}
	changes, err := r.Changes(v.cursor)
	if err != nil {
		return err
	}
	v.cursor = changes.Cursor
	if changes.Afresh {
		v.nodes = nil
		v.runs = map[int64]*tracked{}
	}
	for i := range changes.Nodes {
		v.setNode(&changes.Nodes[i])
	}
	return v.refreshRuns(r, changes)
}

func (v *view) refreshRuns(r store.Reader, changes store.Changes) error {
	runs, err := changedRuns(r, changes)
	if err != nil {
		return err
	}
	unfinished := map[int64]bool{}
	for _, run := range runs {
		if run.State.Ended() {
			continue
		}
		unfinished[run.ID] = true
		if err := v.setRun(r, &run); err != nil {
			return err
		}
	}
	for _, id := range changes.Runs {
		if !unfinished[id] {
			delete(v.runs, id)
		}
	}
	return nil
}

func changedRuns(r store.Reader, changes store.Changes) ([]store.Run, error) {
	if changes.Afresh {
		return r.Runs(store.RunFilter{States: []spec.State{spec.Queued, spec.Starting, spec.Running, spec.Stopping}})
	}
	return r.RunsNumbered(changes.Runs)
}

func (v *view) setRun(r store.Reader, run *store.Run) (err error) {
	t := v.runs[run.ID]
	if t == nil {
		t = &tracked{}
		v.runs[run.ID] = t
	}
	t.Run = run
	t.Attempt = nil
	if run.State == spec.Queued {
		return nil
	}
	t.overtaken = 0
	t.reservingSince = time.Time{}
	t.Attempt, err = r.CurrentAttempt(run)
	return err
}

func findNode(nodes []placement.Node, name string) (int, bool) {
	return slices.BinarySearchFunc(nodes, name, func(n placement.Node, name string) int { return placement.CompareNames(n.Name, name) })
}

func (v *view) setNode(node *store.Node) {
	i, known := findNode(v.nodes, node.Name)
	if !known {
		v.nodes = slices.Insert(v.nodes, i, placement.Node{})
	}
	v.nodes[i] = placementNode(node)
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
			i = len(node.Held)
			node.Held = append(node.Held, placement.Holding{Run: slot.RunID})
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

func (v *view) snapshot(now, leadingSince time.Time, topology string) placement.Cluster {
	c := placement.Cluster{Now: now, Nodes: v.nodes, Quotas: v.quotas, Topology: topology, MaxPlaced: maxPlacedPerWrite}
	for _, t := range v.runs {
		switch {
		case t.Attempt == nil:
			c.Queue = append(c.Queue, t.request(now))
		case v.unjudged[t.Run.ID] == nil:
			c.Running = append(c.Running, t.running())
		}
	}
	v.holdForVerdicts(&c, leadingSince)
	return c
}

func (t *tracked) request(now time.Time) placement.Request {
	run := t.Run
	request := placement.Request{
		Run: run.ID, User: run.UserName, Priority: run.Priority, Spec: &run.Spec,
		Avoid: run.Retry.Avoid, Overtaken: t.overtaken, ReservingSince: t.reservingSince,
	}
	for _, held := range run.HeldFiles {
		request.Prefer = append(request.Prefer, held.Node)
	}
	if notBefore := run.Retry.NotBefore.Time(); notBefore.After(now) {
		request.NotBefore = notBefore
	}
	return request
}

func (t *tracked) running() placement.Running {
	run := t.Run
	running := placement.Running{
		Run: run.ID, User: run.UserName, Priority: run.Priority, Slots: run.Spec.QuotaSlots(),
		Preemptible: run.Spec.Preemptible, Grace: time.Duration(*run.Spec.Grace),
		Since: t.Attempt.PlacedAt.Time(), Stopping: t.Attempt.Outcome != "",
	}
	switch {
	case t.Attempt.StoppedAt != nil:
		running.EndsBy = t.Attempt.StoppedAt.Time().Add(running.Grace)
	case t.Attempt.Deadline != nil:
		running.EndsBy = t.Attempt.Deadline.Time().Add(running.Grace)
	}
	return running
}
