package supervisor

import (
	"errors"
	"os"
	"sync"
	"syscall"
)

const (
	pumpBytes = 64 << 10
	// maxPipeBytes is the most that a pipe holds, unless root enlarges it.
	maxPipeBytes = 1 << 20
)

// sink takes what comes out of a pipe. No piece is longer than pumpBytes.
type sink interface {
	write(data []byte)
	close()
}

// pump empties a pipe into a sink.
type pump struct {
	pipe *os.File
	raw  syscall.RawConn
	done chan struct{}

	mu     sync.Mutex // keeps reads, and so the sink's calls, in order
	buffer []byte
	sink   sink
}

func startPump(pipe *os.File, sink sink) *pump {
	raw, _ := pipe.SyscallConn() // fails only for a nil file
	p := &pump{pipe: pipe, raw: raw, done: make(chan struct{}), buffer: make([]byte, pumpBytes), sink: sink}
	go func() {
		defer close(p.done)
		p.drain()
		pipe.Close()
		p.mu.Lock()
		defer p.mu.Unlock()
		sink.close()
	}()
	return p
}

// drain returns at the pipe's end, or when it is closed.
func (p *pump) drain() {
	moved := 0
	moveOrWait := func(fd uintptr) (done bool) {
		n, err := p.move(fd)
		moved = n
		return !errors.Is(err, syscall.EAGAIN)
	}
	for {
		if slow, is := p.sink.(interface{ awaitRoom() }); is { // Outside the lock, so that flush never waits.
			slow.awaitRoom()
		}
		if err := p.raw.Read(moveOrWait); err != nil || moved <= 0 {
			return
		}
	}
}

func (p *pump) move(fd uintptr) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	n, err := syscall.Read(int(fd), p.buffer) // does not block, so it is never interrupted
	if n > 0 {
		p.sink.write(p.buffer[:n])
	}
	return n, err
}

// flush returns once the sink has all that was in the pipe. It does not wait for
// the pipe's end, which a process outside the allocation may have been handed.
func (p *pump) flush() {
	_ = p.raw.Control(func(fd uintptr) { // a closed pipe was read to its end
		for moved := 0; moved < maxPipeBytes; {
			n, _ := p.move(fd)
			if n <= 0 {
				return
			}
			moved += n
		}
	})
}

func (p *pump) close() {
	p.flush()
	p.pipe.Close()
	<-p.done
}

func (p *pump) ended() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}
