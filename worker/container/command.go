package container

import (
	"cmp"
	"encoding/csv"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"ringside/spec"
	"ringside/worker/proc"
)

// Command is a program to run in an image.
type Command struct {
	// Image is the path of a .sif.
	Image string
	// Args may hold [Shell].
	Args []string
	// Dir is the folder, in the image, to start in.
	Dir       string
	Variables Variables
	// Mounts is all that it sees of the node, besides /dev, /proc, /sys and what Apptainer's configuration adds.
	Mounts []spec.Mount
	Device spec.DeviceKind
	// StandIn is a file that [Apptainer.WriteStandIn] has written.
	StandIn string
	// Scratch is a folder that the command's account may write to.
	Scratch string
	// Unpack is for an account that cannot use FUSE. The image is then unpacked into Scratch for as long as the command runs.
	Unpack bool
}

// WriteStandIn writes the script that takes the place of Ringside's program in an image.
func (a *Apptainer) WriteStandIn(path string) error {
	return errors.Join(os.WriteFile(path, []byte(a.bundle.standIn()), 0o755), os.Chmod(path, 0o755))
}

// Wrap returns the arguments and the whole environment with which to start Apptainer. No variable is among the arguments.
func (a *Apptainer) Wrap(c Command) (args []string, env map[string]string) {
	standIn := spec.Mount{Source: c.StandIn, Destination: a.bundle.name, ReadOnly: true}
	args = append([]string{a.Path, "--silent"}, a.execFlags(c.Dir, slices.Concat(c.Mounts, a.bundle.mounts, []spec.Mount{standIn}))...)
	switch c.Device {
	case spec.DeviceCUDA:
		args = append(args, "--nv")
	case spec.DeviceROCm:
		args = append(args, "--rocm")
	}
	if c.Unpack {
		args = append(args, "--unsquash")
	}
	args = slices.Concat(args, []string{c.Image, a.bundle.name, EnterMode}, c.Args)

	env = proc.ParseEnviron(a.env)
	maps.Copy(env, scratchVariables(c.Scratch))
	for name, value := range c.Variables.encode() {
		env["APPTAINERENV_"+name] = value
	}
	return args, env
}

func (a *Apptainer) execFlags(dir string, mounts []spec.Mount) []string {
	flags := []string{"exec", "--cleanenv", "--no-eval", "--no-mount", "home,tmp,cwd,hostfs", "--pwd", dir}
	if a.UserNamespace {
		flags = append(flags, "--userns")
	}
	for _, mount := range outerFirst(mounts) {
		flags = append(flags, "--mount", mountFlag(mount))
	}
	return flags
}

// outerFirst orders mounts so that none hides one within it. Of two on one destination, it keeps the later.
func outerFirst(mounts []spec.Mount) []spec.Mount {
	byDestination := map[string]spec.Mount{}
	for _, mount := range mounts {
		byDestination[filepath.Clean(mount.Destination)] = mount
	}
	return slices.SortedFunc(maps.Values(byDestination), func(a, b spec.Mount) int { return cmp.Compare(a.Destination, b.Destination) })
}

// mountFlag is a CSV record, which unlike --bind can hold commas and colons.
func mountFlag(mount spec.Mount) string {
	fields := []string{"type=bind", "source=" + mount.Source, "destination=" + mount.Destination}
	if mount.ReadOnly {
		fields = append(fields, "ro")
	}
	var record strings.Builder
	_ = csv.NewWriter(&record).WriteAll([][]string{fields}) // a builder takes all
	return strings.TrimSuffix(record.String(), "\n")
}
