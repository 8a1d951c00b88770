package summary

import (
	"context"
	"os"
	"syscall"
	"time"

	"ringside/formats/pyspy"
	"ringside/spec"
	"ringside/wire"
	"ringside/worker/proc"
	"ringside/worker/spy"
)

const (
	// A process that holds the GIL stays in one line of Python, so its stack is seldom read again.
	rereadStackAfter = 20 * time.Second
	// dumpPatience is how long a signalled process has to write its stack.
	dumpPatience = 2 * time.Second
	// The real-time signals that the C library leaves to programs.
	firstSpareSignal, lastSpareSignal = 35, 64
)

func (p *probe) checkLiveness(now time.Time) {
	silent := now.Sub(p.writtenAt) >= silentAfter
	if !p.certain() {
		p.liveness = p.livenessUnseen(silent)
		return
	}
	process, alive := p.id.Now()
	busy := p.cpu.isBusy(process, now)
	switch {
	case !alive:
		p.liveness = wire.Gone
	case !silent:
		p.liveness = wire.Reporting
	case process.Stopped:
		p.liveness = wire.Stopped
	case busy:
		p.liveness = wire.Spinning
	default:
		p.liveness = wire.Silent
	}
}

// livenessUnseen goes by the reports alone, for a process that is not in the worker's process table.
func (p *probe) livenessUnseen(silent bool) wire.Liveness {
	switch {
	case p.state.Exiting:
		return wire.Gone
	case !silent:
		return wire.Reporting
	case p.hidden:
		return wire.Silent
	}
	return wire.Gone
}

// cpuMeter tells whether a process has used the CPU in the last second or so.
type cpuMeter struct {
	since time.Time
	used  time.Duration
	busy  bool
}

func (m *cpuMeter) isBusy(process proc.Process, now time.Time) bool {
	if elapsed := now.Sub(m.since); elapsed >= time.Second {
		m.busy = process.CPU-m.used > elapsed/20 // Threads that wait for the GIL use about 1%.
		m.since = now
		m.used = process.CPU
	}
	return m.busy || process.Running
}

// stackReading is the stack of a process whose probe is silent, read from outside. The probe's next report ends it.
type stackReading struct {
	frames  []spec.StackFrame
	triedAt time.Time
	// signalled says that the process has yet to write its stack, from offset on.
	signalled bool
	offset    int64
	dumpBytes int
}

// pending reports whether a first stack may still come.
func (s *stackReading) pending() bool {
	return len(s.frames) == 0 && s.signalled
}

// readStack finds where a rank with a silent probe stands. It prefers py-spy, which leaves the process alone.
func (p *probe) readStack(ctx context.Context, folder *os.Root, program spy.Program) {
	if p.liveness == wire.Reporting || p.liveness == wire.Gone || !p.ours || p.state.Exiting {
		p.stack.signalled = false
		return
	}
	if p.stack.signalled {
		p.readDump(folder)
		return
	}
	pause := rereadStackAfter
	if len(p.stack.frames) == 0 {
		pause = silentAfter
	}
	if time.Since(p.stack.triedAt) < pause {
		return
	}
	p.stack.triedAt = time.Now()
	dump, _ := program.Dump(ctx, p.id)
	if stack := pyspy.MainThread(dump); len(stack) > 0 {
		p.stack.frames = stack.Frames()
		return
	}
	p.askForDump(folder)
}

// askForDump signals only a main thread that is running. A signal would cut short a sleep, and would wait in a stopped process.
func (p *probe) askForDump(folder *os.Root) {
	offset, can := p.canDump(folder)
	if !can {
		return
	}
	if process, alive := p.id.Now(); alive && process.Running {
		p.stack.offset = offset
		p.stack.signalled = true
		p.stack.triedAt = time.Now()
		p.id.SignalMainThread(syscall.Signal(p.state.DumpSignal))
	}
}

// canDump reports whether the process answers its DumpSignal, and where in its file the answer would begin.
func (p *probe) canDump(folder *os.Root) (offset int64, can bool) {
	signal := syscall.Signal(p.state.DumpSignal)
	if signal < firstSpareSignal || signal > lastSpareSignal {
		return 0, false
	}
	info, err := folder.Lstat(p.name + stackSuffix)
	if err != nil || !p.id.Catches(signal) { // It has no handler if it has become another program.
		return 0, false
	}
	return info.Size(), true
}

func (p *probe) readDump(folder *os.Root) {
	dump, _ := readFrom(folder, p.name+stackSuffix, p.stack.offset) // Without it the probe's last stack stands.
	stack := pyspy.FaultHandler(string(dump)).Frames()
	// faulthandler writes a word at a time, so the stack is whole only when it has stopped growing.
	whole := len(stack) > 0 && len(dump) == p.stack.dumpBytes
	p.stack.dumpBytes = len(dump)
	if whole {
		p.stack.frames = stack
	}
	if whole || time.Since(p.stack.triedAt) > dumpPatience {
		p.stack.signalled = false
		p.stack.dumpBytes = 0
	}
}
