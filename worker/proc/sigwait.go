package proc

import (
	"encoding/binary"
	"os"
	"strconv"
	"strings"
	"syscall"
)

// Awaits reports whether the process takes a signal without a handler, as with sigwait or signalfd.
// The kernel may give a signal to any thread, so each must block it or wait for it.
func (id ID) Awaits(signal syscall.Signal) bool {
	threads, _ := os.ReadDir(id.path("task")) // it may have ended
	wanted := false
	for _, entry := range threads {
		tid, _ := strconv.Atoi(entry.Name())
		thread := ID{PID: tid}
		switch {
		case thread.inMask("SigBlk", signal):
			// The C library blocks every signal for a moment when it starts a thread or a process.
			wanted = wanted || !thread.inMask("SigBlk", syscall.SIGVTALRM)
		case hasSignal(thread.awaitedSignals(), signal): // These are unblocked during the wait.
			wanted = true
		default:
			return false
		}
	}
	return wanted
}

// awaitedSignals is the mask that a thread has passed to sigwait. It is 0 if it is in no such call, or if we may not know.
func (id ID) awaitedSignals() uint64 {
	text, _ := os.ReadFile(id.path("syscall")) // it may have ended
	call := strings.Fields(string(text))       // its number, and then its arguments
	if len(call) < 2 || call[0] != strconv.Itoa(sigwaitCall) {
		return 0
	}
	address, err := strconv.ParseInt(call[1], 0, 64)
	if err != nil {
		return 0
	}
	memory, err := os.Open(id.path("mem"))
	if err != nil {
		return 0
	}
	defer memory.Close()
	var mask [8]byte
	if _, err := memory.ReadAt(mask[:], address); err != nil {
		return 0
	}
	return binary.NativeEndian.Uint64(mask[:])
}
