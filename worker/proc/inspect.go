package proc

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
)

func (id ID) path(name string) string { return "/proc/" + strconv.Itoa(id.PID) + "/" + name }

// statusField is the last value on a line of the process's status, or empty.
func (id ID) statusField(name string) string {
	status, _ := os.ReadFile(id.path("status")) // it may have ended
	_, rest, _ := strings.Cut(string(status), "\n"+name+":")
	line, _, _ := strings.Cut(rest, "\n")
	return line[strings.LastIndexByte(line, '\t')+1:]
}

// InnerPID is the pid that the process knows itself by. In a container it differs from ours for it.
func (id ID) InnerPID() int {
	pid, err := strconv.Atoi(id.statusField("NSpid"))
	if err != nil {
		return id.PID
	}
	return pid
}

// PIDNamespace names the namespace of [ID.InnerPID]. It is empty if we may not know.
func (id ID) PIDNamespace() string {
	name, _ := os.Readlink(id.path("ns/pid"))
	return name
}

// Catches reports whether the process has a handler for a signal.
func (id ID) Catches(signal syscall.Signal) bool { return id.inMask("SigCgt", signal) }

// Ignores reports whether the process ignores a signal.
func (id ID) Ignores(signal syscall.Signal) bool { return id.inMask("SigIgn", signal) }

// HasPending reports whether the process has been sent a signal, and has yet to take it.
func (id ID) HasPending(signal syscall.Signal) bool { return id.inMask("ShdPnd", signal) }

func (id ID) inMask(field string, signal syscall.Signal) bool {
	mask, err := strconv.ParseUint(id.statusField(field), 16, 64)
	return err == nil && hasSignal(mask, signal)
}

func hasSignal(mask uint64, signal syscall.Signal) bool {
	return signal >= 1 && mask>>(signal-1)&1 == 1
}

// Executable is the path of the process's program. It is empty if we may not know.
func (id ID) Executable() string {
	path, _ := os.Readlink(id.path("exe"))
	return path
}

// HasLoaded reports whether the process has mapped a library of that name.
func (id ID) HasLoaded(library string) bool {
	maps, _ := os.ReadFile(id.path("maps")) // it may have ended
	return bytes.Contains(maps, []byte("/"+library))
}

// FilesOpenForWriting lists the paths of such files whose names are accepted. It is empty if we may not know.
func (id ID) FilesOpenForWriting(accept func(name string) bool) (paths []string) {
	descriptors, _ := os.ReadDir(id.path("fd")) // it may have ended
	for _, descriptor := range descriptors {
		path, err := os.Readlink(id.path("fd/" + descriptor.Name()))
		if err != nil || !accept(filepath.Base(path)) {
			continue
		}
		// The link's permissions say how the file was opened.
		if link, err := descriptor.Info(); err == nil && link.Mode()&0o200 != 0 {
			paths = append(paths, path)
		}
	}
	return paths
}

// ReadOpenFile is the start of the regular file that the process has open as a descriptor. It is empty if there is none.
func (id ID) ReadOpenFile(descriptor int, limit int64) string {
	path := id.path("fd/" + strconv.Itoa(descriptor))
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
	if err != nil {
		return ""
	}
	defer file.Close()
	text, _ := io.ReadAll(io.NewSectionReader(file, 0, limit)) // a part is of use too
	return string(text)
}
