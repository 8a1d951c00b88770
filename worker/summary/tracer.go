package summary

import (
	"bytes"
	"os"
	"syscall"

	"ringside/formats/pyspy"
	"ringside/wire"
	"ringside/worker/proc"
)

// Tracer reads the stacks of an allocation's ranks far more often than their probes report. It is for ranks that are being stopped.
type Tracer struct {
	watcher *Watcher
	// asked has, for each rank that was last asked for its stack, where its file then ended.
	asked map[proc.ID]int64
}

// Traced is a live rank that has a probe.
type Traced struct {
	wire.RankReport
	ID proc.ID
	// Stack is its answer to the last [Tracer.Ask], or empty.
	Stack pyspy.Stack
}

// NewTracer does no I/O. It needs only Folder, PythonPath and Allocation.
func NewTracer(config Config) *Tracer {
	return &Tracer{watcher: NewWatcher(config), asked: map[proc.ID]int64{}}
}

// Look lists the ranks.
func (t *Tracer) Look() (ranks []Traced) {
	folder, err := os.OpenRoot(t.watcher.config.Folder)
	if err != nil {
		return nil
	}
	defer folder.Close()
	t.watcher.readProbes(folder, t.watcher.config.Allocation())
	for _, p := range t.watcher.chosenProbes() {
		if !p.ours || p.liveness == wire.Gone {
			continue
		}
		traced := Traced{RankReport: p.state.RankReport, ID: p.id, Stack: t.answer(folder, p)}
		traced.Liveness = p.liveness
		ranks = append(ranks, traced)
	}
	return ranks
}

func (t *Tracer) answer(folder *os.Root, p *probe) pyspy.Stack {
	offset, asked := t.asked[p.id]
	if !asked {
		return nil
	}
	dump, _ := readFrom(folder, p.name+stackSuffix, offset) // Without it the stack is unknown.
	if !bytes.HasSuffix(dump, []byte("\n")) {
		return nil // It is in the middle of a frame.
	}
	frames := withoutProbe(pyspy.FaultHandler(string(dump)).Frames(), t.watcher.config.PythonPath)
	if len(frames) > 0 {
		delete(t.asked, p.id)
	}
	return pyspy.FromFrames(frames)
}

// Ask has a rank write its stack, unless it has yet to answer. That works in any call, with or without the GIL.
func (t *Tracer) Ask(id proc.ID) {
	if _, asked := t.asked[id]; asked {
		return
	}
	folder, err := os.OpenRoot(t.watcher.config.Folder)
	if err != nil {
		return
	}
	defer folder.Close()
	for _, p := range t.watcher.probes {
		if p.id != id || p.state.Exiting {
			continue
		}
		if offset, can := p.canDump(folder); can {
			t.asked[id] = offset
			id.SignalMainThread(syscall.Signal(p.state.DumpSignal))
		}
	}
}
