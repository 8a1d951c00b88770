package host

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net"

	"golang.org/x/sys/unix"
)

// A segment is a memfd, passed over an abstract Unix socket. Nothing is left behind,
// however a rank exits, and the size of /dev/shm does not matter.

// listenLocal listens for ranks of this node.
func listenLocal() (net.Listener, error) { return net.Listen("unix", "@ringside-"+rand.Text()) }

// offerSegment makes and maps a segment, and passes it to the peer.
func offerSegment(conn *net.UnixConn) ([]byte, error) {
	fd, err := unix.MemfdCreate("ringside", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("make shared memory: %w", err)
	}
	defer unix.Close(fd)
	if err := unix.Ftruncate(fd, int64(segmentBytes)); err != nil {
		return nil, fmt.Errorf("size shared memory: %w", err)
	}
	if _, _, err := conn.WriteMsgUnix([]byte{0}, unix.UnixRights(fd), nil); err != nil {
		return nil, err
	}
	return mapSegment(fd)
}

// takeSegment maps the segment that the peer offers.
func takeSegment(conn *net.UnixConn) ([]byte, error) {
	control := make([]byte, unix.CmsgSpace(4))
	_, n, _, _, err := conn.ReadMsgUnix(make([]byte, 1), control)
	if err != nil {
		return nil, err
	}
	var fds []int
	if messages, err := unix.ParseSocketControlMessage(control[:n]); err == nil && len(messages) == 1 {
		fds, _ = unix.ParseUnixRights(&messages[0]) // on failure there are none
	}
	if len(fds) == 0 {
		return nil, errors.New("no shared memory came; this rank may be at its limit of open files")
	}
	defer unix.Close(fds[0])
	return mapSegment(fds[0])
}

func mapSegment(fd int) ([]byte, error) {
	// Populated, so that no timed call pays for the first touch of a page.
	segment, err := unix.Mmap(fd, 0, segmentBytes, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED|unix.MAP_POPULATE)
	if err != nil {
		return nil, fmt.Errorf("map shared memory: %w", err)
	}
	return segment, nil
}
