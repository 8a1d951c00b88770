// Package container runs commands in images, through Apptainer.
//
// Apptainer passes variables through a shell, and has its own idea of which win. So it starts Ringside's
// own program in the image, which sets them exactly and then becomes the command: see [Enter].
package container

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"ringside/formats/textfile"
	"ringside/worker/proc"
)

// ErrNotInstalled says that there is no apptainer on PATH.
var ErrNotInstalled = errors.New("apptainer is not on PATH")

const checkTimeout = time.Minute

// Apptainer is an installation that has started a container on this node.
type Apptainer struct {
	Path, Version string
	// UserNamespace is false where only Apptainer's setuid or root mode works.
	UserNamespace bool
	env           []string
	bundle        bundle
}

var versionPattern = regexp.MustCompile(`\d+\.\d+\.\d+`)

// Find tries the Apptainer on PATH. program is Ringside's own, and env the worker's environment without its credentials.
func Find(ctx context.Context, program string, env []string) (*Apptainer, error) {
	path, err := exec.LookPath("apptainer")
	if err != nil {
		return nil, ErrNotInstalled
	}
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	scratch, err := os.MkdirTemp("", "ringside-apptainer-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(scratch)

	a := &Apptainer{Path: path, env: env}
	output, err := a.run(ctx, scratch, "--version")
	if err != nil {
		return nil, fmt.Errorf("%s does not start: %w", path, err)
	}
	a.Version = versionPattern.FindString(output)
	if a.Version == "" {
		return nil, fmt.Errorf("%s states no version", path)
	}
	a.bundle, err = findBundle(ctx, program)
	if err != nil {
		return nil, fmt.Errorf("list the libraries of %s: %w", program, err)
	}
	a.UserNamespace = true
	unprivileged := a.try(ctx, scratch)
	if unprivileged == nil {
		return a, nil
	}
	a.UserNamespace = false
	if a.try(ctx, scratch) != nil {
		return nil, fmt.Errorf("%s cannot start a container: %w", path, unprivileged)
	}
	return a, nil
}

// try runs Ringside's program in an image that has nothing else.
func (a *Apptainer) try(ctx context.Context, scratch string) error {
	root := filepath.Join(scratch, "root")
	if err := os.MkdirAll(filepath.Join(root, ".singularity.d", "env"), 0o755); err != nil {
		return err
	}
	_, err := a.run(ctx, scratch, slices.Concat(a.execFlags("/", a.bundle.mounts), []string{root}, a.bundle.command, []string{"version"})...)
	return err
}

// Convert makes a .sif of an OCI layout. If the disk fills up, its error wraps [syscall.ENOSPC].
func (a *Apptainer) Convert(ctx context.Context, layout, sif, scratch string) error {
	// A path with a colon would be cut there, so it is given from the folder that Apptainer starts in.
	relative, err := filepath.Rel(scratch, layout)
	if err != nil {
		return err
	}
	output, err := a.run(ctx, scratch, "build", "--disable-cache", sif, "oci:"+relative)
	if err == nil {
		return nil
	}
	if said := strings.ToLower(output); strings.Contains(said, "no space left on device") || strings.Contains(said, "disk quota exceeded") {
		return fmt.Errorf("apptainer build: %w", syscall.ENOSPC)
	}
	return fmt.Errorf("apptainer build: %w", err)
}

// run returns the end of Apptainer's output. It keeps Apptainer's own files in scratch, and its helpers end with it.
func (a *Apptainer) run(ctx context.Context, scratch string, args ...string) (string, error) {
	output := &textfile.Tail{}
	cmd := exec.CommandContext(ctx, a.Path, args...)
	cmd.Dir = scratch
	cmd.Env = slices.Concat(a.env, proc.Environ(scratchVariables(scratch)))
	cmd.Stdout = output
	cmd.Stderr = output
	cmd.WaitDelay = time.Second
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	defer proc.TieToParent(cmd.SysProcAttr)()
	if err := cmd.Run(); err != nil {
		return string(output.Bytes()), fmt.Errorf("%s (%v)", textfile.LastLine(output.Bytes()), err) //nolint:errorlint // its kind would be taken for the node's
	}
	return string(output.Bytes()), nil
}

// scratchVariables keep Apptainer out of the home folder and /tmp.
func scratchVariables(scratch string) map[string]string {
	return map[string]string{"APPTAINER_TMPDIR": scratch, "APPTAINER_CACHEDIR": scratch, "APPTAINER_CONFIGDIR": filepath.Join(scratch, "config"), "TMPDIR": scratch}
}
