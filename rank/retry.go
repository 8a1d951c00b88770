package rank

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/cenkalti/backoff/v5"

	"ringside/spec"
)

const (
	minRetryDelay = 10 * time.Millisecond
	maxRetryDelay = 750 * time.Millisecond // with jitter, at most a second
	// forever is the patience of a caller whose context has the deadline.
	forever time.Duration = math.MaxInt64
)

// transientError is a failure that may go away on another try: the worker or the server is unreachable.
type transientError struct{ error }

func errNoAnswer(err error) error {
	return transientError{fmt.Errorf("the worker does not answer: %w", err)}
}

// retry calls try again after each transient error, until ctx ends or the patience runs out.
// The patience counts from the first failure, because the first try may be a long upload.
func retry(ctx context.Context, patience time.Duration, try func() error) error {
	var firstFailure time.Time
	var pending error // the transient error that is waiting for its next try
	operation := func() (struct{}, error) {
		pending = nil
		err := try()
		if _, transient := errors.AsType[transientError](err); !transient {
			return struct{}{}, backoff.Permanent(err)
		}
		if firstFailure.IsZero() {
			firstFailure = time.Now()
		}
		if time.Since(firstFailure) > patience {
			return struct{}{}, backoff.Permanent(fmt.Errorf("the server was out of reach for %v: %w", spec.Duration(patience), err))
		}
		pending = err
		return struct{}{}, err
	}
	// Jitter keeps the ranks of a large run from all coming back at once.
	delays := &backoff.ExponentialBackOff{InitialInterval: minRetryDelay, MaxInterval: maxRetryDelay, Multiplier: 2, RandomizationFactor: 1.0 / 3}
	_, err := backoff.Retry(ctx, operation, backoff.WithBackOff(delays), backoff.WithMaxElapsedTime(0))
	if pending != nil {
		// The context ended. The library reports only that, and users need the reason for the wait.
		return fmt.Errorf("%w: %w", pending, ctx.Err())
	}
	return err
}
