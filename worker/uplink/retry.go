package uplink

import (
	"context"
	"errors"
	"io/fs"
	"net/http"
	"time"

	"github.com/cenkalti/backoff/v5"

	"ringside/spec"
)

// maxFaults is how often a transfer is tried against a server that answers, but fails.
const maxFaults = 6

// NewBackOff paces the tries to reach the server. Its pauses double from about 20 ms, and stay under 5 s.
// They are randomised, so that workers that lost their server together don't return together.
func NewBackOff() *backoff.ExponentialBackOff {
	return &backoff.ExponentialBackOff{
		InitialInterval:     20 * time.Millisecond,
		MaxInterval:         3750 * time.Millisecond,
		Multiplier:          2,
		RandomizationFactor: 1.0 / 3,
	}
}

// retry repeats a transfer for as long as the server is away or busy. It gives up on a
// refusal, on an error from a local file, and on a fault that persists.
func retry(ctx context.Context, transfer func() error) error {
	faults := 0
	try := func() (struct{}, error) {
		err := transfer()
		if isFault(err) {
			faults++
		}
		if isFinal(err) || faults == maxFaults {
			return struct{}{}, backoff.Permanent(err)
		}
		return struct{}{}, err
	}
	_, err := backoff.Retry(ctx, try, backoff.WithBackOff(NewBackOff()), backoff.WithMaxElapsedTime(0))
	return err
}

// isFinal reports whether another try would fail in the same way.
func isFinal(err error) bool {
	if answer, answered := errors.AsType[*spec.Problem](err); answered {
		return answer.Status < http.StatusInternalServerError && !busy(answer.Status)
	}
	return errors.As(err, new(*fs.PathError))
}

// isFault reports whether the server was reached and failed, or sent damaged bytes.
func isFault(err error) bool {
	if answer, answered := errors.AsType[*spec.Problem](err); answered {
		return answer.Status >= http.StatusInternalServerError && !busy(answer.Status)
	}
	return errors.Is(err, errCorrupt)
}

func busy(status int) bool {
	switch status {
	case http.StatusRequestTimeout, http.StatusTooManyRequests,
		http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return true
	}
	return false
}
