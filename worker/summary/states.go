package summary

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"ringside/spec"
	"ringside/wire"
	"ringside/worker/proc"
	"ringside/worker/regular"
)

const (
	stateSuffix = ".json"
	stackSuffix = ".stack"
	// A state is normally under 10 KB. maxNodeBytes bounds all of an allocation's together.
	maxStateBytes = 256 << 10
	maxNodeBytes  = 8 << 20
	// maxEntries bounds what is listed of the folder. A process has up to four files.
	maxEntries = 4096
)

// reports is the name in [wire.NodeSummary.Off] for trouble with the probes' files.
const reports = "reports"

// probe is the probe of one Python process.
type probe struct {
	name  string // of its files, without their suffix
	file  fs.FileInfo
	state wire.ProbeState
	task  *wire.Task // nil unless srun started it
	// writtenAt is when state was written. readAt is when the file was last looked at.
	writtenAt, readAt time.Time

	whereabouts
	liveness wire.Liveness
	cpu      cpuMeter
	stack    stackReading
	lastCall []byte // read once the process has ended
}

// works is false for a probe that could not start.
func (p *probe) works() bool { return p.state.Uptime > 0 }

// readProbes reads the states that have changed, and looks at their processes.
func (w *Watcher) readProbes(folder *os.Root, allocation Allocation) {
	names := listStates(folder)
	room := int64(maxNodeBytes)
	for _, name := range names {
		info, err := folder.Lstat(name + stateSuffix)
		if err != nil || !info.Mode().IsRegular() {
			continue
		}
		if info.Size() > min(room, maxStateBytes) {
			w.turnedOff(reports, fmt.Sprintf("a rank's report of %d bytes is left out, since one may have %s and a node's together %s",
				info.Size(), spec.Size(maxStateBytes), spec.Size(maxNodeBytes)))
			delete(w.probes, name)
			continue
		}
		room -= info.Size()
		w.readProbe(folder, name, info, allocation)
	}
	for name, p := range w.probes {
		if _, listed := slices.BinarySearch(names, name); !listed {
			delete(w.probes, name) // A data loader removes its files once it knows what it is.
			continue
		}
		wasGone := p.liveness == wire.Gone
		p.checkLiveness(time.Now())
		if p.liveness == wire.Gone && !wasGone {
			w.readFinalState(folder, p, allocation)
		}
	}
	w.removeSuperseded(folder)
}

// readFinalState reads what a process wrote just before it ended, which may be after our look at its file.
func (w *Watcher) readFinalState(folder *os.Root, p *probe, allocation Allocation) {
	if info, err := folder.Lstat(p.name + stateSuffix); err == nil {
		w.readProbe(folder, p.name, info, allocation)
	}
	p.lastCall, _ = readFrom(folder, p.name+wire.LastCallSuffix, 0) // Only a rank that has used gloo has one.
}

