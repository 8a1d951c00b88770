package attempt

import (
	"errors"
	"slices"
	"syscall"

	"ringside/spec"
	"ringside/worker/datadir"
	"ringside/worker/supervisor"
)

// failStart fails an allocation that started nothing, and blames the node if its data folder would fail any other run too.
func (a *Allocation) failStart(err error) {
	// The allocation's own inputs may be what filled the disk.
	_ = datadir.RemoveAll(a.dir)
	if fault := a.node.Folder.CheckWritable(); fault != nil {
		a.blameDataFolder(fault)
	}
	a.fail(err)
}

// checkNodeAfterFailure blames the node if ranks failed and its data folder cannot be written.
// A full disk does not count, because the ranks may have filled it.
func (a *Allocation) checkNodeAfterFailure() {
	if !a.hasFailed() {
		return
	}
	fault := a.node.Folder.CheckWritable()
	if fault != nil && !errors.Is(fault, syscall.ENOSPC) && !errors.Is(fault, syscall.EDQUOT) {
		a.blameDataFolder(fault)
	}
}

func (a *Allocation) hasFailed() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.state.Cause != nil || slices.ContainsFunc(a.state.Processes, failedByItself)
}

func failedByItself(p supervisor.Status) bool {
	return p.Exit != nil && p.Exit.Code != 0 && !p.Exit.Stopped
}

func (a *Allocation) blameDataFolder(err error) {
	a.blameNode("the worker cannot write to its data folder: "+err.Error(), "Repair the disk or free space on it, then resume the node.")
}

func (a *Allocation) blameNode(evidence, advice string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.nodeFault == nil {
		a.nodeFault = &spec.Cause{Code: spec.CauseNodeFault, Evidence: evidence, Advice: advice}
	}
}

// fail reports a failure of the whole allocation. Only the first one is kept.
func (a *Allocation) fail(err error) {
	cause, ok := errors.AsType[*spec.Cause](err)
	if !ok {
		cause = &spec.Cause{
			Code:     spec.CauseExit,
			Evidence: "the worker cannot run its allocation: " + err.Error(),
			Advice:   "Check the space and permissions of the worker's data folder, and its limits on processes and open files.",
		}
	}
	a.node.Log.Warn("an allocation failed", "attempt", a.id, "cause", cause)
	a.apply(supervisor.Record{Cause: cause})
}

func (a *Allocation) warn(warning spec.Cause) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.warnings = append(a.warnings, warning)
	a.owner.StatusChanged()
}
