package worker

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

func (s *allocation) launchNode() launch.Node {
	node := launch.Node{Name: s.w.hello.Name, Device: s.w.hello.Device, Devices: s.w.hello.Devices,
		Hostfile: s.path("hostfile"), RankTable: s.path("rank_table.json"), SSH: s.path(binFolder, "ssh")}
	if strings.ContainsAny(node.SSH, " :") { // Open MPI splits its agent there; the folder is first on PATH
		node.SSH = "ssh"
	}
	return node
}

// writeLaunchFiles writes what a command's variables point to.
func (s *allocation) writeLaunchFiles(_ context.Context, want *wire.Allocation, _ *account) error {
	if want.Layout == nil {
		return nil
	}
	if err := launch.Check(want); err != nil {
		return err
	}
	node := s.launchNode()
	err := writeReadable(node.Hostfile, []byte(launch.Hostfile(want.Layout)), 0o644)
	if want.Spec.HasProfile(spec.ProfileMindSpore) {
		err = errors.Join(err, writeReadable(node.RankTable, launch.RankTable(want.Layout).Encode(), 0o644))
	}
	if want.Spec.Launch == spec.LaunchLeader {
		err = errors.Join(err, os.Mkdir(s.path(binFolder), 0o755), os.Chmod(s.path(binFolder), 0o755), os.Symlink(s.w.program.Name, s.path(binFolder, "ssh")))
		if dir := s.workDirs(want)[0]; filepath.Dir(dir) == s.dir {
			_ = os.Symlink(dir, s.commonWorkDir()) // another worker on this machine may have been first
		}
	}
	return err
}

// writeReadable sets a mode whatever the umask.
func writeReadable(path string, data []byte, mode os.FileMode) error {
	return errors.Join(os.WriteFile(path, data, mode), os.Chmod(path, mode))
}

// commonWorkDir is a name for the work folder that is the same on every node, as mpirun assumes.
func (s *allocation) commonWorkDir() string { return fmt.Sprintf("/tmp/ringside-%s", s.id) }

// ownsCommonWorkDir reports whether that name is this allocation's link.
func (s *allocation) ownsCommonWorkDir() bool {
	info, err := os.Lstat(s.commonWorkDir())
	if err != nil || ownerOf(info) != os.Geteuid() {
		return false
	}
	target, _ := os.Readlink(s.commonWorkDir())
	return filepath.Dir(target) == s.dir
}

func (s *allocation) removeCommonWorkDir() {
	if s.ownsCommonWorkDir() {
		_ = os.Remove(s.commonWorkDir()) // it leads nowhere from now on
	}
}
