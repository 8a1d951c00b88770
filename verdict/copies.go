package verdict

import (
	"fmt"
	"slices"
	"strings"

	"ringside/formats/nccltests"
	"ringside/spec"
)

const separateCopiesAdvice = "No data moved between the copies, so their bandwidth says nothing about the network. " +
	"Build nccl-tests with MPI=1, and start it once, by an mpirun or srun of the same MPI (launch: leader). " +
	"To measure a node by itself, give it a run of its own."

// Layout is how many nodes and ranks a run took.
type Layout struct {
	Nodes, Ranks int
}

// LayoutOf is what the sweeps of a run have to span. Built-in sweeps always span their run.
func LayoutOf(s *spec.Spec) Layout {
	if s.BuiltIn() {
		return Layout{}
	}
	return Layout{Nodes: s.Nodes, Ranks: s.Ranks()}
}

// LayoutOfLog is what the first sweep of a saved log took, with all its copies.
func LayoutOfLog(sweeps []spec.Sweep) Layout {
	first := sweeps[0]
	if first.Copies < 2 {
		return Layout{Nodes: max(len(SweepNodes(first)), 1), Ranks: orZero(first.Ranks)}
	}
	return Layout{Nodes: max(len(nodesOfCopies(sweeps)), 1), Ranks: first.Copies * orZero(first.Ranks)}
}

func (l Layout) String() string {
	return spec.Count(l.Ranks, "rank") + " on " + spec.Count(l.Nodes, "node")
}

// ranksOf counts the ranks that took part in a sweep, or gives 0 if it does not say. Under NCCL_TESTS_SPLIT that is more than one communicator has.
func ranksOf(sweep spec.Sweep) int {
	ranks := orZero(sweep.Ranks)
	for _, device := range sweep.Devices {
		ranks = max(ranks, device.Rank+1)
	}
	return ranks
}

// shortfall says what a sweep had less of than the run, or is empty if nothing shows that it had.
// Processes are counted and not hosts, since several nodes may have one host name.
func (l Layout) shortfall(sweep spec.Sweep) string {
	ranks := ranksOf(sweep)
	if ranks > 0 && ranks < l.Ranks {
		return spec.Count(ranks, "rank")
	}
	listsAll := ranks > 0 && len(sweep.Devices) == ranks
	if processes := nccltests.Processes(sweep); listsAll && processes < l.Nodes {
		return fmt.Sprintf("%s on at most %s", spec.Count(ranks, "rank"), spec.Count(processes, "node"))
	}
	return ""
}

// spans reports whether a sweep shows that it measured the whole run.
func (l Layout) spans(sweep spec.Sweep) bool {
	return len(sweep.Rows) > 0 && sweep.Copies < 2 && ranksOf(sweep) > 0 && l.shortfall(sweep) == ""
}

// spanned has the collectives that some sweep measured on the whole run. A script may well measure part of its nodes too.
func (l Layout) spanned(sweeps []spec.Sweep) map[string]bool {
	collectives := map[string]bool{}
	for _, sweep := range sweeps {
		if l.spans(sweep) {
			collectives[orZero(sweep.Collective)] = true
		}
	}
	return collectives
}

// PrintedSweeps makes one list of the sweeps that each process of a run printed, and counts the copies among them.
// unread is how many more processes printed a table.
func PrintedSweeps(byProcess [][]spec.Sweep, unread int, run Layout) []spec.Sweep {
	type origin struct {
		process int
		node    string
	}
	spanned := run.spanned(slices.Concat(byProcess...))
	var sweeps []spec.Sweep
	var partial []int
	origins := map[origin]bool{}
	for process, printed := range byProcess {
		for _, sweep := range printed {
			sweep.Index = len(sweeps)
			for i := range sweep.Rows {
				sweep.Rows[i].Sweep = sweep.Index
			}
			sweeps = append(sweeps, sweep)
			if len(sweep.Rows) == 0 || spanned[orZero(sweep.Collective)] {
				continue
			}
			partial = append(partial, sweep.Index)
			from := origin{process: process}
			if len(sweep.Devices) > 0 {
				from.node = sweep.Devices[0].Node
			}
			origins[from] = true
		}
	}
	if len(origins) > 1 {
		for _, i := range partial {
			sweeps[i].Copies = max(sweeps[i].Copies, len(origins)+unread)
		}
	}
	return sweeps
}

// SweepWarnings are what the sweeps that a run printed show, though all its ranks ended well.
func SweepWarnings(sweeps []spec.Sweep) []spec.Cause {
	var warnings []spec.Cause
	for _, warning := range []*spec.Cause{SeparateCopies(sweeps), WrongElements(sweeps)} {
		if warning != nil {
			warnings = append(warnings, *warning)
		}
	}
	return warnings
}

// SeparateCopies is the warning for sweeps whose copies each ran alone, or nil.
func SeparateCopies(sweeps []spec.Sweep) *spec.Cause {
	const mostNamed = 4
	i := slices.IndexFunc(sweeps, func(sweep spec.Sweep) bool { return sweep.Copies > 1 })
	if i < 0 {
		return nil
	}
	evidence := "the benchmark ran as " + describeCopies(sweeps[i])
	if nodes := nodesOfCopies(sweeps); len(nodes) > mostNamed {
		evidence += ", on " + strings.Join(nodes[:mostNamed], ", ") + " and others"
	} else if len(nodes) > 0 {
		evidence += ", on " + strings.Join(nodes, ", ")
	}
	return &spec.Cause{Code: spec.CauseSeparateCopies, Evidence: evidence, Advice: separateCopiesAdvice}
}

func describeCopies(sweep spec.Sweep) string {
	text := fmt.Sprintf("%d separate copies", sweep.Copies)
	if ranks := ranksOf(sweep); ranks > 0 {
		return text + " of " + spec.Count(ranks, "rank")
	}
	return text
}

func nodesOfCopies(sweeps []spec.Sweep) []string {
	var copies spec.Sweep
	for _, sweep := range sweeps {
		if sweep.Copies > 1 {
			copies.Devices = append(copies.Devices, sweep.Devices...)
		}
	}
	return SweepNodes(copies)
}
