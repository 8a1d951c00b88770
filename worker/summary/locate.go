package summary

import (
	"os"
	"slices"

	"ringside/wire"
	"ringside/worker/proc"
)

// whereabouts is where a probe's process is in the worker's process table.
type whereabouts struct {
	// id is zero if it was not found.
	id        proc.ID
	ancestors []proc.ID
	// ours says that it descends from the allocation's supervisor. No other process is signalled or read.
	ours bool
	// foreign says that it has a pid namespace of its own, which the worker may be unable to see into.
	foreign bool
	// hidden says that it was not found, and yet has reported since.
	hidden bool
}

// certain reports whether the process table says if the process is alive.
func (w whereabouts) certain() bool { return w.id != proc.ID{} || !w.foreign && !w.hidden }

// locate finds the process that wrote a state.
func locate(state wire.ProbeState, allocation Allocation) whereabouts {
	foreign := state.PIDNamespace != proc.ID{PID: os.Getpid()}.PIDNamespace()
	isIt := func(p proc.Process) bool {
		if p.Start != state.Start || p.InnerPID() != state.PID {
			return false
		}
		namespace := p.PIDNamespace()
		return namespace == state.PIDNamespace || namespace == ""
	}
	var matches []proc.Process
	switch {
	case state.Start == 0: // It could not read /proc, so its pid alone proves nothing.
	case foreign:
		family, _ := proc.Family(isIt) // Without /proc it stays unknown.
		matches = slices.DeleteFunc(family, func(p proc.Process) bool { return !isIt(p) })
	default:
		if p, alive := (proc.ID{PID: state.PID, Start: state.Start}).Now(); alive {
			matches = append(matches, p)
		}
	}
	if len(matches) != 1 {
		return whereabouts{foreign: foreign}
	}
	ancestors := matches[0].Ancestors()
	return whereabouts{id: matches[0].ID, ancestors: ancestors, ours: slices.Contains(ancestors, allocation.Supervisor), foreign: foreign}
}
