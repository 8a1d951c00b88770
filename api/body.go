package api

import (
	"errors"
	"io"
	"net/http"
	"time"
)

// bodyIdleTimeout is how long a client may pause while it sends a request's body.
const bodyIdleTimeout = time.Minute

// idleLimitedBody times out when the client stops sending. It puts no limit on the whole upload.
type idleLimitedBody struct {
	io.ReadCloser
	control *http.ResponseController
}

// brokenBody is an error in reading a request's body, which is the client's fault and not the server's.
type brokenBody struct{ error }

func (b brokenBody) Unwrap() error { return b.error }

func (b *idleLimitedBody) Read(p []byte) (int, error) {
	_ = b.control.SetReadDeadline(time.Now().Add(bodyIdleTimeout))
	n, err := b.ReadCloser.Read(p)
	if err == nil {
		return n, nil
	}
	if errors.Is(err, io.EOF) {
		_ = b.control.SetReadDeadline(time.Time{})
		return n, io.EOF
	}
	return n, brokenBody{err}
}
