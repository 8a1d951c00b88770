package uplink

import (
	"context"
	"errors"
	"io/fs"
	"math/rand/v2"
	"net/http"
	"time"

	"ringside/spec"
)

const (
	firstPause = 25 * time.Millisecond
	lastPause  = 5 * time.Second
	// maxFaults is how often a transfer is tried against a server that is there, and fails.
	maxFaults = 6
)

// Backoff spaces out tries. The zero value starts with the shortest pause.
type Backoff struct{ pause time.Duration }

// Wait pauses for between half and all of a span that doubles each time, so that
// workers that lost their server together don't return together.
func (b *Backoff) Wait(ctx context.Context) error {
	b.pause = min(max(2*b.pause, firstPause), lastPause)
	select {
	case <-time.After(b.pause/2 + rand.N(b.pause/2)):
	case <-ctx.Done():
	}
	return ctx.Err()
}

// retry repeats a transfer for as long as the server is away. It gives up on a
// refusal, on trouble with a local file, and on a fault that persists.
func retry(ctx context.Context, transfer func() error) error {
	var backoff Backoff
	for faults := 0; ; {
		err := transfer()
		if err == nil || errors.As(err, new(*fs.PathError)) {
			return err
		}
		answer, answered := errors.AsType[*spec.Problem](err)
		switch {
		case answered && busy(answer.Status):
		case answered && answer.Status < http.StatusInternalServerError:
			return err
		case answered || errors.Is(err, errCorrupt):
			if faults++; faults == maxFaults {
				return err
			}
		}
		if err := backoff.Wait(ctx); err != nil {
			return err
		}
	}
}

func busy(status int) bool {
	switch status {
	case http.StatusRequestTimeout, http.StatusTooManyRequests,
		http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return true
	}
	return false
}
