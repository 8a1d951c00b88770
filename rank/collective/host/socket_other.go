//go:build !linux

package host

import "golang.org/x/sys/unix"

func writeBoth(fd int, head, body []byte) (int, error) { return unix.Writev(fd, [][]byte{head, body}) }
func readBoth(fd int, head, body []byte) (int, error)  { return unix.Readv(fd, [][]byte{head, body}) }
