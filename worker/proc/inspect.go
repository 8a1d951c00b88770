package proc

import (
	"bytes"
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
func (id ID) Catches(signal syscall.Signal) bool {
	mask, err := strconv.ParseUint(id.statusField("SigCgt"), 16, 64)
	return err == nil && signal >= 1 && mask>>(signal-1)&1 == 1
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
