package api

import (
	"errors"
	"io"
	"net/http"
	"time"
)

// bodyPatience is how long a request's body may send nothing.
const bodyPatience = time.Minute

// patientBody gives up on a client that has stopped sending, however long the whole upload takes.
type patientBody struct {
	io.ReadCloser
	control *http.ResponseController
}

// brokenBody is an error of the client's sending, and not of the server.
type brokenBody struct{ error }

func (b brokenBody) Unwrap() error { return b.error }

func (b *patientBody) Read(p []byte) (int, error) {
	_ = b.control.SetReadDeadline(time.Now().Add(bodyPatience))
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
