package uplink

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"time"

	"ringside/spec"
	"ringside/wire"
)

// askFirstBytes is the size from which an upload lets the server refuse before
// the body is sent. A refusal in mid-body can look like a lost connection.
const askFirstBytes = 64 << 10

var errCorrupt = errors.New("the bytes that arrived do not match their digest")

// Download fills file with a blob, and checks it against its name.
func (s *Server) Download(ctx context.Context, blob spec.Path, file *os.File) error {
	return retry(ctx, func() error {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, s.base+wire.BlobPath+string(blob), nil)
		if err != nil {
			return err
		}
		response, err := s.do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if err := file.Truncate(0); err != nil {
			return err
		}
		digest := sha256.New()
		if _, err := io.Copy(io.MultiWriter(io.NewOffsetWriter(file, 0), digest), response.Body); err != nil {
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
	return f.server.send(ctx, http.MethodPut, f.address(wire.ArtifactsPath, url.Values{"name": {name}}), "application/octet-stream", content)
}

// Keep stores a file of a work folder.
func (f Files) Keep(ctx context.Context, folder int, name string, info wire.FileInfo, content *io.SectionReader) error {
	query := url.Values{
		"folder": {strconv.Itoa(folder)}, "name": {name}, "modified": {info.Modified.UTC().Format(time.RFC3339Nano)},
		"executable": {strconv.FormatBool(info.Executable)}, "link": {strconv.FormatBool(info.Link)},
	}
	return f.server.send(ctx, http.MethodPut, f.address(wire.KeptPath, query), "application/octet-stream", content)
}

// EndKeeping says that the work folders' files are all there. It retries while the server's disk is full, since the attempt cannot end before that is fixed either.
func (f Files) EndKeeping(ctx context.Context, end wire.KeptEnd) error {
	body, err := json.Marshal(end)
	if err != nil {
		return err
	}
	content := io.NewSectionReader(bytes.NewReader(body), 0, int64(len(body)))
	for {
		err := f.server.send(ctx, http.MethodPost, f.address(wire.KeptPath, url.Values{}), "application/json", content)
		if answer, is := errors.AsType[*spec.Problem](err); !is || answer.Status != http.StatusInsufficientStorage {
			return err
		}
	}
}

// Overlay lists what earlier attempts kept for a work folder.
func (f Files) Overlay(ctx context.Context, folder int) ([]wire.KeptFile, error) {
	var overlay wire.Overlay
	err := retry(ctx, func() error {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, f.address(wire.KeptPath, url.Values{"folder": {strconv.Itoa(folder)}}), nil)
		if err != nil {
			return err
		}
		response, err := f.server.do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		return json.NewDecoder(response.Body).Decode(&overlay)
	})
	return overlay.Files, err
}

func (s *Server) send(ctx context.Context, method, address, contentType string, content *io.SectionReader) error {
	return retry(ctx, func() error {
		var body io.Reader = http.NoBody
		if content.Size() > 0 {
			body = exactReader{io.NewSectionReader(content, 0, content.Size())}
		}
		request, err := http.NewRequestWithContext(ctx, method, address, body)
		if err != nil {
			return err
		}
		request.ContentLength = content.Size()
		request.Header.Set("Content-Type", contentType)
		if content.Size() >= askFirstBytes {
			request.Header.Set("Expect", "100-continue")
		}
		response, err := s.do(request)
		if err != nil {
			return err
		}
		return response.Body.Close()
	})
}

// exactReader fails on a file that has shrunk, which would otherwise look like a lost connection and be retried for ever.
type exactReader struct{ content *io.SectionReader }

func (r exactReader) Read(buffer []byte) (int, error) {
	n, err := r.content.Read(buffer)
	if offset, _ := r.content.Seek(0, io.SeekCurrent); errors.Is(err, io.EOF) && offset < r.content.Size() {
		return n, &fs.PathError{Op: "upload", Path: "the file", Err: errors.New("it shrank meanwhile")}
	}
	return n, err
}
