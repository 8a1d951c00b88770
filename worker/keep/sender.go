package keep

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"sync"

	"golang.org/x/sync/errgroup"

	"ringside/spec"
	"ringside/wire"
)

// copiedBytes bounds the memory for the small files of one snapshot.
const copiedBytes = 32 << 20

// SnapshotServer takes an allocation's snapshots, as [wire.SnapshotPath] describes.
type SnapshotServer interface {
	Stage(ctx context.Context, round int64, content *io.SectionReader) (spec.Path, error)
	SaveSnapshot(ctx context.Context, snapshot wire.Snapshot) error
	KeepStaged(ctx context.Context, file wire.SnapshotFile) error
}

// sender uploads snapshots, and remembers which files the server has.
type sender struct {
	server SnapshotServer
	// mu guards the maps. The goroutine that sends needs it only to change them.
	mu sync.Mutex
	// last has the files of the last snapshot, and staged those that the latest round has added.
	last, staged map[fileKey]sentFile
}

type sentFile struct {
	*change
	ref spec.Path
}

// changedError says that a file changed between the look at its folder and the end of reading it.
type changedError struct {
	key fileKey
	// atOnce says that it was before the upload began.
	atOnce bool
}

func (e *changedError) Error() string {
	return fmt.Sprintf("%.200q changed while it was read", e.key.name)
}

// has reports whether the last snapshot has a file as it is.
func (s *sender) has(file *change) bool {
	last, has := s.last[file.key()]
	return has && stampOf(last.info) == stampOf(file.info)
}

// send makes the files the allocation's snapshot. After an error the server still has the last one.
func (s *sender) send(ctx context.Context, round int64, files []*change) error {
	var fresh []*change
	for _, file := range files {
		if !s.has(file) {
			fresh = append(fresh, file)
		}
	}
	if err := s.stageAll(ctx, round, fresh); err != nil {
		return err
	}
	var snapshot wire.Snapshot
	next := map[fileKey]sentFile{}
	for _, file := range files {
		sent, _ := s.find(file.key())
		next[file.key()] = sent
		snapshot.Files = append(snapshot.Files, wire.SnapshotFile{Folder: file.folder.Number, Name: file.name, Ref: sent.ref, FileInfo: file.describe()})
	}
	err := s.server.SaveSnapshot(ctx, snapshot)
	s.mu.Lock()
	defer s.mu.Unlock()
	if answer, is := errors.AsType[*spec.Problem](err); is && answer.Status == http.StatusConflict {
		s.last = nil // the server lacks some of it, as after its database was restored
	}
	if err != nil {
		return err
	}
	s.last = next
	s.staged = nil
	return nil
}

// find returns the latest version of a file that was sent.
func (s *sender) find(key fileKey) (sentFile, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if file, has := s.staged[key]; has {
		return file, true
	}
	file, has := s.last[key]
	return file, has
}

func (s *sender) stageAll(ctx context.Context, round int64, files []*change) error {
	s.mu.Lock()
	s.staged = map[fileKey]sentFile{}
	s.mu.Unlock()
	copies, err := copySmall(files)
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(transfers)
	for _, file := range files {
		group.Go(func() error { return s.stage(ctx, round, file, copies[file]) })
	}
	return group.Wait()
}

// copySmall reads files into memory before any is sent, since the ranks may soon save again.
func copySmall(files []*change) (map[*change]*io.SectionReader, error) {
	copies := map[*change]*io.SectionReader{}
	room := int64(copiedBytes)
	for _, file := range files {
		if file.info.Size() > room {
			continue
		}
		room -= file.info.Size()
		err := file.readUnchanged(func(content *io.SectionReader) error {
			data, err := io.ReadAll(content)
			copies[file] = io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data)))
			return err
		})
		if changed, is := errors.AsType[*changedError](err); is {
			changed.atOnce = true
		}
		if err != nil {
			return nil, err
		}
	}
	return copies, nil
}

// stage sends a file's copy or, if that is nil, the file itself.
func (s *sender) stage(ctx context.Context, round int64, file *change, copied *io.SectionReader) (err error) {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	sent := sentFile{change: file}
	upload := func(content *io.SectionReader) (err error) {
		sent.ref, err = s.server.Stage(ctx, round, content)
		return err
	}
	if copied != nil {
		err = upload(copied)
	} else {
		err = file.readUnchanged(upload)
	}
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.staged[file.key()] = sent
	return nil
}

// readUnchanged passes a file to use, and fails with a [changedError] unless it was all that time as it had been seen.
// It does not mind if the file is deleted or renamed once it is open.
func (c *change) readUnchanged(use func(*io.SectionReader) error) error {
	content, err := c.open()
	if errors.Is(err, fs.ErrNotExist) {
		return &changedError{key: c.key()}
	}
	if err != nil {
		return err
	}
	defer content.close()
	if content.hasChanged() {
		return &changedError{key: c.key()}
	}
	err = use(content.SectionReader)
	if content.hasChanged() {
		return &changedError{key: c.key()}
	}
	return err
}

// reusing names the blob of a file that was sent for a snapshot, in place of sending it again.
type reusing struct {
	Server
	sender *sender
}

// Keep implements [Server]. It compares the bytes, since a write through a mapping need not change a file's time.
func (r reusing) Keep(ctx context.Context, folder int, name string, info wire.FileInfo, content *io.SectionReader) error {
	sent, has := r.sender.find(fileKey{folder, name})
	if has && sent.info.ModTime().Equal(info.Modified) && refOf(content) == sent.ref {
		if r.sender.server.KeepStaged(ctx, wire.SnapshotFile{Folder: folder, Name: name, Ref: sent.ref, FileInfo: info}) == nil {
			return nil
		}
	}
	return r.Server.Keep(ctx, folder, name, info, content)
}

// refOf is the name that content has as a blob, or empty if it cannot be read.
func refOf(content *io.SectionReader) spec.Path {
	digest := sha256.New()
	if _, err := io.Copy(digest, io.NewSectionReader(content, 0, content.Size())); err != nil {
		return ""
	}
	return spec.Path(spec.BlobPrefix + hex.EncodeToString(digest.Sum(nil)))
}
