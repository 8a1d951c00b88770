package client

import (
	"context"
	"errors"
	"net/http"
	"time"
)

// outage spaces out the tries to reach a server that has gone. The zero value allows none.
type outage struct {
	until time.Time
	pause time.Duration
}

// renew allows tries for so long from now. Pauses go on growing, so a server that keeps hanging up is not flooded.
func (o *outage) renew(patience time.Duration) {
	o.until, o.pause = time.Now().Add(patience), max(o.pause, 50*time.Millisecond)
}

// wait pauses after an error that may pass, and reports whether to try again.
func (o *outage) wait(ctx context.Context, err error) bool {
	refused := Status(err) != 0 && Status(err) < http.StatusInternalServerError || errors.Is(err, ErrStaleCursor)
	if refused || time.Now().After(o.until) {
		return false
	}
	select {
	case <-time.After(o.pause):
	case <-ctx.Done():
	}
	o.pause = min(2*o.pause, 2*time.Second)
	return ctx.Err() == nil
}
