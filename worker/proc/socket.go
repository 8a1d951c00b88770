package proc

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
)

// Listen replaces path with a Unix socket to which only this user may connect.
// The path may be of any length. Closing the listener leaves the file.
func Listen(path string) (*net.UnixListener, error) {
	_ = os.Remove(path) // if it stays, binding says why
	listener, err := withAddress(path, func(address *net.UnixAddr) (*net.UnixListener, error) {
		return net.ListenUnix("unix", address)
	})
	if err != nil {
		return nil, fmt.Errorf("listen on %s: %w", path, err)
	}
	listener.SetUnlinkOnClose(false) // the address names a descriptor that is closed by now
	if err := os.Chmod(path, 0o600); err != nil {
		listener.Close()
		return nil, err
	}
	return listener, nil
}

// Dial connects to the Unix socket at a path of any length.
func Dial(path string) (*net.UnixConn, error) {
	return withAddress(path, func(address *net.UnixAddr) (*net.UnixConn, error) {
		return net.DialUnix("unix", nil, address)
	})
}

// withAddress names path through a descriptor of its folder, since a socket
// address holds only 107 bytes.
func withAddress[T any](path string, use func(*net.UnixAddr) (*T, error)) (*T, error) {
	dir, err := os.OpenFile(filepath.Dir(path), openPath, 0)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	return use(&net.UnixAddr{Net: "unix", Name: fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), filepath.Base(path))})
}
