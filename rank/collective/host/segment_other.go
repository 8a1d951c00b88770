//go:build !linux

package host

import (
	"errors"
	"fmt"
	"net"
)

// Without Linux's memfd and abstract sockets, ranks on one node use TCP too.
var errNoSegments = fmt.Errorf("shared memory between ranks needs Linux: %w", errors.ErrUnsupported)

func listenLocal() (net.Listener, error)         { return nil, errNoSegments }
func offerSegment(*net.UnixConn) ([]byte, error) { return nil, errNoSegments }
func takeSegment(*net.UnixConn) ([]byte, error)  { return nil, errNoSegments }
