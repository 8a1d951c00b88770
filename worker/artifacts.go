package worker

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"ringside/spec"
	"ringside/wire"
)

// maxNamedLosses bounds how many lost artifacts a cause names.
const maxNamedLosses = 5

// storeArtifacts uploads the regular files under the share's artifacts folder.
// Any that cannot be stored fails the share, after the others have been tried.
func (s *share) storeArtifacts(ctx context.Context) {
	var losses []string
	top := filepath.Join(s.dir, artifactsFolder)
	_ = filepath.WalkDir(top, func(path string, entry fs.DirEntry, err error) error {
		name, _ := filepath.Rel(top, path)
		switch {
		case ctx.Err() != nil || path == top && errors.Is(err, fs.ErrNotExist):
			return fs.SkipAll
		case err != nil || entry.IsDir():
		case path == top:
			err = errors.New("the folder was replaced by a link or a file")
		case entry.Type().IsRegular():
			err = s.storeArtifact(ctx, top, filepath.ToSlash(name))
		default:
			s.w.log.Info("leaving out an artifact that is no regular file", "attempt", s.id, "name", name)
		}
		if err != nil {
			losses = append(losses, fmt.Sprintf("%q (%v)", name, err))
		}
		return nil
	})
	if len(losses) == 0 || ctx.Err() != nil {
		return
	}
	if more := len(losses) - maxNamedLosses; more > 0 {
		losses = append(losses[:maxNamedLosses], fmt.Sprintf("and %d more", more))
	}
	s.fail(&spec.Cause{
		Code:     spec.CauseBadInput,
		Evidence: "artifacts were not stored: " + strings.Join(losses, ", "),
		Advice: fmt.Sprintf("Leave readable files of at most %s each in RINGSIDE_ARTIFACTS. Large checkpoints belong on shared storage.",
			spec.Size(wire.MaxArtifactBytes)),
	})
}

// storeArtifact reads nothing outside top, even if the ranks' account swaps a link in meanwhile.
func (s *share) storeArtifact(ctx context.Context, top, name string) error {
	root, err := os.OpenRoot(top)
	if err != nil {
		return err
	}
	defer root.Close()
	file, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if info.Size() > wire.MaxArtifactBytes {
		return fmt.Errorf("its %d bytes are over the limit of %s", info.Size(), spec.Size(wire.MaxArtifactBytes))
	}
	return s.w.server.Upload(ctx, s.id, s.w.hello.Name, name, file)
}
