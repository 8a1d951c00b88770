package interactive

import (
	"errors"
	"fmt"
	"os"
	"syscall"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"ringside/wire/terminal"
)

// maxDrainBytes is more than a terminal holds. It bounds the last read, since a background process may go on writing.
const maxDrainBytes = 1 << 20

// stdio is a process's terminal, or its three pipes.
type stdio struct {
	// Under a terminal, input and output are both its master, and stderr is nil.
	input, output, stderr *os.File
	// theirs are the process's descriptors 0, 1 and 2.
	theirs []*os.File
}

func (s *stdio) isTerminal() bool { return s.input == s.output }

func openPipes() (*stdio, error) {
	var readers, writers [3]*os.File
	for i := range readers {
		r, w, err := os.Pipe()
		if err != nil {
			closeAll(readers[:i]...)
			closeAll(writers[:i]...)
			return nil, err
		}
		readers[i] = r
		writers[i] = w
	}
	return &stdio{input: writers[0], output: readers[1], stderr: readers[2], theirs: []*os.File{readers[0], writers[1], writers[2]}}, nil
}

func openTerminal(size terminal.Size) (*stdio, error) {
	opened, slave, err := pty.Open()
	if err != nil {
		return nil, fmt.Errorf("open a pseudo-terminal: %w", err)
	}
	defer opened.Close()
	master, err := interruptible(opened)
	if err != nil {
		slave.Close()
		return nil, err
	}
	s := &stdio{input: master, output: master, theirs: []*os.File{slave, slave, slave}}
	s.resize(size)
	eraseWholeCharacters(slave)
	return s, nil
}

// interruptible copies a descriptor into a file whose reads and writes end at a deadline, or when it is closed.
func interruptible(file *os.File) (*os.File, error) {
	fd, err := unix.FcntlInt(file.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	if err := unix.SetNonblock(fd, true); err != nil {
		return nil, errors.Join(err, unix.Close(fd))
	}
	return os.NewFile(uintptr(fd), file.Name()), nil
}

// control calls use with the output's descriptor, unless that is closed. File.Fd would make it block.
func (s *stdio) control(use func(fd int)) {
	raw, _ := s.output.SyscallConn() // fails only for a nil file
	_ = raw.Control(func(fd uintptr) { use(int(fd)) })
}

// resize does nothing to pipes.
func (s *stdio) resize(size terminal.Size) {
	s.control(func(fd int) {
		_ = unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: size.Rows, Col: size.Columns})
	})
}

// drain returns what the terminal holds, without waiting for more.
func (s *stdio) drain() (rest []byte) {
	s.control(func(fd int) {
		buffer := make([]byte, terminal.PieceBytes)
		for len(rest) < maxDrainBytes {
			n, _ := syscall.Read(fd, buffer) // any error is its end
			if n <= 0 {
				return
			}
			rest = append(rest, buffer[:n]...)
		}
	})
	return rest
}

// close hangs up a terminal.
func (s *stdio) close() { closeAll(s.input, s.output, s.stderr) }

// closeAll takes files that are nil or closed already.
func closeAll(files ...*os.File) {
	for _, file := range files {
		_ = file.Close()
	}
}
