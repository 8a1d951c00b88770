package cgroup

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"syscall"

	"ringside/spec"
	"ringside/worker/proc"
)

const (
	procsFile   = "cgroup.procs"
	subtreeFile = "cgroup.subtree_control"

	cpuPeriod     = 100_000 // microseconds
	weightPerCore = 100     // the kernel's default for a whole cgroup
	maxWeight     = 10_000

	// moveRounds bounds the chase after processes that are forked while their parents move.
	moveRounds = 20
)

// ErrNotDelegated says that the worker has no cgroup to divide.
var ErrNotDelegated = errors.New("the worker has not been given a cgroup")

// Tree is the cgroup that a worker was given. It touches nothing until [Tree.Make] is called. The zero value is ready to use.
type Tree struct {
	mu      sync.Mutex
	root    string // empty until an allocation has had a cgroup
	adopted []proc.ID
}

// Adopt counts an earlier worker's supervisor, and its descendants, among the processes that may be moved.
func (t *Tree) Adopt(supervisor proc.ID) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.adopted = append(t.adopted, supervisor)
}

// Make makes a cgroup with these limits, and returns its folder.
func (t *Tree) Make(name string, limits spec.Resources) (string, error) {
	root, err := Delegated()
	if err != nil {
		return "", fmt.Errorf("%w: %w", ErrNotDelegated, err)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := t.enableControllers(root); err != nil {
		return "", err
	}
	dir := filepath.Join(root, name)
	if err := os.Mkdir(dir, 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
		return "", err
	}
	if err := setLimits(dir, limits); err != nil {
		return "", errors.Join(err, os.Remove(dir))
	}
	return dir, nil
}

// enableControllers moves our processes out of root, which can then pass its controllers on.
func (t *Tree) enableControllers(root string) (err error) {
	for range moveRounds {
		if err := t.vacate(root); err != nil {
			return err
		}
		t.root = root
		err = write(root, subtreeFile, "+memory")
		if !errors.Is(err, syscall.EBUSY) {
			break
		}
	}
	if err != nil {
		return err
	}
	_ = write(root, subtreeFile, "+cpu") // It may not have been delegated, and memory is limited all the same.
	return nil
}

// vacate moves root's processes into the worker's leaf. It moves none if one of them is foreign.
func (t *Tree) vacate(root string) error {
	pids := fields(root, procsFile)
	for _, word := range pids {
		pid, _ := strconv.Atoi(word) // the kernel lists only numbers
		p, err := proc.Find(pid)
		if err == nil && !t.owns(p) {
			return fmt.Errorf("the cgroup %s also holds %s (pid %d), which the worker did not start", root, p.Name, pid)
		}
		if pid == 0 {
			return fmt.Errorf("the cgroup %s also holds a process of another pid namespace", root)
		}
	}
	leaf := filepath.Join(root, workerLeaf)
	if err := os.Mkdir(leaf, 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	for _, pid := range pids {
		if err := write(leaf, procsFile, pid); err != nil && !errors.Is(err, syscall.ESRCH) {
			return err
		}
	}
	return nil
}

func (t *Tree) owns(p proc.Process) bool {
	return slices.ContainsFunc(append(p.Ancestors(), p.ID), func(id proc.ID) bool {
		return id.PID == os.Getpid() || slices.Contains(t.adopted, id)
	})
}

func setLimits(dir string, limits spec.Resources) error {
	if limits.Memory > 0 {
		if err := write(dir, "memory.max", strconv.FormatInt(int64(limits.Memory), 10)); err != nil {
			return err
		}
		// With swap, a leak would fill that and slow the whole node. A kernel that does not account for swap lacks the file.
		if err := write(dir, "memory.swap.max", "0"); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	if limits.CPUs == 0 || !LimitsCPUs(dir) {
		return nil
	}
	// The weight gets the run its cores on a busy node, and the quota keeps it from taking more.
	if err := write(dir, "cpu.weight", strconv.Itoa(min(limits.CPUs*weightPerCore, maxWeight))); err != nil {
		return err
	}
	if err := write(dir, "cpu.max", fmt.Sprint(limits.CPUs*cpuPeriod, cpuPeriod)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// Remove deletes a cgroup that this worker or an earlier one has made, if there is one. It must hold no process.
func Remove(name string) error {
	root, err := Delegated()
	if err != nil {
		return nil //nolint:nilerr // then none was made
	}
	if err := os.Remove(filepath.Join(root, name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// Close takes the controllers back, because systemd cannot start the next worker in a cgroup that passes them on.
// The supervisors of limited allocations notice that, and watch their processes instead.
func (t *Tree) Close() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.root == "" {
		return nil
	}
	if err := write(t.root, subtreeFile, "-memory -cpu"); err != nil {
		return err
	}
	if err := write(t.root, procsFile, strconv.Itoa(os.Getpid())); err != nil {
		return err
	}
	_ = os.Remove(filepath.Join(t.root, workerLeaf)) // It stays while supervisors run on in it.
	return nil
}

func write(dir, name, value string) error {
	file, err := os.OpenFile(filepath.Join(dir, name), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = file.WriteString(value)
	return errors.Join(err, file.Close())
}
