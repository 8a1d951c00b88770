package attempt

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"

	"ringside/spec"
	"ringside/wire"
	"ringside/worker/archive"
	"ringside/worker/datadir"
)

// inputs maps each blob that the spec names to its file, or its unpacked folder, in the allocation's folder.
func (a *Allocation) inputs(want *wire.Allocation) map[spec.Path]string {
	files := map[spec.Path]string{}
	for _, input := range want.Spec.Inputs() {
		if blob := *input.Path; blob.IsBlob() {
			files[blob] = a.path(inputsFolder, datadir.Digest(blob))
		}
	}
	return files
}

// placeInputs fetches the spec's files, and makes the work folders.
func (a *Allocation) placeInputs(ctx context.Context, want *wire.Allocation, as *account) error {
	files := a.inputs(want)
	for blob, file := range files {
		if err := a.node.Blobs.Place(ctx, blob, file); err != nil {
			return &spec.Cause{
				Code: spec.CauseMissingPath, Evidence: fmt.Sprintf("cannot fetch the input %s: %v", blob, err),
				Advice: "Check the space in the worker's data folder, and submit the run again so that the file is uploaded afresh.",
			}
		}
	}
	for _, input := range want.Spec.Inputs() {
		file := files[*input.Path]
		if input.Field == spec.WorkdirField || !input.MayBeFolder() || !archive.Is(file) {
			continue
		}
		if err := os.Rename(file, file+".tar.gz"); err != nil {
			return err
		}
		if err := a.unpack(ctx, want, input.Field, file+".tar.gz", file, as); err != nil {
			return err
		}
	}
	if len(files) > 0 {
		if err := as.admit(a.path(inputsFolder)); err != nil {
			return err
		}
	}
	return a.makeWorkDirs(ctx, want, files[want.Spec.Workdir], as)
}

// workDirs has the folder that each local rank starts in, or one for them all.
func (a *Allocation) workDirs(want *wire.Allocation) []string {
	switch workdir := want.Spec.Workdir; {
	case want.Spec.HasProfile(spec.ProfileMindSpore):
		dirs := make([]string, 1)
		if want.Spec.Launch == spec.LaunchPerRank {
			dirs = make([]string, want.Trainers()+want.Spec.ReadersPerNode)
		}
		for i := range dirs {
			dirs[i] = a.path(workFolder + strconv.Itoa(i))
		}
		return dirs
	case workdir != "" && !workdir.IsBlob():
		return []string{string(workdir)}
	}
	return []string{a.path(workFolder)}
}

// makeWorkDirs fills the work folders. uploaded is the archive of an uploaded workdir, or empty.
func (a *Allocation) makeWorkDirs(ctx context.Context, want *wire.Allocation, uploaded string, as *account) error {
	source := string(want.Spec.Workdir)
	if source != "" && uploaded == "" {
		if err := checkPath(source, true); err != nil {
			return &spec.Cause{Code: spec.CauseMissingPath, Evidence: fmt.Sprintf("the workdir %s %v", source, err),
				Advice: "An absolute workdir must exist on every node. To upload a folder, give its relative path."}
		}
	}
	for _, dir := range a.workDirs(want) {
		switch {
		case uploaded != "":
			if err := a.unpack(ctx, want, spec.WorkdirField, uploaded, dir, as); err != nil {
				return err
			}
		case want.Spec.HasProfile(spec.ProfileMindSpore):
			if err := makeRankFolder(ctx, source, dir, as); err != nil {
				return err
			}
		}
	}
	return nil
}

// makeRankFolder makes one rank's own work folder, as a copy of source unless that is empty.
func makeRankFolder(ctx context.Context, source, dir string, as *account) error {
	if err := errors.Join(os.Mkdir(dir, 0o700), as.own(dir)); err != nil {
		return err
	}
	if source == "" {
		return nil
	}
	return copyFolder(ctx, source, dir, as)
}

// copyFolder runs as the account, so that it copies nothing that the ranks could not read.
func copyFolder(ctx context.Context, from, to string, as *account) error {
	cp := as.command(ctx, "cp", "-RP", "--preserve=timestamps", from+"/.", to)
	if output, err := cp.CombinedOutput(); err != nil {
		return fmt.Errorf("copy the workdir: %w: %.300s", err, output)
	}
	return nil
}
