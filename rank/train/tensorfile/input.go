package tensorfile

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"

	"ringside/spec"
)

// Input is a file of any format that a spec named. It is used by one goroutine at a time.
type Input struct {
	Size int64

	label string
	file  *os.File
}

// OpenInput opens a regular file that is not empty. Messages call it label, such as the key of the spec that named it.
func OpenInput(path, label string) (*Input, error) {
	in := &Input{label: label}
	// Without O_NONBLOCK, opening a named pipe would wait for a writer.
	file, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENOTDIR) {
		return nil, &spec.Cause{
			Code:     spec.CauseMissingPath,
			Evidence: label + " does not exist on this node",
			Advice:   "An absolute path must exist on every node. To have the file uploaded, name it by a relative path.",
		}
	}
	if err != nil {
		return nil, in.Bad("Let the worker's user read it.", "cannot be opened: %v", errors.Unwrap(err))
	}
	info, err := file.Stat()
	switch {
	case err != nil:
		err = fmt.Errorf("%s: %w", label, err)
	case !info.Mode().IsRegular():
		err = in.Bad("Name one file.", "is a folder or a device, not a file")
	case info.Size() == 0:
		err = in.Bad("Copy or write the file again.", "is empty")
	default:
		in.file = file
		in.Size = info.Size()
		return in, nil
	}
	file.Close()
	return nil, err
}

// ReadAt fills dst from an offset within the file's size.
func (in *Input) ReadAt(dst []byte, offset int64) error {
	switch _, err := in.file.ReadAt(dst, offset); {
	case errors.Is(err, io.EOF):
		return in.Bad("Leave a run's files alone until it ends.", "was truncated while the run was reading it")
	case err != nil:
		return in.Bad("Check the storage that it is on.", "cannot be read: %v", errors.Unwrap(err))
	}
	return nil
}

// Bad makes a bad-input cause whose evidence is the file's label and then the formatted text.
func (in *Input) Bad(advice, format string, args ...any) error {
	return Bad(in.label, advice, format, args...)
}

// Bad is [Input.Bad] for what is not an open file.
func Bad(label, advice, format string, args ...any) error {
	return &spec.Cause{Code: spec.CauseBadInput, Evidence: label + " " + fmt.Sprintf(format, args...), Advice: advice}
}

// Close ends the reading. Nothing was written, so nothing can fail.
func (in *Input) Close() { in.file.Close() }
