package client

import (
	"bufio"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"net/http"
	"net/url"
	"os"
	"path/filepath"

	"ringside/spec"
)

// Upload stores content as a blob. size may be 0 if it is not known.
func (c *Client) Upload(ctx context.Context, content io.Reader, size int64) (spec.Blob, error) {
	return call[spec.Blob](ctx, c, request{method: http.MethodPost, path: "/blobs", body: io.NopCloser(content), size: size,
		header: http.Header{"Content-Type": {"application/octet-stream"}}})
}

// UploadInputs uploads the files and folders that a spec names relative to dir,
// and puts their references in the spec. A workdir goes without what git ignores.
// What the server already has is not sent again. An input that cannot be used is
// a [spec.Invalid], and nothing is sent.
func (c *Client) UploadInputs(ctx context.Context, doc *spec.Document, dir string) error {
	files := map[*spec.Path]*os.File{}
	for _, in := range doc.Spec.Inputs() {
		if !in.Path.IsRelative() {
			continue
		}
		file, err := openInput(in, filepath.Join(dir, string(*in.Path)))
		if err != nil {
			return doc.Errorf(in.Field, "%v", err)
		}
		defer file.Close()
		files[in.Path] = file
	}
	for path, file := range files {
		ref, err := c.uploadFile(ctx, string(*path), file)
		if err != nil {
			return fmt.Errorf("upload %s: %w", *path, err)
		}
		*path = spec.Path(ref)
	}
	return nil
}

// UploadFile stores a file as a blob, unless the server has it, and returns its reference.
func (c *Client) UploadFile(ctx context.Context, path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	return c.uploadFile(ctx, path, file)
}

// openInput opens a file, or packs a folder. Its errors are worded to follow the name of a spec's field.
func openInput(in spec.Input, path string) (*os.File, error) {
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("names %s, which does not exist; a relative path starts at the spec's folder, and a path on the nodes starts with /", path)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot be uploaded: %w", err)
	}
	open := os.Open
	switch {
	case info.IsDir() && in.MayBeFolder():
		open = func(dir string) (*os.File, error) { return packed(dir, in.Field == spec.WorkdirField) }
	case in.Field == spec.WorkdirField:
		return nil, fmt.Errorf("names %s, which is not a folder", path)
	case !info.Mode().IsRegular():
		return nil, fmt.Errorf("names %s, which is not a file; name one file", path)
	}
	file, err := open(path)
	if err != nil {
		return nil, fmt.Errorf("cannot be uploaded: %w", err)
	}
	if err := checkUploadSize(file, path); err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}

func checkUploadSize(file *os.File, path string) error {
	info, err := file.Stat()
	if err != nil {
		return fmt.Errorf("cannot be uploaded: %w", err)
	}
	if info.Size() > spec.MaxBlobBytes {
		return fmt.Errorf("names %s, which is over the upload limit of %viB; put it on storage that the nodes share, and give its absolute path",
			path, spec.Size(spec.MaxBlobBytes))
	}
	return nil
}

// packed returns a folder's archive, in a temporary file that is deleted when it is closed.
func packed(dir string, isWorkdir bool) (*os.File, error) {
	file, err := os.CreateTemp("", "ringside-upload-")
	if err != nil {
		return nil, err
	}
	buffered := bufio.NewWriter(file)
	if err := errors.Join(os.Remove(file.Name()), packFolder(buffered, dir, isWorkdir), buffered.Flush()); err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}

func (c *Client) uploadFile(ctx context.Context, name string, file *os.File) (string, error) {
	hash := sha256.New()
	size, err := io.Copy(hash, io.NewSectionReader(file, 0, math.MaxInt64))
	if err != nil {
		return "", err
	}
	ref := spec.BlobPrefix + hex.EncodeToString(hash.Sum(nil))
	if c.hasBlob(ctx, ref) {
		return ref, nil
	}
	var content io.Reader = io.NewSectionReader(file, 0, size)
	if c.config.Progress != nil {
		content = io.TeeReader(content, &counter{tell: func(sent int64) { c.config.Progress(name, sent, size) }})
	}
	blob, err := c.Upload(ctx, content, size)
	return blob.Ref, err
}

// hasBlob asks for a blob's first byte. After any error it reports false, and the upload that follows reports the cause.
func (c *Client) hasBlob(ctx context.Context, ref string) bool {
	first, err := c.open(ctx, request{method: http.MethodGet, path: "/blobs/" + ref, header: http.Header{"Range": {"bytes=0-0"}}})
	if err != nil {
		return false
	}
	first.Close()
	return true
}

// counter reports the running total of the bytes written to it.
type counter struct {
	bytes int64
	tell  func(int64)
}

func (c *counter) Write(p []byte) (int, error) {
	c.bytes += int64(len(p))
	c.tell(c.bytes)
	return len(p), nil
}

// Artifacts lists all of a run's artifacts, by name.
func (c *Client) Artifacts(ctx context.Context, id string) ([]spec.Artifact, error) {
	var artifacts []spec.Artifact
	cursor := ""
	for {
		page, err := get[spec.ArtifactList](ctx, c, runPath(id)+"/artifacts", params{}.number("limit", 1000).text("cursor", cursor).values())
		if err != nil {
			return artifacts, err
		}
		artifacts = append(artifacts, page.Artifacts...)
		if page.Next == "" {
			return artifacts, nil
		}
		cursor = page.Next
	}
}

// Artifact opens one of a run's artifacts.
func (c *Client) Artifact(ctx context.Context, id, name string) (io.ReadCloser, error) {
	return c.open(ctx, request{method: http.MethodGet, path: runPath(id) + "/artifacts/" + url.PathEscape(name)})
}
