package runlog

import (
	"slices"
	"strconv"

	"ringside/spec"
)

// Signal is a signal's number on Linux, wherever its log is read. Zero is none.
type Signal int

// The signals that say something of why a rank ended.
const (
	sigHangup    Signal = 1
	sigInterrupt Signal = 2
	sigIllegal   Signal = 4
	sigBus       Signal = 7
	sigFloat     Signal = 8
	sigKill      Signal = 9
	sigSegfault  Signal = 11
	sigTerminate Signal = 15
)

// signalNames has each signal's name, and then the words that strsignal and srun have for it.
var signalNames = [...][]string{
	sigHangup:    {"SIGHUP", "Hangup"},
	sigInterrupt: {"SIGINT", "Interrupt"},
	sigIllegal:   {"SIGILL", "Illegal instruction"},
	sigBus:       {"SIGBUS", "Bus error"},
	sigFloat:     {"SIGFPE", "Floating point exception"},
	sigKill:      {"SIGKILL", "Killed", "Out Of Memory"},
	sigSegfault:  {"SIGSEGV", "Segmentation fault"},
	sigTerminate: {"SIGTERM", "Terminated"},
}

// signalNamed takes a signal's number, or one of its names.
func signalNamed(name string) Signal {
	for signal, names := range signalNames {
		if slices.Contains(names, name) {
			return Signal(signal)
		}
	}
	number, _ := strconv.Atoi(name) // any other name counts as no signal
	return Signal(number)
}

// SignalOfCode is the signal that an exit code stands for. Python gives its negative, and a shell adds 128.
func SignalOfCode(code int) Signal {
	if code < 0 {
		return Signal(-code)
	}
	if signal := Signal(code - 128); signal.asksToStop() || signal.strikesAlone() {
		return signal
	}
	return 0
}

// signalOfStatus is the signal in a wait status, which has 128 added if a core was dumped.
// An old MPICH prints exit codes in the same place, and 1 and 2 are far more often those.
func signalOfStatus(status int) Signal {
	if status <= 2 {
		return 0
	}
	return Signal(status % 128)
}

// asksToStop reports whether people, schedulers and launchers end a job with the signal.
func (s Signal) asksToStop() bool { return s == sigHangup || s == sigInterrupt || s == sigTerminate }

// strikesAlone reports whether a rank that dies of the signal has not merely followed a peer.
// SIGABRT is not such a signal, since PyTorch aborts when a collective fails.
func (s Signal) strikesAlone() bool {
	return s == sigKill || s == sigBus || s == sigSegfault || s == sigIllegal || s == sigFloat
}

const (
	killedAdvice = "The likeliest reason is that the node or the container ran out of main memory: look for the out-of-memory killer in dmesg, " +
		"or in the cgroup's memory.events. If so, use fewer data loader workers or ranks on each node, or load and offload less at once."
	stoppedAdvice = "Something outside the job ended it: a closed terminal (SIGHUP), Ctrl-C, or a scheduler's cancel or preemption (SIGTERM). " +
		"Start it where it outlives the terminal, which nohup does not ensure for torchrun, and resume from a checkpoint."
	busAdvice = "A bus error most often means that /dev/shm is full. Make it larger; for a container, with --shm-size=8g or --ipc=host. " +
		"If it has room, look for a memory-mapped file that was cut short, or whose file system went away."
	nativeCrashAdvice = "The program crashed in native code. PYTHONFAULTHANDLER=1 and CUDA_LAUNCH_BLOCKING=1 show the call."
)

// Explain gives the cause of a death by the signal. The advice is empty if the signal says nothing.
func (s Signal) Explain() (code, advice string) {
	switch {
	case s == sigKill:
		return spec.CauseKilled, killedAdvice
	case s == sigBus:
		return spec.CauseShmTooSmall, busAdvice
	case s.asksToStop():
		return spec.CauseKilled, stoppedAdvice
	case s.strikesAlone():
		return spec.CauseExit, nativeCrashAdvice
	}
	return spec.CauseExit, ""
}
