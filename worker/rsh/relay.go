package rsh

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"net"
	"net/http"
	"time"

	"github.com/cenkalti/backoff/v5"

	"ringside/spec"
	"ringside/wire"
	"ringside/worker/proc"
)

// Relay reaches an attempt's routes through its allocation's socket.
type Relay struct{ client http.Client }

// NewRelay does no I/O.
func NewRelay(socket string) *Relay {
	return &Relay{http.Client{Timeout: 2 * wire.MaxKeyWait, Transport: &http.Transport{
		DialContext: func(context.Context, string, string) (net.Conn, error) { return proc.Dial(socket) },
	}}}
}

// Call sends a request and reads its answer, as JSON. Either may be nil. It retries for as long as the worker or the server is away.
func (r *Relay) Call(ctx context.Context, method, path string, request, answer any) error {
	var body []byte
	if request != nil {
		var err error
		if body, err = json.Marshal(request); err != nil {
			return err
		}
	}
	try := func() (struct{}, error) {
		err := r.try(ctx, method, path, body, answer)
		if problem, answered := errors.AsType[*spec.Problem](err); answered && problem.Status < http.StatusInternalServerError {
			err = backoff.Permanent(err)
		}
		return struct{}{}, err
	}
	pauses := &backoff.ExponentialBackOff{InitialInterval: 50 * time.Millisecond, MaxInterval: 2 * time.Second, Multiplier: 2}
	_, err := backoff.Retry(ctx, try, backoff.WithBackOff(pauses), backoff.WithMaxElapsedTime(0))
	return err
}

func (r *Relay) try(ctx context.Context, method, path string, body []byte, answer any) error {
	request, err := http.NewRequestWithContext(ctx, method, "http://worker"+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	response, err := r.client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	decoder := json.NewDecoder(response.Body)
	switch {
	case response.StatusCode >= http.StatusBadRequest:
		problem := &spec.Problem{Status: response.StatusCode, Detail: response.Status}
		_ = decoder.Decode(problem) // the status says enough
		return problem
	case response.StatusCode == http.StatusNoContent || answer == nil:
		return nil
	}
	return decoder.Decode(answer)
}
