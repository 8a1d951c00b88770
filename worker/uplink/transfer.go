package uplink

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"time"

	"ringside/spec"
	"ringside/wire"
)

var errCorrupt = errors.New("the bytes that arrived do not match their digest")

// Download fills file with a blob, and checks it against its name.
func (s *Server) Download(ctx context.Context, blob spec.Path, file *os.File) error {
	return s.get(ctx, s.base+wire.BlobPath+string(blob), func(body io.Reader) error {
		if err := file.Truncate(0); err != nil {
			return err
		}
		digest := sha256.New()
		if _, err := io.Copy(io.MultiWriter(io.NewOffsetWriter(file, 0), digest), body); err != nil {
			return err
		}
		if spec.BlobPrefix+hex.EncodeToString(digest.Sum(nil)) != string(blob) {
			return errCorrupt
		}
		return nil
	})
}

// Files uploads one allocation's files, and lists those of earlier attempts.
type Files struct {
	server          *Server
	attemptID, node string
}

// Files serves one node's allocation of an attempt.
func (s *Server) Files(attemptID, node string) Files { return Files{s, attemptID, node} }

func (f Files) address(path string, query url.Values) string {
	query.Set("node", f.node)
	return f.server.base + wire.AttemptPath(f.attemptID) + path + "?" + query.Encode()
}

// Artifact stores a file of RINGSIDE_ARTIFACTS.
func (f Files) Artifact(ctx context.Context, name string, content *io.SectionReader) error {
	return f.server.put(ctx, f.address(wire.ArtifactsPath, url.Values{"name": {name}}), content, nil)
}

// Keep stores a file of a work folder.
func (f Files) Keep(ctx context.Context, folder int, name string, info wire.FileInfo, content *io.SectionReader) error {
	query := url.Values{
		"folder": {strconv.Itoa(folder)}, "name": {name}, "modified": {info.Modified.UTC().Format(time.RFC3339Nano)},
		"executable": {strconv.FormatBool(info.Executable)}, "link": {strconv.FormatBool(info.Link)},
	}
	return f.server.put(ctx, f.address(wire.KeptPath, query), content, nil)
}

// EndKeeping says that the work folders' files are all there. It retries while the server's disk is full, since the attempt cannot end before that is fixed either.
func (f Files) EndKeeping(ctx context.Context, end wire.KeptEnd) error {
	for {
		err := f.post(ctx, wire.KeptPath, end)
		if answer, is := errors.AsType[*spec.Problem](err); !is || answer.Status != http.StatusInsufficientStorage {
			return err
		}
	}
}

// Stage stores the bytes of a file for the next snapshot.
func (f Files) Stage(ctx context.Context, round int64, content *io.SectionReader) (spec.Path, error) {
	var blob spec.Blob
	address := f.address(wire.SnapshotPath, url.Values{"round": {strconv.FormatInt(round, 10)}})
	err := f.server.put(ctx, address, content, &blob)
	return spec.Path(blob.Ref), err
}

// SaveSnapshot replaces the allocation's snapshot.
func (f Files) SaveSnapshot(ctx context.Context, snapshot wire.Snapshot) error {
	return f.post(ctx, wire.SnapshotPath, snapshot)
}

// KeepStaged is [Files.Keep] for a file whose bytes the server has from [Files.Stage].
func (f Files) KeepStaged(ctx context.Context, file wire.SnapshotFile) error {
	return f.post(ctx, wire.SnapshotPath+"/keep", file)
}

func (f Files) post(ctx context.Context, path string, value any) error {
	return f.server.post(ctx, f.address(path, url.Values{}), value, nil)
}

// Overlay lists what earlier attempts kept for a work folder.
func (f Files) Overlay(ctx context.Context, folder int) ([]wire.KeptFile, error) {
	var overlay wire.Overlay
	address := f.address(wire.KeptPath, url.Values{"folder": {strconv.Itoa(folder)}})
	err := f.server.get(ctx, address, func(body io.Reader) error { return json.NewDecoder(body).Decode(&overlay) })
	return overlay.Files, err
}
