package uplink

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"

	"ringside/spec"
	"ringside/wire"
)

// Relay serves [wire.KeysPath] of one attempt, and nothing else, to ranks, which hold no token.
func (s *Server) Relay(attemptID string) http.Handler {
	address := s.base + wire.AttemptPath(attemptID) + wire.KeysPath
	relay := func(w http.ResponseWriter, r *http.Request) {
		value, err := io.ReadAll(http.MaxBytesReader(w, r.Body, wire.MaxValueBytes))
		if err != nil {
			refuse(w, http.StatusRequestEntityTooLarge, "a value holds at most "+spec.Size(wire.MaxValueBytes).String())
			return
		}
		request, err := http.NewRequestWithContext(r.Context(), r.Method, address+"?"+r.URL.Query().Encode(), bytes.NewReader(value))
		if err != nil {
			refuse(w, http.StatusBadRequest, err.Error())
			return
		}
		request.Header.Set("Content-Type", "application/octet-stream")
		response, err := s.do(request)
		if err == nil {
			defer response.Body.Close()
			value, err = io.ReadAll(response.Body) // whole, so that a rank never sees half an answer
		}
		if answer, answered := errors.AsType[*spec.Problem](err); answered {
			refuse(w, answer.Status, answer.Detail)
		} else if err != nil {
			refuse(w, http.StatusBadGateway, "the worker cannot reach the server: "+err.Error())
		} else {
			w.Header()["Content-Type"] = response.Header["Content-Type"]
			w.WriteHeader(response.StatusCode)
			_, _ = w.Write(value)
		}
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET "+wire.KeysPath, relay)
	mux.HandleFunc("PUT "+wire.KeysPath, relay)
	return mux
}

func refuse(w http.ResponseWriter, status int, detail string) {
	w.Header().Set("Content-Type", "application/problem+json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(spec.Problem{Title: http.StatusText(status), Status: status, Detail: detail})
}
