package rank

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/cenkalti/backoff/v5"

	"ringside/spec"
	"ringside/wire"
)

const (
	// requestTimeout ends a request that a stuck worker would never answer.
	requestTimeout = wire.MaxKeyWait + 15*time.Second
	// maxSocketPath fits in a socket's address on every system.
	maxSocketPath = 103
)

// workerSocket is the attempt's rendezvous, as the worker relays it.
type workerSocket struct{ client http.Client }

func newWorkerSocket(path string) *workerSocket {
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
		address := path
		if len(path) > maxSocketPath {
			folder, err := os.Open(filepath.Dir(path))
			if err != nil {
				return nil, err
			}
			defer folder.Close()
			address = fmt.Sprintf("/proc/self/fd/%d/%s", folder.Fd(), filepath.Base(path))
		}
		return new(net.Dialer).DialContext(ctx, "unix", address)
	}
	return &workerSocket{http.Client{Transport: &http.Transport{DialContext: dial}, Timeout: requestTimeout}}
}

func (w *workerSocket) close() { w.client.CloseIdleConnections() }

func (w *workerSocket) Put(ctx context.Context, key string, value []byte) error {
	_, err := w.request(ctx, http.MethodPut, url.Values{"key": {key}}, value)
	return err
}

func (w *workerSocket) Await(ctx context.Context, prefix string, count int) (map[string][]byte, error) {
	query := url.Values{
		"prefix":  {prefix},
		"count":   {strconv.Itoa(count)},
		"wait_ms": {strconv.FormatInt(wire.MaxKeyWait.Milliseconds(), 10)},
	}
	// The worker may end a long poll before all keys have arrived, so ask again.
	poll := func() (map[string][]byte, error) {
		body, err := w.request(ctx, http.MethodGet, query, nil)
		if err != nil {
			return nil, backoff.Permanent(err)
		}
		var keys wire.Keys
		if err := json.Unmarshal(body, &keys); err != nil {
			return nil, backoff.Permanent(fmt.Errorf("read the worker's answer: %w", err))
		}
		if len(keys.Values) < count {
			return nil, errTooFewKeys
		}
		return keys.Values, nil
	}
	return backoff.Retry(ctx, poll, backoff.WithBackOff(backoff.NewConstantBackOff(minRetryDelay)), backoff.WithMaxElapsedTime(0))
}

var errTooFewKeys = errors.New("too few keys have arrived")

// request retries while the worker or the server is unreachable, until ctx ends.
func (w *workerSocket) request(ctx context.Context, method string, query url.Values, body []byte) (answer []byte, err error) {
	err = retry(ctx, forever, func() (err error) {
		var status int
		answer, status, err = w.try(ctx, method, query, body)
		switch {
		case err != nil:
			return errNoAnswer(err)
		case status < http.StatusMultipleChoices:
			return nil
		case status == http.StatusConflict:
			return errAttemptEnded("before its ranks had met")
		case status < http.StatusInternalServerError:
			return refusal(status, answer)
		default:
			return transientError{refusal(status, answer)}
		}
	})
	return answer, err
}

func (w *workerSocket) try(ctx context.Context, method string, query url.Values, body []byte) (answer []byte, status int, err error) {
	request, err := http.NewRequestWithContext(ctx, method, "http://worker"+wire.KeysPath+"?"+query.Encode(), bytes.NewReader(body))
	if err != nil {
		return nil, 0, err
	}
	response, err := w.client.Do(request)
	if err != nil {
		return nil, 0, err
	}
	defer response.Body.Close()
	answer, err = io.ReadAll(response.Body)
	return answer, response.StatusCode, err
}

// errAttemptEnded is a secondary cause. The run's cause is whatever ended the attempt.
func errAttemptEnded(when string) error {
	return &spec.Cause{
		Code:     spec.CausePeerUnreachable,
		Evidence: "the attempt ended " + when,
		Advice:   "Read the logs of the other ranks, one of which may have failed first.",
	}
}

func refusal(status int, answer []byte) error {
	var problem spec.Problem
	if json.Unmarshal(answer, &problem) != nil || problem.Detail == "" {
		problem.Detail = http.StatusText(status)
	}
	return fmt.Errorf("the worker answered %d: %s", status, problem.Detail)
}
