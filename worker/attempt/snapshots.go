package attempt

import (
	"context"
	"time"

	"ringside/wire"
	"ringside/worker/keep"
	"ringside/worker/proc"
)

const (
	// snapshotDelay is how long ranks run before their files are first looked at, so that a short run pays nothing.
	snapshotDelay = time.Second
	// The least time between a node's snapshots is snapshotInterval. For all but the first node, where most
	// scripts save, it grows by snapshotIntervalPerNode, which bounds the server's work for a large run.
	snapshotInterval        = time.Second
	snapshotIntervalPerNode = 50 * time.Millisecond
)

// sendSnapshots sends the ranks' finished files, if the run can restart. It ends with ctx, or when the allocation is told to stop.
func (a *Allocation) sendSnapshots(ctx context.Context) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(a.wanted, cancel)()
	want := a.awaitSnapshots(ctx)
	if want == nil {
		return
	}
	plan, err := keep.ReadPlan(a.path(planFile))
	if err != nil || len(plan.Folders) == 0 {
		return // an older worker started it, or an older server assigned it
	}
	interval := snapshotInterval
	if want.Place > 0 {
		interval += time.Duration(want.Spec.Nodes) * snapshotIntervalPerNode
	}
	snapshots := keep.NewSnapshots(keep.SnapshotConfig{
		Plan:           plan,
		Server:         a.node.Server.Files(a.id, a.node.Name),
		OpenForWriting: a.filesOpenForWriting,
		Interval:       interval,
		Log:            a.node.Log.With("attempt", a.id),
	})
	a.snapshots.Store(snapshots)
	snapshots.Run(ctx)
}

// awaitSnapshots returns the assignment once the server takes snapshots. It returns nil if the run needs none, or ctx ends.
func (a *Allocation) awaitSnapshots(ctx context.Context) *wire.Allocation {
	for {
		want := a.current() // an adopted allocation has none at first
		if want != nil && (want.Spec.MaxRestarts == 0 || !want.Spec.KeepsFiles()) {
			return nil
		}
		select {
		case <-time.After(snapshotDelay):
		case <-ctx.Done():
			return nil
		}
		if want != nil && a.owner.ServerRevision() >= wire.RevisionHealing {
			return want
		}
	}
}

// filesOpenForWriting lists what the supervisor's descendants have open.
func (a *Allocation) filesOpenForWriting() (paths []string) {
	supervisor := a.processState().Supervisor
	family, _ := proc.Family(func(p proc.Process) bool { return p.ID == supervisor }) // without /proc, only a file's changes tell
	for _, p := range family {
		paths = append(paths, p.FilesOpenForWriting(func(string) bool { return true })...)
	}
	return paths
}

// lastFilesServer is where the allocation's files go when its ranks have ended.
func (a *Allocation) lastFilesServer() keep.Server {
	server := a.node.Server.Files(a.id, a.node.Name)
	if snapshots := a.snapshots.Load(); snapshots != nil {
		return snapshots.Reusing(server)
	}
	return server
}
