package scheduler

import (
	"slices"
	"time"

	"ringside/scheduler/lifecycle"
	"ringside/scheduler/placement"
	"ringside/spec"
	"ringside/store"
	"ringside/wire"
)

// view is the nodes and the unfinished runs that are not gated. It follows the cluster's stream, so
// a cycle reads only what has changed since the one before.
type view struct {
	cursor   int64
	nodes    []placement.Node // by [placement.CompareNames]
	runs     map[int64]*tracked
	quotas   map[string]store.Quota
	unjudged map[int64]*unjudged    // by run
	suspects map[string]*store.Node // the nodes that have a test

	// These are of the latest refresh.
	changedGated map[int64]int // how many gated runs have changed, by stage
	admissions   []admission
	barred       map[int64]string // the queued runs that their stages keep from starting, with any reason to give
}

// tracked is an unfinished run, with its current attempt.
type tracked struct {
	lifecycle.Timers

	overtaken      int
	reservingSince time.Time // zero until slots are kept for it
	explainedAt    time.Time // when its waiting reason was last written
	// allocations are those of the attempt numbered allocatedIn. They are nil unless a hold or a replacement needs them.
	allocations []placement.Allocation
	allocatedIn int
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
		v.suspects = map[string]*store.Node{}
		v.runs = map[int64]*tracked{}
	}
	for i := range changes.Nodes {
		v.setNode(&changes.Nodes[i])
	}
	if err := v.refreshRuns(r, changes); err != nil {
		return err
	}
	return v.refreshStages(r)
}

func (v *view) refreshRuns(r store.Reader, changes store.Changes) error {
	runs, err := changedRuns(r, changes)
	if err != nil {
		return err
	}
	unfinished := map[int64]bool{}
	v.changedGated = map[int64]int{}
	for _, run := range runs {
		if run.Gated {
			v.changedGated[*run.StageID]++
		}
		if run.Gated || run.State.Ended() {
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
		return r.Runs(store.RunFilter{States: []spec.State{spec.Queued, spec.Starting, spec.Running, spec.Stopping}, Ungated: true})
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
	if run.Held() {
		t.reservingSince = time.Time{}
	}
	if run.State == spec.Queued {
		return t.refreshAllocations(r)
	}
	t.overtaken = 0
	t.reservingSince = time.Time{}
	t.Attempt, err = r.CurrentAttempt(run)
	if err != nil {
		return err
	}
	return t.refreshAllocations(r)
}

func (v *view) setNode(node *store.Node) {
	i, known := placement.FindNode(v.nodes, node.Name)
	if !known {
		v.nodes = slices.Insert(v.nodes, i, placement.Node{})
	}
	v.nodes[i] = placementNode(node)
	if node.Test == nil {
		delete(v.suspects, node.Name)
	} else {
		v.suspects[node.Name] = node
	}
}

func placementNode(n *store.Node) placement.Node {
	node := placement.Node{Name: n.Name, Device: n.Device, Slots: n.Slots, Offered: n.Offered, Free: n.Free(), Labels: n.Labels, Connected: n.Connected}
	node.State, node.Reason = n.State()
	node.Revision = n.Revision
	node.RunsImages = n.Revision >= wire.RevisionImages && n.Labels[spec.ApptainerLabel] != ""
	if node.Reason == "" {
		node.Reason = whyWithheld(n)
	}
	for _, device := range n.Devices {
		node.Indexes = append(node.Indexes, device.Index)
	}
	for _, slot := range n.Held {
		holdingOf(&node, slot.RunID).Slots++
	}
	for _, claim := range n.Claims {
		held := holdingOf(&node, claim.RunID)
		held.Resources = held.Resources.Plus(claim.Resources)
	}
	if n.Test != nil {
		keepOut(&node, n.Test)
	}
	return node
}

// holdingOf finds a run's holding on a node, or adds it.
func holdingOf(node *placement.Node, runID int64) *placement.Holding {
	i := slices.IndexFunc(node.Held, func(h placement.Holding) bool { return h.Run == runID })
	if i < 0 {
		i = len(node.Held)
		node.Held = append(node.Held, placement.Holding{Run: runID})
	}
	return &node.Held[i]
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
	c := placement.Cluster{Now: now, Nodes: v.nodes, Topology: topology, MaxPlaced: maxPlacedPerWrite}
	setQuotas(&c, v.quotas)
	c.Queue = make([]placement.Request, 0, v.countQueued()) // Growing a long queue would be most of a cycle's garbage.
	for _, t := range v.runs {
		switch {
		case t.Attempt == nil && (t.Run.Held() || v.isBarred(t.Run.ID)):
		case t.Attempt == nil:
			request := t.request(now)
			request.Hold = t.hold(now)
			c.Queue = append(c.Queue, request)
		case t.mayRestart():
			c.Running = append(c.Running, t.restarting())
			if t.Attempt.Outcome == spec.Failed && !t.Run.Spec.Preemptible {
				c.Failing = append(c.Failing, t.requestForSpare(now))
			}
		case v.unjudged[t.Run.ID] == nil:
			c.Running = append(c.Running, t.running())
			if t.wantsSpare(now) {
				c.Replacements = append(c.Replacements, t.replacement(now))
			}
		}
	}
	v.holdForVerdicts(&c, leadingSince)
	return c
}

func (v *view) countQueued() (count int) {
	for _, t := range v.runs {
		if t.Attempt == nil {
			count++
		}
	}
	return count
}

func (t *tracked) request(now time.Time) placement.Request {
	run := t.Run
	request := placement.Request{
		Run: run.ID, User: run.UserName, Priority: run.Priority, Spec: &run.Spec,
		QueuedAt: int64(max(run.CreatedAt, run.Retry.EligibleAt, run.Retry.RequeuedAt)),
		Avoid:    run.Retry.Avoid, Overtaken: t.overtaken, ReservingSince: t.reservingSince,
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
		Run: run.ID, User: run.UserName, Priority: run.Priority, Slots: run.Spec.QuotaSlots(), Stated: run.Spec.Stated(run.Spec.QuotaSlots()),
		Preemptible: run.Spec.Preemptible, Requeues: run.Spec.Requeue, Grace: time.Duration(*run.Spec.Grace),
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

// restarting is [tracked.running] for an attempt that another may follow. Its end frees its slots only for a run that may preempt it.
func (t *tracked) restarting() placement.Running {
	running := t.running()
	running.Keeps = t.allocationsAndSpare()
	if !running.Preemptible {
		running.Stopping = false
		running.EndsBy = time.Time{}
	}
	return running
}
