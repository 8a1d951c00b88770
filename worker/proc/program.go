package proc

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// The exit codes that a shell gives for a program that it cannot start.
const (
	ExitCannotRun = 126
	ExitNotFound  = 127
)

// Program is an executable that can still be started after its file has been
// replaced or deleted, as by an upgrade or by "go run".
type Program struct {
	// Name is the absolute path at which it was opened.
	Name string
	file *os.File
}

// OpenProgram opens the named executable, or the running one if name is empty.
func OpenProgram(name string) (*Program, error) {
	if name == "" {
		self, err := os.Executable()
		if err != nil {
			return nil, err
		}
		return openProgram(self, "/proc/self/exe")
	}
	found, err := exec.LookPath(name)
	if err != nil {
		return nil, err
	}
	path, err := filepath.Abs(found)
	if err != nil {
		return nil, err
	}
	return openProgram(path, path)
}

func openProgram(name, source string) (*Program, error) {
	file, err := os.OpenFile(source, openPath, 0)
	if err != nil {
		return nil, err
	}
	return &Program{Name: name, file: file}, nil
}

// Path is what a child of this process should execute. It is the program's own
// path while that is still the same file, since the kernel names a process after it.
func (p *Program) Path() string {
	opened, _ := p.file.Stat()
	if named, err := os.Stat(p.Name); err == nil && os.SameFile(opened, named) {
		return p.Name
	}
	// Not /proc/self: a child moves its descriptors about before it executes.
	return fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), p.file.Fd())
}

// Close closes the file.
func (p *Program) Close() error { return p.file.Close() }
