package client

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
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

// UploadInputs uploads the files that a spec names relative to dir, and puts
// their references in the spec. A file that the server already has is not sent
// again. A file that cannot be used is a [spec.Invalid], and nothing is sent.
func (c *Client) UploadInputs(ctx context.Context, doc *spec.Document, dir string) error {
	files := map[*spec.Path]*os.File{}
	for _, in := range doc.Spec.Inputs() {
		if !in.Path.IsRelative() {
			continue
		}
		file, err := openInput(filepath.Join(dir, string(*in.Path)))
		if err != nil {
			return doc.Errorf(in.Field, "%v", err)
		}
		defer file.Close()
		files[in.Path] = file
	}
	for path, file := range files {
		ref, err := c.uploadFile(ctx, file)
		if err != nil {
			return fmt.Errorf("upload %s: %w", file.Name(), err)
		}
		*path = spec.Path(ref)
	}
	return nil
}

// openInput words its errors to follow the name of a spec's field.
func openInput(path string) (*os.File, error) {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("names %s, which does not exist; a relative path starts at the spec's folder, and a path on the nodes starts with /", path)
	case err == nil && !info.Mode().IsRegular():
		return nil, fmt.Errorf("names %s, which is not a file; name one file", path)
	case err == nil && info.Size() > spec.MaxBlobBytes:
		return nil, fmt.Errorf("names %s, which is over the upload limit of %viB; put it on storage that the nodes share, and give its absolute path",
			path, spec.Size(spec.MaxBlobBytes))
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("cannot be read: %w", err)
	}
	return file, nil
}

func (c *Client) uploadFile(ctx context.Context, file *os.File) (ref string, err error) {
	hash := sha256.New()
	size, err := io.Copy(hash, file)
	if err != nil {
		return "", err
	}
	ref = spec.BlobPrefix + hex.EncodeToString(hash.Sum(nil))
	if first, err := c.open(ctx, request{method: http.MethodGet, path: "/blobs/" + ref, header: http.Header{"Range": {"bytes=0-0"}}}); err == nil {
		return ref, first.Close()
	}
	blob, err := c.Upload(ctx, io.NewSectionReader(file, 0, size), size)
	return blob.Ref, err
}

// Artifacts lists all of a run's artifacts, by name.
func (c *Client) Artifacts(ctx context.Context, id string) ([]spec.Artifact, error) {
	var artifacts []spec.Artifact
	for cursor := ""; ; {
		page, err := get[spec.ArtifactList](ctx, c, runPath(id)+"/artifacts", params{}.number("limit", 1000).text("cursor", cursor).values())
		if artifacts, cursor = append(artifacts, page.Artifacts...), page.Next; err != nil || cursor == "" {
			return artifacts, err
		}
	}
}

// Artifact opens one of a run's artifacts.
func (c *Client) Artifact(ctx context.Context, id, name string) (io.ReadCloser, error) {
	return c.open(ctx, request{method: http.MethodGet, path: runPath(id) + "/artifacts/" + url.PathEscape(name)})
}
