package cgroup

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"ringside/spec"
	"ringside/worker/proc"
)

// folder makes ordinary files in the place of a cgroup's. The tests against a kernel are the worker's.
func folder(t *testing.T, files map[string]string) string {
	root := t.TempDir()
	for name, text := range files {
		path := filepath.Join(root, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	return root
}

func TestOwnCgroupIsFoundUnderItsMount(t *testing.T) {
	groups := []procfs.Cgroup{{HierarchyID: 4, Controllers: []string{"cpu", "cpuacct"}, Path: "/docker/1"}, {Path: "/system.slice/a.service"}}
	mounts := []*procfs.MountInfo{
		{FSType: "cgroup2", Root: "/other.slice", MountPoint: "/other"},
		{FSType: "cgroup2", Root: "/", MountPoint: "/unified"},
		{FSType: "cgroup", Root: "/docker/1", MountPoint: "/cpu", SuperOptions: map[string]string{"cpu": ""}},
	}
	for controller, want := range map[string]string{"": "/unified/system.slice/a.service", "cpu": "/cpu", "memory": ""} {
		if got, _ := locateIn(groups, mounts, controller); got.dir != want {
			t.Errorf("the cgroup for %q is %q, want %q", controller, got.dir, want)
		}
	}
}

func TestCeilingIsTheLowestLimitAbove(t *testing.T) {
	for name, c := range map[string]struct {
		files map[string]string
		want  spec.Resources
	}{
		"v2": {map[string]string{"a/memory.max": "4096\n", "a/b/memory.max": "max\n", "a/cpu.max": "800000 100000\n", "a/b/cpu.max": "250000 100000\n"},
			spec.Resources{CPUs: 2, Memory: 4096}},
		"v2 with none": {map[string]string{"a/b/memory.max": "max\n", "a/b/cpu.max": "max 100000\n"}, spec.Resources{}},
		"v1": {map[string]string{"memory.limit_in_bytes": "8192\n", "a/b/cpu.cfs_quota_us": "50000\n", "a/b/cpu.cfs_period_us": "100000\n"},
			spec.Resources{CPUs: 1, Memory: 8192}},
		"v1 with none": {map[string]string{"a/memory.limit_in_bytes": "9223372036854771712\n", "a/cpu.cfs_quota_us": "-1\n", "a/cpu.cfs_period_us": "100000\n"},
			spec.Resources{}},
	} {
		mount := folder(t, c.files)
		if got := ceilingOf([]location{{mount, filepath.Join(mount, "a/b")}}); got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}

func TestCgroupThatIsOnlyWritableIsNotDelegated(t *testing.T) {
	mount := folder(t, map[string]string{"cgroup.controllers": "cpu memory", "unit/cgroup.controllers": "memory", "unit/" + subtreeFile: ""})
	unit := filepath.Join(mount, "unit")
	if _, err := (location{mount, unit}).delegated(); err == nil || !strings.Contains(err.Error(), "is not delegated") {
		t.Errorf("without systemd's mark: got %v, want it not delegated", err)
	}
	if err := unix.Setxattr(unit, "user.delegate", []byte("1"), 0); err != nil {
		t.Skip("the temporary folder takes no extended attributes:", err)
	}
	for _, own := range []string{unit, filepath.Join(unit, workerLeaf)} {
		if got, err := (location{mount, own}).delegated(); got != unit {
			t.Errorf("from %s: got %q and %v, want %s", own, got, err, unit)
		}
	}
}

func TestNothingMovesIfTheCgroupHoldsAForeignProcess(t *testing.T) {
	parent, err := proc.Find(os.Getppid())
	if err != nil {
		t.Skip("it needs /proc:", err)
	}
	moved := filepath.Join(workerLeaf, procsFile)
	root := folder(t, map[string]string{procsFile: strconv.Itoa(os.Getpid()) + "\n" + strconv.Itoa(parent.PID) + "\n", moved: ""})
	var tree Tree
	if err := tree.vacate(root); err == nil || !strings.Contains(err.Error(), "which the worker did not start") {
		t.Errorf("got %v, want the foreign process named", err)
	}
	if pids := fields(root, moved); len(pids) > 0 {
		t.Errorf("%v were moved", pids)
	}
	tree.Adopt(parent.ID)
	if err := tree.vacate(root); err != nil || len(fields(root, moved)) == 0 {
		t.Errorf("once it is adopted: got %v, want it moved", err)
	}
}

func TestOnlyAKillForItsOwnLimitIsOutOfMemory(t *testing.T) {
	for events, want := range map[string]bool{
		"low 0\nhigh 0\nmax 90\noom 0\noom_kill 0\n": false,
		"low 0\nhigh 0\nmax 0\noom 0\noom_kill 1\n":  false,
		"low 0\nhigh 0\nmax 90\noom 1\noom_kill 1\n": true,
	} {
		group, err := Open(folder(t, map[string]string{"memory.events": events}))
		if err != nil {
			t.Fatal(err)
		}
		if got, err := group.OutOfMemory(); got != want || err != nil {
			t.Errorf("%q: got %v and %v, want %v", events, got, err, want)
		}
		group.Close()
	}
}
