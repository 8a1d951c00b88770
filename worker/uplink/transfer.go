package uplink

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"net/http"
	"net/url"
	"os"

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

// Upload stores file as one of an attempt's artifacts.
func (s *Server) Upload(ctx context.Context, attemptID, node, name string, file *os.File) error {
	address := s.base + wire.AttemptPath(attemptID) + wire.ArtifactsPath + "?" + url.Values{"node": {node}, "name": {name}}.Encode()
	return retry(ctx, func() error {
		info, err := file.Stat()
		if err != nil {
			return err
		}
		var body io.Reader = http.NoBody
		if info.Size() > 0 {
			body = io.NewSectionReader(file, 0, info.Size())
		}
		request, err := http.NewRequestWithContext(ctx, http.MethodPut, address, body)
		if err != nil {
			return err
		}
		request.ContentLength = info.Size()
		request.Header.Set("Content-Type", "application/octet-stream")
		if info.Size() >= askFirstBytes {
			request.Header.Set("Expect", "100-continue")
		}
		response, err := s.do(request)
		if err != nil {
			return err
		}
		return response.Body.Close()
	})
}
