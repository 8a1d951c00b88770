// Package cgroup finds the cgroup that a worker runs in, reads its limits, and makes a
// cgroup for each limited allocation beneath it, if it was delegated to the worker.
//
// A cgroup v2 cannot both hold processes and pass controllers on, so the delegated one becomes:
//
//	ringside-worker.service/
//	    worker/              the worker, its supervisors, and the runs that state no limit
//	    run-WORKER-ATTEMPT/  one allocation's processes
package cgroup

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// workerLeaf holds what is in no allocation's cgroup.
const workerLeaf = "worker"

// location is a process's cgroup in one hierarchy.
type location struct {
	mount, dir string
}

// locate finds this process's cgroup for a controller of v1 or, with no controller, its cgroup v2.
func locate(controller string) (location, bool) {
	self, err := procfs.Self()
	if err != nil {
		return location{}, false
	}
	groups, _ := self.Cgroups() // without either, nothing is found
	mounts, _ := self.MountInfo()
	return locateIn(groups, mounts, controller)
}

func locateIn(groups []procfs.Cgroup, mounts []*procfs.MountInfo, controller string) (location, bool) {
	own := slices.IndexFunc(groups, func(g procfs.Cgroup) bool {
		return slices.Contains(g.Controllers, controller) || controller == "" && g.HierarchyID == 0
	})
	if own < 0 {
		return location{}, false
	}
	for _, mount := range mounts {
		_, hasController := mount.SuperOptions[controller]
		fits := mount.FSType == "cgroup" && hasController || mount.FSType == "cgroup2" && controller == ""
		below, err := filepath.Rel(mount.Root, groups[own].Path)
		if fits && err == nil && filepath.IsLocal(below) {
			return location{mount: mount.MountPoint, dir: filepath.Join(mount.MountPoint, below)}, true
		}
	}
	return location{}, false
}

// Delegated returns the folder of the cgroup that this process was given, or an error that says why there is none. It changes nothing.
func Delegated() (string, error) {
	own, found := locate("")
	if !found {
		return "", errors.New("this machine has no cgroup v2")
	}
	return own.delegated()
}

func (l location) delegated() (string, error) {
	if !slices.Contains(controllers(l.mount), "memory") {
		return "", errors.New("this machine's memory controller is not on cgroup v2")
	}
	dir := l.dir
	if filepath.Base(dir) == workerLeaf {
		dir = filepath.Dir(dir)
	}
	switch {
	case !isMarked(dir) && !isHandedOver(dir), unix.Access(filepath.Join(dir, subtreeFile), unix.W_OK) != nil:
		return "", fmt.Errorf("the cgroup %s is not delegated", dir)
	case !slices.Contains(controllers(dir), "memory"):
		return "", fmt.Errorf("the cgroup %s is delegated without the memory controller", dir)
	}
	return dir, nil
}

// isMarked reports whether systemd has marked the cgroup as delegated. Root owns every cgroup, so for root only this counts.
func isMarked(dir string) bool {
	return slices.ContainsFunc([]string{"user.delegate", "trusted.delegate"}, func(attribute string) bool {
		value := make([]byte, 1)
		size, err := unix.Getxattr(dir, attribute, value)
		return err == nil && size == 1 && value[0] == '1'
	})
}

// isHandedOver reports whether the cgroup is ours and its parent is not. If both are, it belongs to the user's own service manager.
func isHandedOver(dir string) bool {
	return os.Geteuid() != 0 && isOurs(dir) && !isOurs(filepath.Dir(dir))
}

func isOurs(path string) bool {
	var stat syscall.Stat_t
	return syscall.Stat(path, &stat) == nil && int(stat.Uid) == os.Geteuid()
}

// LimitsCPUs reports whether a cgroup has the cpu controller.
func LimitsCPUs(dir string) bool { return slices.Contains(controllers(dir), "cpu") }

func controllers(dir string) []string { return fields(dir, "cgroup.controllers") }

// fields is the words of a cgroup's file, and none if it cannot be read.
func fields(dir, file string) []string {
	text, _ := os.ReadFile(filepath.Join(dir, file))
	return strings.Fields(string(text))
}
