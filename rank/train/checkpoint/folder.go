package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"ringside/spec"
)

// Folder keeps a run's checkpoint on storage that its nodes share:
//
//	latest                  names the folder of the checkpoint, and is replaced by renaming
//	step-N.attempt-A/FILE
//
// As a source it may also be a folder of the files themselves.
type Folder struct {
	Path    string
	Attempt int // the attempt that writes
}

const (
	latestName = "latest"
	stepFormat = "step-%d.attempt-%d"
)

func (f Folder) stepName(step int) string { return fmt.Sprintf(stepFormat, step, f.Attempt) }

// Get implements [Source].
func (f Folder) Get(_ context.Context, name string, read func(io.Reader) error) error {
	latest, err := f.latest()
	if err != nil {
		return err
	}
	file, err := os.Open(filepath.Join(f.Path, latest, name))
	if errors.Is(err, fs.ErrNotExist) && latest != "" && name == manifestName {
		return bad(damagedAdvice, "in %s is damaged: %s names %s, which has no %s", f.Path, latestName, latest, name)
	}
	if err != nil {
		return err
	}
	defer file.Close()
	return read(file)
}

// latest is empty if nothing was published.
func (f Folder) latest() (string, error) {
	text, err := os.ReadFile(filepath.Join(f.Path, latestName))
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return strings.TrimSpace(string(text)), err
}

// Put implements [Sink].
func (f Folder) Put(_ context.Context, step int, name string, _ int64, write func(io.Writer) error) error {
	return f.unusable(writeFile(filepath.Join(f.Path, f.stepName(step), name), write))
}

// Check verifies that the folder is writable, before the first checkpoint is due.
func (f Folder) Check() error {
	if err := os.MkdirAll(f.Path, 0o777); err != nil {
		return f.unusable(err)
	}
	probe, err := os.CreateTemp(f.Path, ".probe")
	if err != nil {
		return f.unusable(err)
	}
	return f.unusable(errors.Join(probe.Close(), os.Remove(probe.Name())))
}

func (f Folder) unusable(err error) error {
	if _, ok := errors.AsType[*fs.PathError](err); !ok {
		return err
	}
	return &spec.Cause{
		Code: spec.CauseBadInput, Evidence: fmt.Sprintf("train.checkpoint_dir cannot take a checkpoint: %v", err),
		Advice: "Name a folder with free space that every node's worker can write to.",
	}
}

func writeFile(path string, write func(io.Writer) error) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	return errors.Join(write(file), file.Sync(), file.Close())
}

// Publish implements [Sink]. It then removes the older checkpoints.
func (f Folder) Publish(_ context.Context, step, files int) error {
	name := f.stepName(step)
	staged, err := os.ReadDir(filepath.Join(f.Path, name))
	if err != nil {
		return f.unusable(err)
	}
	if len(staged) != files {
		return &spec.Cause{
			Code:     spec.CauseBadInput,
			Evidence: fmt.Sprintf("train.checkpoint_dir is not shared: the ranks wrote %d files to %s, and rank 0 sees %d", files, f.Path, len(staged)),
			Advice:   "Name a folder on storage that every node mounts, or remove the key to have the server keep checkpoints.",
		}
	}
	latest, err := f.latest()
	if err != nil {
		return f.unusable(err)
	}
	// A node that was cut off may still be running an attempt that has been replaced.
	if _, attempt := parseStepName(latest); attempt > f.Attempt {
		return fmt.Errorf("attempt %d has taken over the checkpoints in %s", attempt, f.Path)
	}
	if err := f.point(name); err != nil {
		return f.unusable(err)
	}
	entries, _ := os.ReadDir(f.Path) // anything left now is removed with the next checkpoint
	for _, entry := range entries {
		if s, attempt := parseStepName(entry.Name()); attempt > 0 && (attempt < f.Attempt || attempt == f.Attempt && s < step) {
			_ = os.RemoveAll(filepath.Join(f.Path, entry.Name()))
		}
	}
	return nil
}

// point makes latest name a folder, atomically and durably.
func (f Folder) point(name string) error {
	draft := filepath.Join(f.Path, fmt.Sprintf(".%s.attempt-%d", latestName, f.Attempt))
	err := writeFile(draft, func(file io.Writer) error {
		_, err := fmt.Fprintln(file, name)
		return err
	})
	if err != nil {
		return err
	}
	syncFolder(filepath.Join(f.Path, name))
	defer syncFolder(f.Path)
	return os.Rename(draft, filepath.Join(f.Path, latestName))
}

// syncFolder ignores errors, since some network file systems reject an fsync of a folder.
func syncFolder(path string) {
	if folder, err := os.Open(path); err == nil {
		_ = folder.Sync()
		folder.Close()
	}
}

// parseStepName returns zeros for a name that is not a step's folder.
func parseStepName(name string) (step, attempt int) {
	if _, err := fmt.Sscanf(name, stepFormat, &step, &attempt); err != nil || name != fmt.Sprintf(stepFormat, step, attempt) {
		return 0, 0
	}
	return step, attempt
}
