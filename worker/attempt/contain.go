package attempt

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"ringside/spec"
	"ringside/wire"
	"ringside/worker/container"
	"ringside/worker/proc"
	"ringside/worker/supervisor"
)

// What an allocation's containers share, in its folder.
const (
	containerFolder = "container"
	standInFile     = "ringside"
	// blankFolder hides the worker's data folder where a mount would show it.
	blankFolder = "blank"
	// The ranks' account owns these.
	homeFolder    = "home"
	tmpFolder     = "tmp"
	scratchFolder = "scratch"
)

// imageUse says how one process runs in an image.
type imageUse struct {
	// Image and Mounts are written as in a spec.
	Image  string
	Mounts []string
	// Workdir is the folder of the image to start in. Default: the process's own, which is always mounted.
	Workdir string
	// Yielding names those of the process's variables that the image's ENV overrides.
	Yielding []string
	// Step is the number of the process's step, if it is one of srun's tasks.
	Step int
}

// contain makes a planned process run in an image. It does not wait for a pull, but returns [errImagePending].
func (a *Allocation) contain(want *wire.Allocation, use imageUse, as *account, planned *supervisor.Process) error {
	mounts, err := userMounts(use.Mounts, as)
	if err != nil {
		return err
	}
	a.forgetFailedPull(use.Image, use.Step)
	image, err := a.readyImage(want, use.Image, as)
	if err != nil {
		return err
	}
	mounts = a.withOwnMounts(want, planned.Dir, mounts)
	dir := cmp.Or(use.Workdir, planned.Dir)
	variables := a.containerVariables(want, use, planned, mounts)
	if use.Workdir != "" {
		variables.Above["PWD"] = dir
	}
	planned.Args, planned.Outer = a.node.Apptainer.Wrap(container.Command{
		Image:     image,
		Args:      planned.Args,
		Dir:       dir,
		Variables: variables,
		Mounts:    mounts,
		Device:    want.Device,
		StandIn:   a.path(containerFolder, standInFile),
		Scratch:   a.path(containerFolder, scratchFolder),
		Unpack:    !mayUseFUSE(as),
	})
	planned.Outer[markerVariable] = a.marker()
	planned.Env = variables.Above
	return nil
}

// userMounts checks that each source exists, as the ranks' account sees it.
func userMounts(texts []string, as *account) (mounts []spec.Mount, err error) {
	for _, text := range texts {
		mount, err := spec.ParseMount(text)
		if err != nil {
			return nil, &spec.Cause{Code: spec.CauseBadInput, Evidence: fmt.Sprintf("the mount %.300q %v", text, err), Advice: "Correct it, and submit the run again."}
		}
		var missing error
		if err := proc.AsAccount(as.credential(), func() { _, missing = os.Stat(mount.Source) }); err != nil {
			return nil, err
		}
		if missing != nil {
			return nil, &spec.Cause{Code: spec.CauseMissingPath, Evidence: fmt.Sprintf("cannot mount %s: %v", mount.Source, errors.Unwrap(missing)),
				Advice: "A mount's source must exist on every node. Make it there, or keep the run off this node with hosts or selector."}
		}
		mounts = append(mounts, mount)
	}
	return mounts, nil
}

func mayUseFUSE(as *account) (may bool) {
	_ = proc.AsAccount(as.credential(), func() { // if it fails, so does the process's start
		if device, err := os.OpenFile("/dev/fuse", os.O_RDWR, 0); err == nil {
			may = device.Close() == nil
		}
	})
	return may
}

// withOwnMounts adds what a rank's variables point to, each at its path on the node, and hides the rest of the worker's data folder.
func (a *Allocation) withOwnMounts(want *wire.Allocation, workDir string, asked []spec.Mount) []spec.Mount {
	inPlace := func(path string) spec.Mount { return spec.Mount{Source: path, Destination: path} }
	mounts := []spec.Mount{{Source: a.path(containerFolder, tmpFolder), Destination: "/tmp"}}
	if want.RunDir != "" {
		mounts = append(mounts, inPlace(want.RunDir))
	}
	if !isWithin(workDir, a.dir) && workDir != "/" {
		mounts = append(mounts, inPlace(workDir))
	}
	mounts = append(mounts, asked...)
	data := resolved(a.node.Folder.Path)
	for _, mount := range slices.Clone(mounts) {
		if below, err := filepath.Rel(resolved(mount.Source), data); err == nil && filepath.IsLocal(below) {
			mounts = append(mounts, spec.Mount{Source: a.path(containerFolder, blankFolder), Destination: filepath.Join(mount.Destination, below), ReadOnly: true})
		}
	}
	if probe, err := os.Readlink(a.path(probeLink)); err == nil {
		mounts = append(mounts, spec.Mount{Source: probe, Destination: probe, ReadOnly: true})
	}
	return append(mounts, inPlace(a.dir))
}

func isWithin(path, folder string) bool {
	below, err := filepath.Rel(folder, path)
	return err == nil && filepath.IsLocal(below)
}

func resolved(path string) string {
	target, _ := filepath.EvalSymlinks(path) // empty if it fails
	return cmp.Or(target, path)
}

// prepareContainers makes what all of the allocation's containers share, unless that is there.
func (a *Allocation) prepareContainers(want *wire.Allocation, as *account) error {
	a.pulls.preparing.Lock()
	defer a.pulls.preparing.Unlock()
	if _, err := os.Lstat(a.path(imagesFolder)); err == nil {
		return nil
	}
	tmp := a.path(containerFolder, tmpFolder)
	blank := a.path(containerFolder, blankFolder)
	mountPoints := []string{filepath.Join(blank, filepath.Base(a.node.Folder.Allocations()), a.id)}
	if probe, err := os.Readlink(a.path(probeLink)); err == nil {
		mountPoints = append(mountPoints, filepath.Join(blank, filepath.Base(a.node.Folder.Probes()), filepath.Base(probe)))
	}
	owned := []string{tmp, a.path(containerFolder, homeFolder), a.path(containerFolder, scratchFolder)}
	for _, dir := range slices.Concat(mountPoints, owned) {
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return err
		}
	}
	if err := openToAll(a.path(containerFolder)); err != nil {
		return err
	}
	if dir := a.workDirs(want)[0]; want.Spec.Launch == spec.LaunchLeader && filepath.Dir(dir) == a.dir {
		if err := os.Symlink(dir, filepath.Join(tmp, filepath.Base(a.commonWorkDir()))); err != nil {
			return err
		}
	}
	for _, dir := range owned {
		if err := as.own(dir); err != nil {
			return err
		}
	}
	if err := a.node.Apptainer.WriteStandIn(a.path(containerFolder, standInFile)); err != nil {
		return err
	}
	return errors.Join(os.Mkdir(a.path(imagesFolder), 0o700), as.admit(a.path(imagesFolder)))
}

// openToAll lets every account through a tree of folders, whatever the umask.
func openToAll(top string) error {
	return filepath.WalkDir(top, func(path string, _ fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		return os.Chmod(path, 0o755)
	})
}
