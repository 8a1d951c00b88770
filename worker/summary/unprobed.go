package summary

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"ringside/wire"
	"ringside/worker/proc"
)

const (
	// firstLookAfter spares a short command the search, and gives a probe time to start.
	firstLookAfter = 5 * time.Second
	// slowestLook is the pause that the search slows down to while the command runs no Python.
	slowestLook = 15 * time.Second
	// importPatience is how long `import torch` may take, as on a busy network file system.
	importPatience = 3 * time.Minute
)

// unprobed is what is known of an allocation's Python processes that have no probe.
type unprobed struct {
	nextLook time.Time
	pause    time.Duration
	// torchSince is when each was first seen with PyTorch loaded.
	torchSince map[proc.ID]time.Time
	samples    map[int]*sample // by world rank
}

func newUnprobed(now time.Time) unprobed {
	return unprobed{nextLook: now.Add(firstLookAfter), pause: sampleEvery, samples: map[int]*sample{}}
}

// lookForUnprobed searches the allocation's processes every few seconds, unless a probe reports for each of its slots.
func (w *Watcher) lookForUnprobed(ctx context.Context, allocation Allocation, probed []rank) {
	u := &w.unprobed
	live := slices.DeleteFunc(slices.Clone(probed), func(r rank) bool { return r.Liveness == wire.Gone })
	if len(live) >= max(allocation.Want.Trainers(), 1) {
		clear(u.samples)
		return
	}
	if time.Now().Before(u.nextLook) {
		return
	}
	family := familyWithout(allocation, live)
	pythons := slices.DeleteFunc(slices.Clone(family), func(p proc.Process) bool { return !isPython(p.ID) || w.hasProbe(p.ID) })
	if len(pythons) == 0 {
		u.pause = min(u.pause*3/2, slowestLook)
	} else {
		u.pause = sampleEvery
	}
	targets := w.checkForTorch(pythons)
	var cost time.Duration
	if allocation.Want.Spec.Ranks() > 1 || w.asks.open() {
		cost = w.sample(ctx, allocation, family, targets)
	} else if w.asks.answer() == 0 {
		clear(u.samples)
	}
	u.nextLook = time.Now().Add(max(u.pause, 10*cost)) // Sampling takes at most a tenth of a core.
}

// familyWithout lists the allocation's processes, except for exec sessions, readers, some ranks, and all that these have started.
func familyWithout(allocation Allocation, ranks []rank) []proc.Process {
	family, _ := proc.Family(func(p proc.Process) bool { // The next look tries again.
		number, started := allocation.Running[p.ID]
		return started && slices.ContainsFunc(allocation.Want.Processes, func(listed wire.Process) bool {
			return listed.ID == number && (listed.Role == wire.RoleTrainer || listed.Role == wire.RoleSSH || listed.Role == wire.RoleTask)
		})
	})
	leftOut := map[int]bool{}
	for _, r := range ranks {
		leftOut[r.process.PID] = true
	}
	var kept []proc.Process
	for _, p := range family { // A parent comes before its children.
		if leftOut[p.PID] || leftOut[p.Parent] {
			leftOut[p.PID] = true
			continue
		}
		kept = append(kept, p)
	}
	return kept
}

func isPython(id proc.ID) bool { return strings.HasPrefix(filepath.Base(id.Executable()), "python") }

func (w *Watcher) hasProbe(id proc.ID) bool {
	for _, p := range w.probes {
		if p.id == id && p.works() {
			return true
		}
	}
	return false
}

// checkForTorch says why a process with PyTorch has no probe. It returns the processes that are not about to get one.
func (w *Watcher) checkForTorch(pythons []proc.Process) (without map[proc.ID]bool) {
	without = map[proc.ID]bool{}
	torchSince := map[proc.ID]time.Time{}
	for _, p := range pythons {
		since, known := w.unprobed.torchSince[p.ID]
		if !known && !p.HasLoaded("libtorch_python") {
			without[p.ID] = true
			continue
		}
		if !known {
			since = time.Now()
		}
		torchSince[p.ID] = since
		reason := whyNoProbe(p.Arguments(), p.Variable, w.config.PythonPath)
		if reason == "" && time.Since(since) > importPatience && !w.parentHasProbe(p) {
			reason = "its container may lack the worker's data folder, or another sitecustomize may come before the probe's in PYTHONPATH"
		}
		if reason == "" {
			continue
		}
		without[p.ID] = true
		if known { // A tool that has loaded PyTorch for a moment is no rank.
			w.turnedOff(wire.WholeProbe, reason)
		}
	}
	w.unprobed.torchSince = torchSince
	return without
}

// parentHasProbe is true of a forked data loader, which has no probe by design.
func (w *Watcher) parentHasProbe(p proc.Process) bool {
	parent, err := proc.Find(p.Parent)
	return err == nil && w.hasProbe(parent.ID)
}

// whyNoProbe explains from a Python's arguments and variables why it cannot load the probe. It is empty if nothing does.
func whyNoProbe(arguments []string, variable func(string) string, pythonPath string) string {
	if option := isolatingOption(arguments); option != 0 {
		return fmt.Sprintf("Python was started with -%c, which keeps it from loading the probe", option)
	}
	if variable(wire.ProbeFolderVariable) == "" {
		return "the wrapper or the launcher does not pass on PYTHONPATH and the RINGSIDE_ variables"
	}
	// Another node's path, which a launcher has passed on, ends the same way.
	attempt, link := filepath.Split(pythonPath)
	if !strings.Contains(variable("PYTHONPATH"), filepath.Join(filepath.Base(attempt), link)) {
		return "the command replaces PYTHONPATH; add to it instead, as in PYTHONPATH=$PYTHONPATH:src, or set it in the spec's env"
	}
	return ""
}

// isolatingOption finds, among Python's own options, one that makes it ignore PYTHONPATH or sitecustomize.
func isolatingOption(arguments []string) rune {
	for i := 1; i < len(arguments); i++ {
		options, isOption := strings.CutPrefix(arguments[i], "-")
		if !isOption || options == "" || options[0] == '-' {
			return 0
		}
		end := strings.IndexAny(options, "cmWX") // These take a value.
		if at := strings.IndexAny(options, "EIS"); at >= 0 && (end < 0 || at < end) {
			return rune(options[at])
		}
		if end >= 0 && (options[end] == 'c' || options[end] == 'm') {
			return 0
		}
		if end == len(options)-1 {
			i++
		}
	}
	return 0
}
