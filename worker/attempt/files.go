package attempt

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"

	"ringside/spec"
	"ringside/wire"
	"ringside/worker/datadir"
	"ringside/worker/keep"
)

var errUnassigned = errors.New("the server no longer knew of the attempt")

// newPlan says how the allocation's files are saved. Its folders have yet to be prepared.
func (a *Allocation) newPlan(want *wire.Allocation) *keep.Plan {
	plan := &keep.Plan{AttemptID: a.id, Attempt: want.Attempt, RunKey: a.id, Artifacts: a.path(artifactsFolder), Patterns: want.Spec.Keep}
	if as, err := a.node.accountFor(want.User); err == nil && as != nil {
		plan.Owner = &keep.Owner{UID: int(as.Uid), GID: int(as.Gid)}
	}
	if !datadir.IsFileName(want.RunKey) {
		return plan // the server is too old to keep files
	}
	plan.RunKey = want.RunKey
	if !want.Spec.KeepsFiles() {
		return plan
	}
	plan.MaxBytes, plan.MaxFiles = wire.KeepLimit(want.Place, want.Spec.Nodes)
	dirs := a.workDirs(want)
	if !want.Spec.HasFolderPerRank() {
		plan.Folders = []keep.Folder{{Path: dirs[0], Number: want.Place, HeldAs: "workdir"}}
		return plan
	}
	for _, p := range want.Processes {
		if !isExecSession(p) {
			plan.Folders = append(plan.Folders, keep.Folder{Path: dirs[p.LocalRank], Number: p.Rank, HeldAs: fmt.Sprintf("rank-%d/workdir", p.Rank)})
		}
	}
	return plan
}

// restoreFiles gives the work folders what earlier attempts left, and stores the plan.
func (a *Allocation) restoreFiles(ctx context.Context, want *wire.Allocation, _ *account) error {
	plan := a.newPlan(want)
	for i := range plan.Folders {
		if err := a.restoreFolder(ctx, want, plan, &plan.Folders[i]); err != nil {
			return &spec.Cause{Code: spec.CauseMissingPath, Evidence: "cannot restore the files of the run's earlier attempts: " + err.Error(),
				Advice: "Check the space in the worker's data folder. The files are among the run's artifacts, under workdir/."}
		}
	}
	return plan.Write(a.path(planFile))
}

func (a *Allocation) restoreFolder(ctx context.Context, want *wire.Allocation, plan *keep.Plan, folder *keep.Folder) error {
	var overlay []wire.KeptFile
	if want.Overlay {
		var err error
		overlay, err = a.node.Server.Files(a.id, a.node.Name).Overlay(ctx, folder.Number)
		if err != nil {
			return err
		}
	}
	return plan.Prepare(ctx, folder, overlay, a.node.Server.Download, a.node.Held)
}

// loadPlan reads the stored plan. An allocation that an older worker started has none, and gets
// a plan that keeps every file, since nothing says which ones the ranks changed.
func (a *Allocation) loadPlan() *keep.Plan {
	if plan, err := keep.ReadPlan(a.path(planFile)); err == nil {
		return plan
	}
	if want := a.awaitAssignment(); want != nil {
		return a.newPlan(want)
	}
	plan := &keep.Plan{AttemptID: a.id, RunKey: a.id, Artifacts: a.path(artifactsFolder)}
	entries, _ := os.ReadDir(a.dir) // without a folder there is nothing to save
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), workFolder) {
			plan.Folders = append(plan.Folders, keep.Folder{Path: a.path(entry.Name()), HeldAs: entry.Name()})
		}
	}
	return plan
}

// saveFiles uploads what the ranks wrote, and holds on the node what it cannot upload. It reports
// whether the allocation's folder may be deleted. If ctx ends, the next worker starts over.
func (a *Allocation) saveFiles(ctx context.Context) (safe bool) {
	if reason, err := os.ReadFile(a.path(savedFile)); err == nil {
		a.reportHeld(cmp.Or(a.RunKey(), a.id), string(reason))
		return true
	}
	plan := a.loadPlan()
	changes := plan.Changes()
	defer changes.Close()
	a.checkArtifactsFolder()
	server := a.lastFilesServer()
	changes.Upload(a.uploading, server)
	passedOn := a.passOn(changes, server)
	if ctx.Err() != nil {
		return false
	}
	reason, err := changes.Hold(a.node.Held, !passedOn)
	if err != nil {
		a.reportStranded(plan.RunKey, err)
		return false
	}
	if reason != "" {
		a.node.Log.Warn("holding files that could not be uploaded", "folder", a.node.Held.Path(plan.RunKey), "reason", reason)
	}
	if want := a.current(); reason != "" && want != nil && want.RunKey == "" { // the server is too old to say where they are
		a.fail(&spec.Cause{Code: spec.CauseBadInput, Evidence: fmt.Sprintf("artifacts were not stored, and stay in %s: %s", a.node.Held.Path(plan.RunKey), reason),
			Advice: "Copy them from that node, and delete the folder."})
	}
	_ = os.WriteFile(a.path(savedFile), []byte(reason), 0o600) // without it, a later worker saves them again
	a.reportHeld(plan.RunKey, reason)
	return true
}

func (a *Allocation) checkArtifactsFolder() {
	if info, err := os.Lstat(a.path(artifactsFolder)); err == nil && !info.IsDir() {
		a.warn(spec.Cause{Code: spec.CauseBadInput, Node: a.node.Name, Evidence: "RINGSIDE_ARTIFACTS was replaced by a link or a file, so it gave no artifacts",
			Advice: "Copy files into that folder, or leave them in the work folder."})
	}
}

// passOn reports whether later attempts get the allocation's files. They do not if the run has gone on without it.
func (a *Allocation) passOn(changes *keep.Changes, server keep.Server) bool {
	err := changes.PassOn(a.assigned, server)
	answer, answered := errors.AsType[*spec.Problem](err)
	late := answered && answer.Status == http.StatusConflict
	if err != nil && !late && a.assigned.Err() == nil {
		a.warn(spec.Cause{Code: spec.CauseMissingPath, Node: a.node.Name, Evidence: "a later attempt will not get the files of this one's work folder: " + err.Error(),
			Advice: "They are among the run's artifacts, under workdir/. The server's log has the error."})
	}
	return err == nil
}

func (a *Allocation) reportHeld(runKey, reason string) {
	held := a.node.Held.Usage(runKey)
	if held == nil {
		return
	}
	held.Reason = cmp.Or(reason, "an earlier attempt left them")
	a.setHeld(held)
}

// reportStranded reports the allocation's own folder as held, because some files could not be moved out of it.
func (a *Allocation) reportStranded(runKey string, err error) {
	a.node.Log.Error("leaving an allocation's folder, which has files that could be neither uploaded nor moved", "folder", a.dir, "error", err)
	held := a.node.Held.Strand(runKey, a.dir)
	held.Reason = fmt.Sprintf("%.300v; when the worker restarts, it moves them to %s", err, a.node.Held.Path(runKey))
	a.setHeld(held)
}

func (a *Allocation) setHeld(held *spec.HeldFiles) {
	a.owner.HeldFilesChanged()
	a.mu.Lock()
	defer a.mu.Unlock()
	a.held = held
}
