package host

import (
	"errors"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	cacheLine = 64
	// A pipe is small enough to stay in the two cores' caches, and has enough
	// chunks for the writer to fill some while the reader empties others.
	chunkBytes = 32 << 10
	pipeChunks = 16
)

// pipe is one direction of a link, laid out in shared memory. Fields that the two
// ranks write lie two cache lines apart, since processors fetch lines in pairs.
type pipe struct {
	chunks [pipeChunks][chunkBytes]byte
	slots  [pipeChunks]slot

	consumed atomic.Uint64 // chunks that the reader is done with
	_        [2*cacheLine - 8]byte
	// A rank sets its flag before it sleeps. The peer clears the flag and wakes it.
	readerAsleep, writerAsleep atomic.Bool
	_                          [2*cacheLine - 8]byte
}

// slot announces a chunk. A short chunk is stored in the slot itself, so that a small
// message costs one cache line transfer.
type slot struct {
	number    atomic.Uint64 // of the chunk, from 1; stored last
	signature signature
	short     [cacheLine - 8 - len(signature{})]byte
	_         [cacheLine]byte
}

const segmentBytes = int(unsafe.Sizeof([2]pipe{}))

// chunk returns the slot and the storage of the chunk with this number and size.
func (p *pipe) chunk(number uint64, size int) (*slot, []byte) {
	s := &p.slots[number%pipeChunks]
	if size <= len(s.short) {
		return s, s.short[:size]
	}
	return s, p.chunks[number%pipeChunks][:size]
}

// shmLink is two pipes and a Unix socket, the doorbell. A byte on the socket wakes a
// sleeping rank, and EOF shows that the peer has gone.
type shmLink struct {
	doorbell      int
	doorbellBytes [64]byte // scratch space for the doorbell's bytes, whose values don't matter
	segment       []byte
	out, in       *pipe

	written, read uint64 // chunks
	freed         uint64 // out.consumed when last seen; reading it is a cache miss
	hungUp        bool
}

// newShmLink takes over a mapped segment. The two ranks pass different sides, 0 and 1.
func newShmLink(doorbell int, segment []byte, side int) *shmLink {
	pipes := (*[2]pipe)(unsafe.Pointer(unsafe.SliceData(segment)))
	return &shmLink{doorbell: doorbell, segment: segment, out: &pipes[side], in: &pipes[1-side]}
}

func (l *shmLink) push(t *transfer) (bool, error) {
	if l.written-l.freed == pipeChunks {
		l.freed = l.out.consumed.Load()
		if l.written-l.freed == pipeChunks {
			return false, l.stalled()
		}
	}
	l.written++
	s, chunk := l.out.chunk(l.written, min(chunkBytes, len(t.data)-t.done))
	t.done += copy(chunk, t.data[t.done:])
	s.signature = t.signature
	s.number.Store(l.written)
	t.finished = t.done == len(t.data)
	l.wake(&l.out.readerAsleep)
	return true, nil
}

func (l *shmLink) pull(t *transfer) (bool, error) {
	s, chunk := l.in.chunk(l.read+1, min(chunkBytes, len(t.data)-t.done))
	switch {
	case s.number.Load() != l.read+1:
		return false, l.stalled()
	case s.signature != t.signature:
		return false, mismatch(s.signature)
	case t.done+len(chunk) > t.limit():
		return false, nil
	}
	t.accept(chunk)
	l.read++
	l.in.consumed.Store(l.read)
	t.finished = t.done == len(t.data)
	l.wake(&l.in.writerAsleep)
	return true, nil
}

// stalled returns the error, if any, for a transfer that waits for the peer. Data that
// the peer wrote before it left is still delivered.
func (l *shmLink) stalled() error {
	if l.hungUp {
		return errHungUp
	}
	return nil
}

func (l *shmLink) wake(asleep *atomic.Bool) {
	if asleep.Load() && asleep.Swap(false) {
		// Ignore errors. If the socket is full, the peer already has a wake-up pending.
		// If it is closed, our next wait finds out.
		_, _ = unix.Write(l.doorbell, l.doorbellBytes[:1])
	}
}

func (l *shmLink) arm(t *transfer) unix.PollFd {
	if l.hungUp {
		return unix.PollFd{Fd: -1} // it would be signalled for ever
	}
	if t.sending {
		l.out.writerAsleep.Store(true)
	} else {
		l.in.readerAsleep.Store(true)
	}
	return unix.PollFd{Fd: int32(l.doorbell), Events: unix.POLLIN}
}

func (l *shmLink) disarm(signalled bool) {
	l.out.writerAsleep.Store(false)
	l.in.readerAsleep.Store(false)
	if signalled {
		n, err := unix.Read(l.doorbell, l.doorbellBytes[:])
		l.hungUp = l.hungUp || n == 0 || unlessBusy(err) != nil
	}
}

func (l *shmLink) close() error { return errors.Join(unix.Close(l.doorbell), unix.Munmap(l.segment)) }
