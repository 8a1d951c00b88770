package rank

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"time"

	"ringside/spec"
)

const (
	firstRetry = 10 * time.Millisecond
	lastRetry  = time.Second
	// forever is the patience of a caller whose context has the deadline.
	forever time.Duration = math.MaxInt64
)

// awayError is a failure that another try may not meet.
type awayError struct{ error }

func errNoAnswer(err error) error {
	return awayError{fmt.Errorf("the worker does not answer: %w", err)}
}

// retry tries again while the worker or the server is away, until ctx or the patience ends.
func retry(ctx context.Context, patience time.Duration, try func() error) error {
	var since time.Time
	for wait := firstRetry; ; wait = min(2*wait, lastRetry) {
		err := try()
		if _, away := errors.AsType[awayError](err); !away {
			return err
		}
		if since.IsZero() {
			since = time.Now()
		}
		if time.Since(since) > patience {
			return fmt.Errorf("the server was out of reach for %v: %w", spec.Duration(patience), err)
		}
		// Jitter keeps the ranks of a large run from all coming back at once.
		if ended := pause(ctx, wait/2+rand.N(wait/2)); ended != nil {
			return fmt.Errorf("%w: %w", err, ended)
		}
	}
}

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}
