package host

import (
	"errors"

	"golang.org/x/sys/unix"

	"ringside/rank/device"
)

// stagingBytes is the most that is read at once for a reduction: little enough
// to be in the core's cache when it is combined.
const stagingBytes = 256 << 10

// lanes is how many connections join two ranks on different nodes.
const lanes = 2

// tcpLink carries each message as its signature and then its data.
//
// The kernel locks a socket for a whole read or write, so long messages get one connection per
// direction. Signatures and short messages use the first connection, where ACKs piggyback on data.
type tcpLink struct {
	fd                 int
	longOut, longIn    int // one of them is fd
	headSent, headRead int // bytes of the current messages' signatures
	head               signature
	staging            []byte
	staged             int // bytes read but not yet combined
}

func joinLanes(first, second *tcpLink, dialled bool) *tcpLink {
	if dialled {
		return &tcpLink{fd: first.fd, longOut: first.fd, longIn: second.fd}
	}
	return &tcpLink{fd: first.fd, longOut: second.fd, longIn: first.fd}
}

// next returns the socket for t's next bytes, and whether those may include data as well as the signature.
func (l *tcpLink) next(t *transfer) (fd int, withData bool) {
	long, head := l.longIn, l.headRead
	if t.sending {
		long = l.longOut
		head = l.headSent
	}
	switch {
	case len(t.data) <= smallBytes:
		return l.fd, true
	case head < len(signature{}):
		return l.fd, long == l.fd
	}
	return long, true
}

func (l *tcpLink) push(t *transfer) (bool, error) {
	var from []byte
	fd, withData := l.next(t)
	if withData {
		from = t.data[t.done:]
	}
	n, err := writeBoth(fd, t.signature[l.headSent:], from)
	if err != nil {
		return false, unlessBusy(err)
	}
	head := min(n, len(t.signature)-l.headSent)
	l.headSent += head
	t.done += n - head
	if l.headSent == len(t.signature) && t.done == len(t.data) {
		t.finished = true
		l.headSent = 0
	}
	return true, nil
}

func (l *tcpLink) pull(t *transfer) (bool, error) {
	into := t.data[t.done:t.limit()]
	if t.combine != nil {
		if l.staging == nil {
			l.staging = aligned(stagingBytes)
		}
		into = l.staging[l.staged:min(len(into), stagingBytes)]
	}
	fd, withData := l.next(t)
	if !withData {
		into = nil
	}
	missing := l.head[l.headRead:]
	if len(missing)+len(into) == 0 {
		return false, nil
	}
	n, err := readBoth(fd, missing, into)
	switch {
	case err != nil:
		return false, unlessBusy(err)
	case n == 0:
		return false, errHungUp
	case n < len(missing):
		l.headRead += n
		return true, nil
	case l.head != t.signature:
		return false, mismatch(l.head)
	}
	l.headRead = len(l.head)
	n -= len(missing)
	if t.combine == nil {
		t.done += n
	} else {
		l.combine(t, n)
	}
	if t.done == len(t.data) {
		t.finished = true
		l.headRead = 0
	}
	return true, nil
}

// combine reduces n more bytes from staging. A read may end inside an element, so
// the bytes after the last whole cache line are kept for the next call.
func (l *tcpLink) combine(t *transfer, n int) {
	l.staged += n
	whole := l.staged
	if t.done+whole < len(t.data) {
		whole &^= cacheLine - 1
	}
	t.accept(l.staging[:whole])
	l.staged = copy(l.staging, l.staging[whole:l.staged])
}

func (l *tcpLink) arm(t *transfer) unix.PollFd {
	fd, _ := l.next(t)
	if t.sending {
		return unix.PollFd{Fd: int32(fd), Events: unix.POLLOUT}
	}
	if t.behind != nil && t.done == t.limit() && l.headRead == len(l.head) {
		return unix.PollFd{Fd: -1} // it waits for our own send, not for the peer
	}
	return unix.PollFd{Fd: int32(fd), Events: unix.POLLIN}
}

func (l *tcpLink) disarm(bool) {}

func (l *tcpLink) close() error {
	if l.longOut == l.longIn { // it was never joined
		return unix.Close(l.fd)
	}
	return errors.Join(unix.Close(l.longOut), unix.Close(l.longIn))
}

// unlessBusy drops the errors that only mean "not now".
func unlessBusy(err error) error {
	if errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EINTR) {
		return nil
	}
	return err
}

// aligned returns size bytes that can be viewed as elements of any type.
func aligned(size int) []byte { return device.BytesOf(make([]uint64, (size+7)/8))[:size] }