// listStates returns the names of the state files without their suffix, in order.
func listStates(folder *os.Root) (names []string) {
	dir, err := folder.Open(".")
	if err != nil {
		return nil
	}
	defer dir.Close()
	entries, _ := dir.Readdirnames(maxEntries) // An empty folder gives an error.
	for _, entry := range entries {
		if name, is := strings.CutSuffix(entry, stateSuffix); is {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

func (w *Watcher) readProbe(folder *os.Root, name string, info fs.FileInfo, allocation Allocation) {
	now := time.Now()
	p, known := w.probes[name]
	if known && os.SameFile(p.file, info) && p.file.ModTime().Equal(info.ModTime()) {
		p.readAt = now
		return
	}
	state, err := w.readState(folder, name)
	if err != nil {
		return // It may be whole next time.
	}
	if !known {
		p = &probe{name: name, whereabouts: locate(state, allocation), task: taskOf(allocation.Want, state.StartedBy)}
		w.probes[name] = p
	} else {
		p.hidden = p.id == proc.ID{}
		if p.works() && state.Uptime == p.state.Uptime {
			w.turnedOff(reports, "a rank cannot write its report; the worker's data folder may be full")
		}
	}
	// The file system's clock may differ from ours, but the write came after our last look.
	age := min(max(now.Sub(info.ModTime()), 0), now.Sub(p.readAt))
	p.writtenAt = now.Add(-age)
	p.readAt = now
	p.file = info
	p.state = state
	p.stack = stackReading{}
	for part, reason := range state.Off {
		w.turnedOff(part, reason)
	}
}

func (w *Watcher) readState(folder *os.Root, name string) (wire.ProbeState, error) {
	var state wire.ProbeState
	content, err := readFrom(folder, name+stateSuffix, 0)
	if err != nil {
		return state, err
	}
	err = json.Unmarshal(content, &state)
	if mismatch, is := errors.AsType[*json.UnmarshalTypeError](err); is && mismatch.Field != "" { // The other fields are read.
		w.turnedOff(reports, "a rank's report has a wrong value for "+mismatch.Field)
		return state, nil
	}
	return state, err
}

// readFrom reads at most [maxStateBytes] of a file.
func readFrom(folder *os.Root, name string, offset int64) ([]byte, error) {
	file, _, err := regular.OpenIn(folder, name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.NewSectionReader(file, offset, maxStateBytes))
}

// removeSuperseded deletes the files of processes that have ended and stand for no rank.
func (w *Watcher) removeSuperseded(folder *os.Root) {
	chosen := w.chosenProbes()
	for name, p := range w.probes {
		ended := p.liveness == wire.Gone && (p.certain() || p.state.Exiting || !p.works())
		if !ended || slices.Contains(chosen, p) {
			continue
		}
		replaces := func(other *probe) bool { return other.state.Trains && p.isReplacedBy(other) }
		if p.state.Trains && !slices.ContainsFunc(chosen, replaces) {
			continue // It counts again if what has taken its place turns out to be no rank.
		}
		if folder.Remove(name+stateSuffix) == nil {
			_ = folder.Remove(name + ".new") // It is left only by a kill.
			_ = folder.Remove(name + stackSuffix)
			_ = folder.Remove(name + wire.LastCallSuffix)
			delete(w.probes, name)
		}
	}
}

// withoutProbe leaves out the probe's own frames, as the probe does.
func withoutProbe(frames []spec.StackFrame, pythonPath string) []spec.StackFrame {
	return slices.DeleteFunc(slices.Clone(frames), func(f spec.StackFrame) bool { return strings.HasPrefix(f.File, pythonPath+"/") })
}

// probedRanks has the world ranks that have a probe.
func (w *Watcher) probedRanks(allocation Allocation) (ranks []rank) {
	for _, p := range w.chosenProbes() {
		r := rank{
			RankReport:     p.state.RankReport,
			process:        p.id,
			frames:         p.state.Frames,
			seenAt:         p.writtenAt,
			lastAlive:      p.lastAlive(),
			framesAreFinal: p.state.Exiting && !p.state.FramesAreOld,
		}
		r.Process = processNumber(allocation.Want, p.state.StartedBy)
		r.Liveness = p.liveness
		if p.liveness == wire.Gone {
			r.AddLastCall(p.lastCall)
		}
		r.StillSeconds = max(r.StillSeconds, 0) + float32(time.Since(p.writtenAt).Seconds())
		if len(p.stack.frames) > 0 {
			r.frames = withoutProbe(p.stack.frames, w.config.PythonPath)
			r.framesAreFinal = true
		}
		r.StackIsOld = !r.framesAreFinal && (p.state.FramesAreOld || p.liveness != wire.Reporting)
		if p.liveness != wire.Reporting && !p.stack.pending() {
			r.seenAt = time.Now() // No fresher stack is to come.
		}
		ranks = append(ranks, r)
	}
	return ranks
}
