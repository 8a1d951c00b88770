package client

import (
	"context"
	"net/http"
	"time"

	"github.com/cenkalti/backoff/v5"
)

func reconnectPauses() *backoff.ExponentialBackOff {
	pauses := backoff.NewExponentialBackOff()
	pauses.InitialInterval = 50 * time.Millisecond
	pauses.Multiplier = 2
	pauses.MaxInterval = 2 * time.Second
	pauses.Reset()
	return pauses
}

// retry makes a call until the server answers, refuses, or has been away for as long as patience.
func retry[T any](ctx context.Context, patience time.Duration, call func() (T, error)) (T, error) {
	return backoff.Retry(ctx, func() (T, error) {
		answer, err := call()
		if isRefusal(err) {
			return answer, backoff.Permanent(err)
		}
		return answer, err
	}, backoff.WithBackOff(reconnectPauses()), backoff.WithMaxElapsedTime(patience))
}

// longPoll makes a request that the server holds until it has news, and repeats it while the server is away.
func longPoll[T any](ctx context.Context, c *Client, path string, query params) (T, error) {
	const waitMS = 20_000
	poll := func() (T, error) { return get[T](ctx, c, path, query.number("wait_ms", waitMS).values()) }
	// The first poll may wait long before it fails, so it does not count against the client's patience.
	answer, err := poll()
	if err != nil && !isRefusal(err) {
		return retry(ctx, c.config.Patience, poll)
	}
	return answer, err
}

// isRefusal reports whether the server answered with an error that trying again cannot cure.
func isRefusal(err error) bool {
	status := Status(err)
	return status != 0 && status < http.StatusInternalServerError
}
