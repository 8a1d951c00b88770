package attempt

import (
	"net/netip"
	"os"
	"path/filepath"
	"strings"

	"ringside/wire"
	"ringside/worker/supervisor"
	"ringside/worker/tensorboard"
)

// planTensorBoard says where the allocation's event files may be, or returns nil if none are read.
func (a *Allocation) planTensorBoard(want *wire.Allocation, planned *supervisor.Process) *tensorboard.Plan {
	if !want.Spec.ReadsTensorBoard() || want.Layout == nil {
		return nil
	}
	master, _ := netip.ParseAddr(want.Layout.MasterAddr) // A host's name is not a loopback address.
	plan := &tensorboard.Plan{
		Folders:     a.namedEventFolders(want, planned),
		Private:     []string{a.path(artifactsFolder)},
		Launcher:    want.Spec.HasLauncher(),
		Ranks:       want.Spec.Ranks(),
		First:       want.Place == 0,
		Alone:       want.Spec.Nodes == 1,
		BesideFirst: want.Place > 0 && a.owner.Address() == want.Layout.MasterAddr,
		OneMachine:  want.Spec.Nodes == 1 || master.IsLoopback(),
	}
	if want.Spec.HasOwnWorkdir() {
		plan.Private = append(plan.Private, a.workDirs(want)...)
	}
	if plan.Folders == nil {
		plan.Folders = a.defaultEventFolders(want)
	}
	return plan
}

// defaultEventFolders has the run's folder first, since an absolute workdir may contain it.
func (a *Allocation) defaultEventFolders(want *wire.Allocation) (folders []tensorboard.Folder) {
	if want.RunDir != "" {
		folders = append(folders, tensorboard.Folder{Path: want.RunDir, RunsOwn: true})
	}
	for _, dir := range a.workDirs(want) {
		folders = append(folders, tensorboard.Folder{Path: dir})
	}
	return append(folders, tensorboard.Folder{Path: a.path(artifactsFolder)})
}

// namedEventFolders has the spec's folders, with the variables in them replaced by a process's values.
func (a *Allocation) namedEventFolders(want *wire.Allocation, planned *supervisor.Process) (folders []tensorboard.Folder) {
	for _, named := range want.Spec.TensorBoard {
		named = filepath.Clean(os.Expand(named, func(name string) string { return a.variable(planned, name) }))
		starts := a.workDirs(want)
		if filepath.IsAbs(named) {
			starts = []string{""}
		}
		for _, start := range starts {
			folder := tensorboard.Folder{Path: filepath.Join(start, named), Named: true}
			folder.RunsOwn = want.RunDir != "" && strings.HasPrefix(folder.Path+"/", want.RunDir+"/")
			if len(want.Spec.TensorBoard) > 1 { // Their names may be all that tells their series apart.
				folder.Name = filepath.Base(named)
			}
			folders = append(folders, folder)
		}
	}
	return folders
}
