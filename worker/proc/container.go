package proc

import (
	"slices"
	"strings"
)

// imageMounters are the programs with which Apptainer mounts an image without privileges.
var imageMounters = []string{"squashfuse", "squashfuse_ll", "fuse-overlayfs", "fuse2fs"}

// ServesContainer reports whether the process is Apptainer's own, and lasts as long as the command in its container.
// The command would get a signal to it a second time, or lose its files.
func (p Process) ServesContainer() bool {
	if slices.Contains(imageMounters, p.Name) {
		return true
	}
	if p.Name != "starter" && p.Name != "starter-suid" {
		return false
	}
	args := p.Arguments()
	return len(args) > 0 && strings.HasPrefix(args[0], "Apptainer runtime parent")
}
