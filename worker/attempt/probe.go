package attempt

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"

	"ringside/wire"
	"ringside/worker/proc"
	"ringside/worker/spy"
	"ringside/worker/summary"
	"ringside/worker/supervisor"
)

// placeProbe makes the probes' folder, if the ranks get the probe. An older server could neither use nor turn off its reports.
//
// Ranks reach the probe through a link in the allocation's folder. A launcher may pass that path on
// to another node, where it leads to that worker's own release of the probe.
func (a *Allocation) placeProbe(_ context.Context, want *wire.Allocation, as *account) error {
	if !want.Spec.Probed() || a.owner.ServerRevision() < wire.RevisionProbe {
		return nil
	}
	installed, err := a.node.Probe.Path()
	if err != nil {
		return fmt.Errorf("install the probe: %w", err)
	}
	return errors.Join(os.Symlink(installed, a.path(probeLink)), os.Mkdir(a.path(probeFolder), 0o700), as.own(a.path(probeFolder)))
}

// probed goes by the folder, since an earlier worker may have prepared it.
func (a *Allocation) probed() bool {
	_, err := os.Lstat(a.path(probeLink))
	return err == nil
}

// planProbe gives the probe to a process that may be a rank, or may start some.
func (a *Allocation) planProbe(p wire.Process, as *account, planned *supervisor.Process) error {
	link := a.path(probeLink)
	if p.Role == wire.RoleExec || p.Role == wire.RoleReader || !a.probed() || strings.Contains(link, ":") {
		return nil
	}
	if own := a.variable(planned, "PYTHONPATH"); own != "" { // An empty entry would stand for the current folder.
		link += ":" + own
	}
	planned.ProbeSteps = a.path("steps-" + strconv.Itoa(p.ID))
	planned.ProbeLogged = a.path("logged-" + strconv.Itoa(p.ID))
	planned.Env["PYTHONPATH"] = link
	planned.Env[wire.ProbeFolderVariable] = a.path(probeFolder)
	planned.Env[wire.ProbeStepsVariable] = planned.ProbeSteps
	planned.Env[wire.ProbeLoggedVariable] = planned.ProbeLogged
	if a.variable(planned, oldRecorderSizeVariable) == "" {
		planned.Defaults[recorderSizeVariable] = recorderEntries
	}
	if as == nil { // With the worker's account, a probe makes the files when it needs them.
		return nil
	}
	return errors.Join(as.touch(planned.ProbeSteps), as.touch(planned.ProbeLogged))
}

// variable is the value that the spec or the worker gives a process.
func (a *Allocation) variable(planned *supervisor.Process, name string) string {
	if value, set := planned.Env[name]; set {
		return value
	}
	for _, entry := range a.node.Env {
		if value, found := strings.CutPrefix(entry, name+"="); found {
			return value
		}
	}
	return ""
}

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
		Allocation: a.snapshot,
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

func (a *Allocation) snapshot() summary.Allocation {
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
