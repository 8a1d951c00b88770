package worker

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
	"ringside/worker/keep"
)

var errUnassigned = errors.New("the server no longer knew of the attempt")

// newPlan says how the allocation's files are saved. Its folders have yet to be prepared.
func (s *allocation) newPlan(want *wire.Allocation) *keep.Plan {
	plan := &keep.Plan{AttemptID: s.id, Attempt: want.Attempt, RunKey: s.id, Artifacts: s.path(artifactsFolder), Patterns: want.Spec.Keep}
	if as, err := s.w.accountFor(want.User); err == nil && as != nil {
		plan.Owner = &keep.Owner{UID: int(as.Uid), GID: int(as.Gid)}
	}
	if !isFileName(want.RunKey) {
		return plan // the server is too old to keep files
	}
	plan.RunKey = want.RunKey
	if !want.Spec.KeepsFiles() {
		return plan
	}
	plan.MaxBytes, plan.MaxFiles = wire.KeepLimit(want.Place, want.Spec.Nodes)
	dirs := s.workDirs(want)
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
func (s *allocation) restoreFiles(ctx context.Context, want *wire.Allocation, _ *account) error {
	plan := s.newPlan(want)
	for i := range plan.Folders {
		if err := s.restoreFolder(ctx, want, plan, &plan.Folders[i]); err != nil {
			return &spec.Cause{Code: spec.CauseMissingPath, Evidence: "cannot restore the files of the run's earlier attempts: " + err.Error(),
				Advice: "Check the space in the worker's data folder. The files are among the run's artifacts, under workdir/."}
		}
	}
	return plan.Write(s.path(planFile))
}

func (s *allocation) restoreFolder(ctx context.Context, want *wire.Allocation, plan *keep.Plan, folder *keep.Folder) error {
	var overlay []wire.KeptFile
	if want.Overlay {
		var err error
		overlay, err = s.w.server.Files(s.id, s.w.hello.Name).Overlay(ctx, folder.Number)
		if err != nil {
			return err
		}
	}
	return plan.Prepare(ctx, folder, overlay, s.w.server.Download, s.w.held)
}

// loadPlan makes one up for an allocation that an older worker started. That cannot tell what the ranks changed, and keeps all.
func (s *allocation) loadPlan() *keep.Plan {
	if plan, err := keep.ReadPlan(s.path(planFile)); err == nil {
		return plan
	}
	if want := s.awaitAssignment(); want != nil {
		return s.newPlan(want)
	}
	plan := &keep.Plan{AttemptID: s.id, RunKey: s.id, Artifacts: s.path(artifactsFolder)}
	entries, _ := os.ReadDir(s.dir) // without a folder there is nothing to save
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), workFolder) {
			plan.Folders = append(plan.Folders, keep.Folder{Path: s.path(entry.Name()), HeldAs: entry.Name()})
		}
	}
	return plan
}

// awaitAssignment is nil for an adopted share that the server does not know.
func (s *allocation) awaitAssignment() *wire.Allocation {
	for {
		if want := s.current(); want != nil {
			return want
		}
		select {
		case <-s.changed:
		case <-s.assigned.Done():
			return nil
		}
	}
}

// saveFiles uploads what the ranks wrote, and holds on the node what it cannot upload. It reports
// whether the allocation's folder may be deleted. If ctx ends, the next worker starts over.
func (s *allocation) saveFiles(ctx context.Context) (safe bool) {
	if reason, err := os.ReadFile(s.path(savedFile)); err == nil {
		s.reportHeld(s.key(), string(reason))
		return true
	}
	plan := s.loadPlan()
	changes := plan.Changes()
	defer changes.Close()
	s.checkArtifactsFolder()
	server := s.w.server.Files(s.id, s.w.hello.Name)
	changes.Upload(s.uploading, server)
	passedOn := s.passOn(changes, server)
	if ctx.Err() != nil {
		return false
	}
	reason, err := changes.Hold(s.w.held, !passedOn)
	if err != nil {
		s.reportStranded(plan.RunKey, err)
		return false
	}
	if reason != "" {
		s.w.log.Warn("holding files that could not be uploaded", "folder", s.w.held.Path(plan.RunKey), "reason", reason)
	}
	if want := s.current(); reason != "" && want != nil && want.RunKey == "" { // the server is too old to say where they are
		s.fail(&spec.Cause{Code: spec.CauseBadInput, Evidence: fmt.Sprintf("artifacts were not stored, and stay in %s: %s", s.w.held.Path(plan.RunKey), reason),
			Advice: "Copy them from that node, and delete the folder."})
	}
	_ = os.WriteFile(s.path(savedFile), []byte(reason), 0o600) // without it, a later worker saves them again
	s.reportHeld(plan.RunKey, reason)
	return true
}

func (s *allocation) checkArtifactsFolder() {
	if info, err := os.Lstat(s.path(artifactsFolder)); err == nil && !info.IsDir() {
		s.warn(spec.Cause{Code: spec.CauseBadInput, Node: s.w.hello.Name, Evidence: "RINGSIDE_ARTIFACTS was replaced by a link or a file, so it gave no artifacts",
			Advice: "Copy files into that folder, or leave them in the work folder."})
	}
}

// passOn reports whether later attempts get the allocation's files. They do not if the run has gone on without it.
func (s *allocation) passOn(changes *keep.Changes, server keep.Server) bool {
	err := changes.PassOn(s.assigned, server)
	answer, answered := errors.AsType[*spec.Problem](err)
	late := answered && answer.Status == http.StatusConflict
	if err != nil && !late && s.assigned.Err() == nil {
		s.warn(spec.Cause{Code: spec.CauseMissingPath, Node: s.w.hello.Name, Evidence: "a later attempt will not get the files of this one's work folder: " + err.Error(),
			Advice: "They are among the run's artifacts, under workdir/. The server's log has the error."})
	}
	return err == nil
}

func (s *allocation) reportHeld(runKey, reason string) {
	held := s.w.held.Usage(runKey)
	if held == nil {
		return
	}
	held.Reason = cmp.Or(reason, "an earlier attempt left them")
	s.w.countHeld()
	s.w.mu.Lock()
	defer s.w.mu.Unlock()
	s.held = held
}

// reportStranded points to the allocation's own folder, out of which some files could not be moved.
func (s *allocation) reportStranded(runKey string, err error) {
	s.w.log.Error("leaving a share's folder, which has files that could be neither uploaded nor moved", "folder", s.dir, "error", err)
	held := s.w.held.Strand(runKey, s.dir)
	held.Reason = fmt.Sprintf("%.300v; when the worker restarts, it moves them to %s", err, s.w.held.Path(runKey))
	s.w.countHeld()
	s.w.mu.Lock()
	defer s.w.mu.Unlock()
	s.held = held
}

// key names the allocation's run among the held files.
func (s *allocation) key() string {
	s.w.mu.Lock()
	defer s.w.mu.Unlock()
	return cmp.Or(s.runKey, s.id)
}
