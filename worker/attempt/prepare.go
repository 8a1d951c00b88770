package attempt

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"ringside/spec"
	"ringside/wire"
)

// errIdle ends an allocation that has nothing to start, and never will.
var errIdle = errors.New("the allocation has no process")

// prepare makes the allocation's folder and fetches its inputs, and returns when its
// slots are free and it has something to start.
func (a *Allocation) prepare(ctx context.Context) error {
	want := a.current()
	if want.Started {
		return &spec.Cause{
			Code:     spec.CauseNodeLost,
			Evidence: "the run had started on this node, but the worker's data folder holds no record of it",
			Advice:   "Keep the worker's data folder on a disk that outlasts restarts. Check for leftover ranks, and submit the run again.",
		}
	}
	as, err := a.node.accountFor(want.User)
	if err != nil {
		return err
	}
	steps := []func(context.Context, *wire.Allocation, *account) error{
		a.makeFolders, makeRunDir, a.placeInputs, a.restoreFiles, a.writeLaunchFiles, a.writeJobFiles, a.placeProbe, a.checkRequirements, a.preflight,
		a.placeImage,
	}
	for _, step := range steps {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := step(ctx, want, as); err != nil {
			return err
		}
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	return a.awaitStart(ctx, want.Hold)
}

// awaitStart returns when processes may start. If the server held the allocation, it reports it as ready meanwhile.
func (a *Allocation) awaitStart(ctx context.Context, held bool) error {
	for {
		want := a.current()
		blocked := a.owner.Blocked(a)
		a.mu.Lock()
		a.ready = held && !blocked
		a.mu.Unlock()
		switch {
		case want.Hold:
			a.owner.StatusChanged()
		case len(want.Processes) == 0 && !want.Open && want.Spec.Launch == spec.LaunchLeader:
			return errIdle
		case len(want.Processes) > 0 && !blocked:
			return nil
		}
		select {
		case <-a.changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (a *Allocation) makeFolders(_ context.Context, want *wire.Allocation, as *account) error {
	if err := errors.Join(os.Mkdir(a.dir, 0o700), as.admit(a.dir)); err != nil {
		return err
	}
	folders := []string{artifactsFolder}
	if want.Spec.Workdir == "" && !want.Spec.HasProfile(spec.ProfileMindSpore) {
		folders = append(folders, workFolder)
	}
	if want.Spec.EndsStandstills() {
		folders = append(folders, filepath.Join(artifactsFolder, stallFolder))
	}
	for _, name := range folders {
		if err := errors.Join(os.Mkdir(a.path(name), 0o700), as.own(a.path(name))); err != nil {
			return err
		}
	}
	return nil
}

// makeRunDir makes the run's folder on shared storage, unless another node or attempt has.
func makeRunDir(ctx context.Context, want *wire.Allocation, as *account) error {
	if want.RunDir == "" {
		return nil
	}
	if err := as.mkdir(ctx, want.RunDir); err != nil {
		return &spec.Cause{Code: spec.CauseMissingPath, Evidence: "cannot make the run's folder in the server's --shared-dir: " + err.Error(),
			Advice: "Mount that folder on this node, and let the ranks' account write to it. No rank was started."}
	}
	return nil
}

func (a *Allocation) checkRequirements(_ context.Context, want *wire.Allocation, _ *account) error {
	if err := checkSubmitEnv(want); err != nil {
		return err
	}
	for _, name := range slices.Concat(want.Spec.Secrets, want.Spec.MentionedSecrets()) {
		if want.Secrets[name] == "" && want.Masked[name] == "" {
			return &spec.Cause{Code: spec.CauseBadInput, Evidence: fmt.Sprintf("%s has no secret %s", want.User, name),
				Advice: "Store it with `ringside secret set " + name + "`, and submit the run again."}
		}
	}
	if growth := secretGrowth(want); growth > maxSecretGrowth {
		return &spec.Cause{Code: spec.CauseBadInput,
			Evidence: fmt.Sprintf("the secrets that the spec mentions add %d bytes to it, over the limit of %s", growth, spec.Size(maxSecretGrowth)),
			Advice:   "List each under secrets, and read it from its variable."}
	}
	for _, required := range want.Spec.Requires {
		path := required.Dir + required.File
		kind := "file"
		if required.Dir != "" {
			kind = "folder"
		}
		if !filepath.IsAbs(path) {
			path = filepath.Join(a.workDirs(want)[0], path)
		}
		if err := checkPath(path, required.Dir != ""); err != nil {
			return &spec.Cause{Code: spec.CauseMissingPath, Evidence: fmt.Sprintf("the required %s %s %v", kind, required.Dir+required.File, err),
				Advice: "Mount or copy it on this node, or keep the run off the node with hosts or selector. No rank was started."}
		}
	}
	return nil
}

// checkPath returns an error that reads well after the path, such as "does not exist".
func checkPath(path string, folder bool) error {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, os.ErrNotExist):
		return errors.New("does not exist")
	case err != nil:
		return fmt.Errorf("cannot be reached: %w", errors.Unwrap(err))
	case info.IsDir() && !folder:
		return errors.New("is a folder")
	case !info.IsDir() && folder:
		return errors.New("is not a folder")
	}
	return nil
}
