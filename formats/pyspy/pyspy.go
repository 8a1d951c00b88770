// Package pyspy reads what `py-spy dump --full-filenames` prints, and the stacks that Python's faulthandler writes.
package pyspy

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
)

// Frame is one call in progress.
type Frame struct{ Function, File, Line string }

// String leaves out the file's folder, which may differ from node to node.
func (f Frame) String() string {
	return fmt.Sprintf("%s (%s:%s)", f.Function, path.Base(f.File), f.Line)
}

// Stack is a thread's frames, innermost first.
type Stack []Frame

var frameLine = regexp.MustCompile(`^\s+(\S+) \((.+):(\d+)\)\s*$`)

// MainThread is the stack of a dump's main thread. It is empty if that cannot be told.
func MainThread(dump string) Stack {
	var threads []Stack
	main := -1
	for line := range strings.Lines(dump) {
		if strings.HasPrefix(line, "Thread ") {
			if strings.Contains(line, `"MainThread"`) {
				main = len(threads)
			}
			threads = append(threads, nil)
		}
		if match := frameLine.FindStringSubmatch(line); match != nil && len(threads) > 0 {
			last := len(threads) - 1
			threads[last] = append(threads[last], Frame{Function: match[1], File: match[2], Line: match[3]})
		}
	}
	switch {
	case main >= 0:
		return threads[main]
	case len(threads) == 1: // threads have no names until the threading module is imported
		return threads[0]
	}
	return nil
}

var spinningThread = regexp.MustCompile(`(?m)^Thread \S+ \(active\)(: "MainThread")?$`)

// Spins reports whether a dump's main thread is busy outside Python. That includes waiting for the GPU, as in tensor.item().
func Spins(dump string) bool { return spinningThread.MatchString(dump) }

// call matches frames by a part of the file's path and, unless it is empty, the function.
type call struct{ file, function string }

var (
	// launchers lists the frames of launchers and their helper processes.
	launchers = []call{
		{"/torch/distributed/run.py", ""}, {"/torch/distributed/launcher/", ""}, {"/torch/multiprocessing/spawn.py", "join"},
		{"/accelerate/commands/launch.py", ""}, {"/deepspeed/launcher/", ""},
		{"/torch/utils/data/_utils/worker.py", "_worker_loop"}, {"/multiprocessing/resource_tracker.py", "main"},
	}
	// waits are where a process stands while it waits for its peers. On a GPU it does so when it next synchronises.
	waits = []call{
		{"/torch/distributed/", ""}, {"/torch/nn/parallel/distributed.py", ""}, {"/torch/cuda/", "synchronize"},
		{"/torch/autograd/", "_engine_run_backward"}, {"/torch/autograd/", "backward"},
		{"/paddle/distributed/communication/", ""}, {"/mindspore/communication/", ""}, {"/horovod/", "synchronize"},
	}
	// ownWork lists the parts of those packages in which a process works instead of waiting.
	ownWork = []call{{"/torch/distributed/checkpoint/", ""}, {"/torch/distributed/elastic/", ""}}
)

func (f Frame) isAny(calls []call) bool {
	return slices.ContainsFunc(calls, func(c call) bool {
		return strings.Contains(f.File, c.file) && (c.function == "" || c.function == f.Function)
	})
}

// Trains reports whether the process may be a rank, and is not a launcher or a helper.
func (s Stack) Trains() bool {
	return len(s) > 0 && !slices.ContainsFunc(s, func(f Frame) bool { return f.isAny(launchers) })
}

// Waits reports whether it is in a call that waits for other ranks.
func (s Stack) Waits() bool { return s[0].isAny(waits) && !s[0].isAny(ownWork) }

func (f Frame) isLibrary() bool {
	return strings.Contains(f.File, "/lib/python") || strings.Contains(f.File, "-packages/") || strings.HasPrefix(f.File, "<")
}

// Own is the innermost frame outside Python's library and any installed package, or else the innermost of all.
func (s Stack) Own() Frame {
	own := slices.IndexFunc(s, func(f Frame) bool { return !f.isLibrary() })
	return s[max(own, 0)]
}
