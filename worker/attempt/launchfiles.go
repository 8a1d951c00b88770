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
		Hostfile: a.path("hostfile"), RankTable: a.path("rank_table.json"), SSH: a.path(binFolder, "ssh"), MPIFolder: a.path("mpi")}
	if strings.ContainsAny(node.SSH, " :") { // Open MPI would split the path there, so let it search PATH
		node.SSH = "ssh"
	}
	return node
}

// writeLaunchFiles writes what a command's variables point to.
func (a *Allocation) writeLaunchFiles(_ context.Context, want *wire.Allocation, as *account) error {
	if want.Layout == nil {
		return nil
	}
	if err := launch.Check(want); err != nil {
		return err
	}
	node := a.launchNode()
	if err := writeReadable(node.Hostfile, []byte(launch.Hostfile(want.Layout))); err != nil {
		return err
	}
	if want.Spec.HasProfile(spec.ProfileMindSpore) {
		if err := writeReadable(node.RankTable, launch.RankTable(want.Layout).Encode()); err != nil {
			return err
		}
	}
	if want.Spec.Launch != spec.LaunchLeader {
		return nil
	}
	if launch.SharesHost(want) {
		if err := errors.Join(os.Mkdir(node.MPIFolder, 0o700), as.own(node.MPIFolder)); err != nil {
			return err
		}
	}
	if dir := a.workDirs(want)[0]; filepath.Dir(dir) == a.dir {
		_ = os.Symlink(dir, a.commonWorkDir()) // another worker on this machine may have been first
	}
	return a.installSSH()
}

// installSSH links the ssh replacement into the folder that is first on the ranks' PATH.
func (a *Allocation) installSSH() error {
	bin := a.path(binFolder)
	if err := os.Mkdir(bin, 0o755); err != nil {
		return err
	}
	if err := os.Chmod(bin, 0o755); err != nil { // whatever the umask
		return err
	}
	return os.Symlink(a.node.Program.Name, filepath.Join(bin, "ssh"))
}

// writeReadable writes a file that every account may read, whatever the umask.
func writeReadable(path string, data []byte) error {
	if err := os.WriteFile(path, data, 0o644); err != nil {
		return err
	}
	return os.Chmod(path, 0o644)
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
		_ = os.Remove(a.commonWorkDir()) // a dangling link does no harm
	}
}
