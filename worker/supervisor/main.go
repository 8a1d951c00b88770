package supervisor

import (
	"errors"
	"fmt"
	"net"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"ringside/worker/proc"
)

// Main is the supervisor's process, and returns its exit code. Only a worker starts it.
func Main() int {
	if err := serve(); err != nil {
		fmt.Fprintln(os.Stderr, "ringside supervise:", err)
		return 1
	}
	return 0
}

// serve supervises one allocation after another, until its worker has gone.
func serve() error {
	inherited := os.NewFile(controlFD, "control")
	conn, err := net.FileConn(inherited)
	control, isUnix := conn.(*net.UnixConn)
	if err != nil || !isUnix {
		return errors.New("only a worker can start a supervisor")
	}
	inherited.Close()
	self, err := proc.OpenProgram("")
	if err != nil {
		return err
	}
	if err := proc.BecomeSubreaper(); err != nil {
		return err
	}
	name := make([]byte, unix.PathMax)
	rights := make([]byte, 64)
	for {
		size, rightsSize, _, _, _ := control.ReadMsgUnix(name, rights)
		if size <= 0 {
			return nil
		}
		listener, err := accept(rights[:rightsSize])
		if err != nil {
			return err
		}
		s := newSupervisor(string(name[:size]), self)
		if err := s.supervise(listener); err != nil {
			return err
		}
		// Don't reuse a supervisor that has held secrets, was signalled, or started nothing.
		if len(s.secrets) > 0 || s.signalled || len(s.seen) == 0 {
			return nil
		}
		_, _ = control.Write([]byte{1}) // if the worker has gone, the next read says so
	}
}

// accept receives an allocation's two descriptors: its socket, and the file that becomes our standard error.
func accept(rights []byte) (net.Listener, error) {
	missing := errors.New("the allocation came without its descriptors")
	messages, err := syscall.ParseSocketControlMessage(rights)
	if err != nil || len(messages) != 1 {
		return nil, errors.Join(missing, err)
	}
	fds, err := syscall.ParseUnixRights(&messages[0])
	if err != nil || len(fds) != 2 {
		return nil, errors.Join(missing, err)
	}
	socket := os.NewFile(uintptr(fds[0]), socketFile)
	defer socket.Close()
	_ = errors.Join(unix.Dup2(fds[1], syscall.Stderr), unix.Close(fds[1])) // it can do without
	return net.FileListener(socket)
}
