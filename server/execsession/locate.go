package execsession

import (
	"errors"
	"slices"
	"strings"

	"ringside/spec"
	"ringside/store"
)

// maxNamedNodes is how many of a run's nodes an error names.
const maxNamedNodes = 4

var errNotAnAttemptsNode = errors.New("not one of the attempt's nodes")

// Location is where in an attempt a user's command starts, or a channel leads.
type Location struct {
	Attempt *store.Attempt
	Node    string
	// Place is the node's index in the attempt. It is set only if Beside is nil.
	Place int
	// Beside is nil on a node that has no process of the run's own, as under launch: leader.
	Beside *store.Process
}

// Rank is that of the process, or else the node's place, as for a command of the ssh replacement.
func (l Location) Rank() int {
	if l.Beside == nil {
		return l.Place
	}
	return l.Beside.Rank
}

// Locate finds a node of a run's current attempt, or without one a rank.
func Locate(r store.Reader, run *store.Run, rank int, node string) (Location, error) {
	attempt, err := r.CurrentAttempt(run)
	if err != nil {
		return Location{}, err
	}
	switch {
	case node != "" && rank != 0:
		return Location{}, spec.InvalidField("node", "and rank both say where to go; give only one")
	case node != "":
		return locateNode(r, attempt, node)
	case rank >= 0 && rank < run.Spec.Processes():
		process, err := r.Process(attempt.ID, rank)
		if err != nil {
			return Location{}, err
		}
		return Location{Attempt: attempt, Node: process.Node, Beside: process}, nil
	case run.Spec.Launch == spec.LaunchLeader && run.Spec.Nodes > 1:
		names, err := nodeNames(r, attempt)
		if err != nil {
			return Location{}, err
		}
		return Location{}, spec.InvalidField("rank", "%d cannot be found, since the run's one process starts its own ranks; use --node with one of %s", rank, names)
	}
	return Location{}, spec.InvalidField("rank", "%d is not one of the run's ranks; use 0 to %d", rank, run.Spec.Processes()-1)
}

// locateNode picks the node's first rank that still runs, if it has ranks.
func locateNode(r store.Reader, attempt *store.Attempt, node string) (Location, error) {
	allocation, err := allocationOn(r, attempt.ID, node)
	if errors.Is(err, errNotAnAttemptsNode) {
		names, err := nodeNames(r, attempt)
		if err != nil {
			return Location{}, err
		}
		return Location{}, spec.InvalidField("node", "%.100q is not one of the run's nodes; use one of %s", node, names)
	}
	if err != nil {
		return Location{}, err
	}
	processes, err := r.AllocationProcesses(*allocation)
	if err != nil {
		return Location{}, err
	}
	ranks := slices.DeleteFunc(processes, func(p store.Process) bool { return p.ExecSession != nil })
	if len(ranks) == 0 {
		return Location{Attempt: attempt, Node: allocation.Node, Place: allocation.Place}, nil
	}
	running := slices.IndexFunc(ranks, func(p store.Process) bool { return p.State == spec.RankRunning })
	return Location{Attempt: attempt, Node: allocation.Node, Beside: &ranks[max(running, 0)]}, nil
}

// allocationOn finds an attempt's allocation by its node's name, address or short host name.
func allocationOn(r store.Reader, attemptID, host string) (*store.Allocation, error) {
	allocation, err := r.Allocation(attemptID, host)
	if !errors.Is(err, store.ErrNotFound) {
		return allocation, err
	}
	nodes, err := r.AttemptNodes(attemptID)
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(nodes, func(n store.Node) bool { return n.Address == host || strings.HasPrefix(n.Name, host+".") })
	if i < 0 {
		return nil, errNotAnAttemptsNode
	}
	return r.Allocation(attemptID, nodes[i].Name)
}

func nodeNames(r store.Reader, attempt *store.Attempt) (string, error) {
	allocations, err := r.Allocations(attempt.ID)
	if err != nil {
		return "", err
	}
	var names []string
	for _, allocation := range allocations {
		names = append(names, allocation.Node)
	}
	if len(names) > maxNamedNodes {
		names = append(names[:maxNamedNodes], "...")
	}
	return strings.Join(names, ", "), nil
}
