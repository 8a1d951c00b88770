package uplink

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"

	"ringside/spec"
	"ringside/wire"
)

// maxSpawnBytes holds the longest script that a shell can be given, however JSON escapes it.
const maxSpawnBytes = 1 << 20

// Relay serves one attempt's keys, checkpoint and exec sessions, and nothing else, to ranks, which hold no token.
func (s *Server) Relay(attemptID string) http.Handler {
	r := relay{s, s.base + wire.AttemptPath(attemptID)}
	mux := http.NewServeMux()
	mux.Handle("GET "+wire.KeysPath, r.whole(wire.MaxValueBytes))
	mux.Handle("PUT "+wire.KeysPath, r.whole(wire.MaxValueBytes))
	mux.Handle("POST "+wire.ExecSessionsPath, r.whole(maxSpawnBytes))
	mux.Handle("GET "+wire.ExecSessionsPath+"/{id}", r.whole(0))
	mux.Handle("DELETE "+wire.ExecSessionsPath+"/{id}", r.whole(0))
	mux.Handle("GET "+wire.CheckpointPath, r.whole(0))
	mux.Handle("POST "+wire.CheckpointPath, r.whole(0))
	mux.HandleFunc("PUT "+wire.CheckpointPath, r.stream)
	mux.HandleFunc("GET "+wire.CheckpointPath+"/file", r.stream)
	return mux
}

type relay struct {
	server *Server
	root   string
}

// whole relays a small request and its answer in one piece each, so that a rank never sees half of one.
func (r relay) whole(limit int64) http.HandlerFunc {
	return func(w http.ResponseWriter, in *http.Request) {
		if id := in.PathValue("id"); id != url.PathEscape(id) || id == "." || id == ".." {
			refuse(w, http.StatusNotFound, "there is no such guest")
			return
		}
		body, err := io.ReadAll(http.MaxBytesReader(w, in.Body, limit))
		if err != nil {
			refuse(w, http.StatusRequestEntityTooLarge, "this request holds at most "+spec.Size(limit).String())
			return
		}
		response, err := r.forward(in, bytes.NewReader(body), int64(len(body)))
		if err == nil {
			defer response.Body.Close()
			body, err = io.ReadAll(response.Body)
		}
		answer(w, response, bytes.NewReader(body), err)
	}
}

// stream relays a file in either direction, without holding it.
func (r relay) stream(w http.ResponseWriter, in *http.Request) {
	response, err := r.forward(in, in.Body, in.ContentLength)
	if err != nil {
		// A rank that is still sending would see a broken pipe in place of the refusal.
		_, _ = io.Copy(io.Discard, in.Body)
		answer(w, nil, nil, err)
		return
	}
	defer response.Body.Close()
	answer(w, response, response.Body, nil)
}

func (r relay) forward(in *http.Request, body io.Reader, length int64) (*http.Response, error) {
	if length == 0 {
		body = http.NoBody
	} else if _, closes := body.(io.Closer); closes {
		body = io.NopCloser(body)
	}
	out, err := http.NewRequestWithContext(in.Context(), in.Method, r.root+in.URL.Path+"?"+in.URL.Query().Encode(), body)
	if err != nil {
		return nil, err
	}
	out.ContentLength = length
	out.Header.Set("Content-Type", "application/octet-stream")
	copyHeaders(out.Header, in.Header, "Content-Type", "Range", "If-Range")
	if length < 0 || length > askFirstBytes {
		out.Header.Set("Expect", "100-continue")
	}
	return r.server.do(out)
}

func answer(w http.ResponseWriter, response *http.Response, body io.Reader, err error) {
	if problem, answered := errors.AsType[*spec.Problem](err); answered {
		refuse(w, problem.Status, problem.Detail)
		return
	} else if err != nil {
		refuse(w, http.StatusBadGateway, "the worker cannot reach the server: "+err.Error())
		return
	}
	copyHeaders(w.Header(), response.Header, "Content-Type", "Content-Length", "Content-Range", "Accept-Ranges", "Etag", "Last-Modified")
	w.WriteHeader(response.StatusCode)
	if _, err := io.Copy(w, body); err != nil {
		panic(http.ErrAbortHandler) // breaks the connection, so that a part does not pass for the whole
	}
}

func copyHeaders(to, from http.Header, names ...string) {
	for _, name := range names {
		if values := from[name]; len(values) > 0 {
			to[name] = values
		}
	}
}

func refuse(w http.ResponseWriter, status int, detail string) {
	w.Header().Set("Content-Type", "application/problem+json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(spec.Problem{Title: http.StatusText(status), Status: status, Detail: detail})
}
