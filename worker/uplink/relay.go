package uplink

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"

	"ringside/spec"
	"ringside/wire"
)

// maxSpawnBytes holds the longest script that a shell can be given, however JSON escapes it.
const maxSpawnBytes = 1 << 20

// The only headers that the relay passes on.
var (
	requestHeaders  = []string{"Content-Type", "Range", "If-Range"}
	responseHeaders = []string{"Content-Type", "Content-Length", "Content-Range", "Accept-Ranges", "Etag", "Last-Modified"}
)

// Relay serves one attempt's keys, checkpoint, exec sessions and steps to its ranks, which have no token. It serves no other route.
func (s *Server) Relay(attemptID string) http.Handler {
	root, _ := url.Parse(s.base + wire.AttemptPath(attemptID)) // New checked the base, and the id is escaped
	r := relay{server: s, root: root}
	mux := http.NewServeMux()
	mux.Handle("GET "+wire.KeysPath, r.buffered(wire.MaxValueBytes))
	mux.Handle("PUT "+wire.KeysPath, r.buffered(wire.MaxValueBytes))
	mux.Handle("POST "+wire.ExecSessionsPath, r.buffered(maxSpawnBytes))
	mux.Handle("GET "+wire.ExecSessionsPath+"/{id}", r.buffered(0))
	mux.Handle("DELETE "+wire.ExecSessionsPath+"/{id}", r.buffered(0))
	mux.Handle("POST "+wire.StepsPath, r.buffered(wire.MaxStepBytes))
	mux.Handle("GET "+wire.StepsPath+"/{id}", r.buffered(0))
	mux.Handle("POST "+wire.RequeuePath, r.buffered(0))
	mux.Handle("GET "+wire.CheckpointPath, r.buffered(0))
	mux.Handle("POST "+wire.CheckpointPath, r.buffered(0))
	mux.HandleFunc("PUT "+wire.CheckpointPath, r.stream)
	mux.HandleFunc("GET "+wire.CheckpointPath+"/file", r.stream)
	return mux
}

type relay struct {
	server *Server
	root   *url.URL
}

// buffered relays a small request and its response in one piece each, so that a rank never sees half of one.
func (r relay) buffered(limit int64) http.HandlerFunc {
	return func(w http.ResponseWriter, in *http.Request) {
		if id := in.PathValue("id"); id != url.PathEscape(id) || id == "." || id == ".." {
			refuse(w, http.StatusNotFound, "there is no such exec session")
			return
		}
		body, err := io.ReadAll(http.MaxBytesReader(w, in.Body, limit))
		if err != nil {
			refuse(w, http.StatusRequestEntityTooLarge, "this request holds at most "+spec.Size(limit).String())
			return
		}
		proxy := r.proxy(in)
		proxy.ModifyResponse = bufferResponse
		proxy.ServeHTTP(w, withBody(in, body))
	}
}

// stream relays a file in either direction, without holding it in memory.
// If the server's response breaks off, so does the rank's connection.
func (r relay) stream(w http.ResponseWriter, in *http.Request) { r.proxy(in).ServeHTTP(w, in) }

func (r relay) proxy(in *http.Request) *httputil.ReverseProxy {
	return &httputil.ReverseProxy{
		Rewrite:   r.rewrite,
		Transport: r,
		ErrorLog:  log.New(io.Discard, "", 0), // the rank sees each error, and reports it
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			// A rank that is still sending would see a broken pipe in place of the refusal.
			_, _ = io.Copy(io.Discard, in.Body)
			reportError(w, err)
		},
	}
}

func (r relay) rewrite(request *httputil.ProxyRequest) {
	request.SetURL(r.root)
	out := request.Out
	out.Header = pickHeaders(request.In.Header, requestHeaders)
	if out.Header.Get("Content-Type") == "" {
		out.Header.Set("Content-Type", "application/octet-stream")
	}
	if out.ContentLength < 0 || out.ContentLength > askFirstBytes {
		out.Header.Set("Expect", "100-continue")
	}
}

// RoundTrip sends a request with the worker's token. Any response but a success is a [*spec.Problem].
func (r relay) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := r.server.do(request)
	if err != nil {
		return nil, err
	}
	response.Header = pickHeaders(response.Header, responseHeaders)
	return response, nil
}

// withBody copies a request whose body has been read. The transport can send the copy again on a new connection.
func withBody(request *http.Request, body []byte) *http.Request {
	copied := request.Clone(request.Context())
	copied.ContentLength = int64(len(body))
	copied.TransferEncoding = nil
	copied.Body = io.NopCloser(bytes.NewReader(body))
	copied.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
	return copied
}

func bufferResponse(response *http.Response) error {
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return err
	}
	response.Body = io.NopCloser(bytes.NewReader(body))
	return nil
}

func pickHeaders(from http.Header, names []string) http.Header {
	picked := http.Header{}
	for _, name := range names {
		if values := from[name]; len(values) > 0 {
			picked[name] = values
		}
	}
	return picked
}

func reportError(w http.ResponseWriter, err error) {
	if problem, answered := errors.AsType[*spec.Problem](err); answered {
		refuse(w, problem.Status, problem.Detail)
		return
	}
	refuse(w, http.StatusBadGateway, "the worker cannot reach the server: "+err.Error())
}

func refuse(w http.ResponseWriter, status int, detail string) {
	w.Header().Set("Content-Type", "application/problem+json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(spec.Problem{Title: http.StatusText(status), Status: status, Detail: detail})
}
