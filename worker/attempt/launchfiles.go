package attempt

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"ringside/spec"
	"ringside/wire"
	"ringside/worker/launch"
)

func (a *Allocation) launchNode() launch.Node {
	node := launch.Node{Name: a.node.Name, Device: a.node.Device, Devices: a.node.Devices,
		Hostfile: a.path("hostfile"), RankTable: a.path("rank_table.json"), SSH: a.path(binFolder, "ssh")}
	if strings.ContainsAny(node.SSH, " :") { // Open MPI splits its agent there; the folder is first on PATH
		node.SSH = "ssh"
	}
	return node
}

// writeLaunchFiles writes what a command's variables point to.
func (a *Allocation) writeLaunchFiles(_ context.Context, want *wire.Allocation, _ *account) error {
	if want.Layout == nil {
		return nil
	}
	if err := launch.Check(want); err != nil {
		return err
	}
	node := a.launchNode()
	err := writeReadable(node.Hostfile, []byte(launch.Hostfile(want.Layout)), 0o644)
	if want.Spec.HasProfile(spec.ProfileMindSpore) {
		err = errors.Join(err, writeReadable(node.RankTable, launch.RankTable(want.Layout).Encode(), 0o644))
	}
	if want.Spec.Launch == spec.LaunchLeader {
		err = errors.Join(err, os.Mkdir(a.path(binFolder), 0o755), os.Chmod(a.path(binFolder), 0o755), os.Symlink(a.node.Program.Name, a.path(binFolder, "ssh")))
		if dir := a.workDirs(want)[0]; filepath.Dir(dir) == a.dir {
			_ = os.Symlink(dir, a.commonWorkDir()) // another worker on this machine may have been first
		}
	}
	return err
}

// writeReadable sets a mode whatever the umask.
func writeReadable(path string, data []byte, mode os.FileMode) error {
	return errors.Join(os.WriteFile(path, data, mode), os.Chmod(path, mode))
}

// commonWorkDir is a name for the work folder that is the same on every node, as mpirun assumes.
func (a *Allocation) commonWorkDir() string { return fmt.Sprintf("/tmp/ringside-%s", a.id) }

// ownsCommonWorkDir reports whether that name is this allocation's link.
func (a *Allocation) ownsCommonWorkDir() bool {
	info, err := os.Lstat(a.commonWorkDir())
	if err != nil || ownerOf(info) != os.Geteuid() {
		return false
	}
	target, _ := os.Readlink(a.commonWorkDir())
	return filepath.Dir(target) == a.dir
}

func (a *Allocation) removeCommonWorkDir() {
	if a.ownsCommonWorkDir() {
		_ = os.Remove(a.commonWorkDir()) // it leads nowhere from now on
	}
}
