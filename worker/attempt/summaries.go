package attempt

import (
	"context"
	"io"

	"ringside/wire"
	"ringside/worker/proc"
	"ringside/worker/spy"
	"ringside/worker/summary"
)

// watchRanks sends the server summaries of the ranks, until ctx ends.
func (a *Allocation) watchRanks(ctx context.Context) {
	if !a.probed() {
		return
	}
	watcher := summary.NewWatcher(summary.Config{
		Folder:     a.path(probeFolder),
		PythonPath: a.path(probeLink),
		Artifacts:  a.path(artifactsFolder),
		Spy:        spy.OnPath,
		Allocation: a.processState,
		Upload: func(name string, content *io.SectionReader) error {
			return a.node.Server.Files(a.id, a.node.Name).Artifact(a.uploading, name, content)
		},
		Send:  a.sendSummary,
		Tasks: a.node.Tasks,
	})
	a.watcher = watcher
	a.node.Tasks.Go(func() { watcher.Run(ctx) })
}

// sendLastSummary waits for the first assignment of an adopted allocation, which has the secrets to mask.
func (a *Allocation) sendLastSummary() {
	if a.watcher != nil && a.awaitAssignment() != nil {
		a.watcher.Finish()
	}
}

func (a *Allocation) sendSummary(s wire.NodeSummary) {
	packed, err := wire.Pack(s)
	if err != nil {
		a.node.Log.Error("cannot encode a summary of the ranks", "attempt", a.id, "error", err)
		return
	}
	a.output.Summarize(packed)
}

// processState is what a watcher of the ranks needs to know of the allocation at this moment.
func (a *Allocation) processState() summary.Allocation {
	a.mu.Lock()
	defer a.mu.Unlock()
	now := summary.Allocation{Want: a.want, Running: map[proc.ID]int{}}
	if a.want != nil {
		now.Secrets = secretsOf(a.want)
	}
	if a.state.Header != nil {
		now.Supervisor = a.state.Header.Supervisor
	}
	for _, p := range a.state.Processes {
		if p.Exit == nil {
			now.Running[p.Identity] = p.ID
		}
	}
	return now
}
