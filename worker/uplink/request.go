package uplink

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"net/http"
)

// get passes the response's body to read, on each try.
func (s *Server) get(ctx context.Context, address string, read func(body io.Reader) error) error {
	return retry(ctx, func() error {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
		if err != nil {
			return err
		}
		response, err := s.do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		return read(response.Body)
	})
}

// put is [Server.exchange] for a file's bytes.
func (s *Server) put(ctx context.Context, address string, content *io.SectionReader, answer any) error {
	return s.exchange(ctx, http.MethodPut, address, "application/octet-stream", content, answer)
}

// post is [Server.exchange] for a value in JSON.
func (s *Server) post(ctx context.Context, address string, value, answer any) error {
	body, err := json.Marshal(value)
	if err != nil {
		return err
	}
	content := io.NewSectionReader(bytes.NewReader(body), 0, int64(len(body)))
	return s.exchange(ctx, http.MethodPost, address, "application/json", content, answer)
}

// askFirstBytes is the size from which an upload lets the server refuse before
// the body is sent. A refusal in mid-body can look like a lost connection.
const askFirstBytes = 64 << 10

// exchange sends content, and decodes the server's JSON into answer, unless that is nil.
func (s *Server) exchange(ctx context.Context, method, address, contentType string, content *io.SectionReader, answer any) error {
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
		defer response.Body.Close()
		if answer == nil {
			return nil
		}
		return json.NewDecoder(response.Body).Decode(answer)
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
