package supervisor

import (
	"encoding/json"
	"os"
	"slices"
	"sync"
	"syscall"

	"ringside/wire"
	"ringside/worker/tasklink"
)

// maxQueuedBytes is how much output may wait for srun before the task has to wait too.
const maxQueuedBytes = 256 << 10

// link is a task's end of its connection to srun. Adding to it never blocks, so a slow srun cannot hold up the supervisor.
type link struct {
	conn tasklink.Conn
	// input is the task's standard input, or nil if it never started. pending has the one piece of it that srun has in flight.
	input   *os.File
	pending chan []byte
	// unfinished counts the exit while it is still to be added.
	unfinished sync.WaitGroup

	mu       sync.Mutex
	changed  *sync.Cond
	queue    []tasklink.Frame
	queued   int
	released bool // the pumps no longer wait
	closed   bool // nothing more is queued
}

func newLink(conn tasklink.Conn) *link {
	l := &link{conn: conn, pending: make(chan []byte, 1)}
	l.changed = sync.NewCond(&l.mu)
	return l
}

func (l *link) change(apply func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	apply()
	l.changed.Broadcast()
}

func (l *link) add(kind tasklink.Kind, data []byte) {
	l.change(func() {
		if !l.closed {
			l.queue = append(l.queue, tasklink.Frame{Kind: kind, Data: slices.Clone(data)})
			l.queued += len(data)
		}
	})
}

func (l *link) addExit(exit wire.Exit) {
	encoded, _ := json.Marshal(exit) // it always encodes
	l.add(tasklink.Exit, encoded)
}

func (l *link) awaitRoom() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.queued > maxQueuedBytes && !l.released && !l.closed {
		l.changed.Wait()
	}
}

func (l *link) release() { l.change(func() { l.released = true }) }

func (l *link) close() { l.change(func() { l.closed = true }) }

func (l *link) finish() {
	l.unfinished.Wait()
	l.close()
}

// send writes the queue to srun, until the link is closed and empty, or broken.
func (l *link) send() {
	for {
		frame, more := l.next()
		if !more {
			_ = l.conn.CloseWrite() // srun then hangs up
			return
		}
		if l.conn.Send(frame) != nil {
			l.close()
			l.conn.Drop()
			return
		}
	}
}

func (l *link) next() (tasklink.Frame, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for len(l.queue) == 0 && !l.closed {
		l.changed.Wait()
	}
	if len(l.queue) == 0 {
		return tasklink.Frame{}, false
	}
	frame := l.queue[0]
	l.queue = l.queue[1:]
	l.queued -= len(frame.Data)
	l.changed.Broadcast()
	return frame, true
}

// receive returns when srun has hung up.
func (l *link) receive(signal func(signal syscall.Signal, ends bool)) {
	defer l.close()
	defer l.conn.Drop()
	defer l.input.Close() // It may be nil, or closed already.
	defer close(l.pending)
	for {
		frame, err := l.conn.Receive()
		switch {
		case err != nil:
			return
		case frame.Kind == tasklink.Input:
			l.pending <- frame.Data
		case len(frame.Data) == 1:
			signal(syscall.Signal(frame.Data[0]), frame.Kind == tasklink.End)
		}
	}
}

// feed writes srun's input to the task. What a task no longer reads is dropped.
func (l *link) feed() {
	for data := range l.pending {
		if len(data) == 0 {
			l.input.Close()
			continue
		}
		_, _ = l.input.Write(data)
		l.add(tasklink.Taken, nil)
	}
}
