package lifecycle

import (
	"errors"
	"fmt"
	"runtime/debug"

	"ringside/store"
)

var (
	// errStale abandons a verdict whose attempt changed while it was being judged.
	errStale = errors.New("the attempt has changed")
	// errLogAway is wrapped by the error for a log that is worth waiting for.
	errLogAway = errors.New("the log cannot be read just now")
)

// mayPass reports whether the same step may succeed when it is tried again.
func mayPass(err error) bool {
	return errors.Is(err, errStale) || errors.Is(err, errLogAway) || errors.Is(err, store.ErrDeposed) || store.IsTransient(err)
}

// recovering turns a panic into an error, so that one run's malformed data cannot end the server.
func recovering(call func() error) (err error) {
	defer func() {
		if recovered := recover(); recovered != nil {
			err = fmt.Errorf("panic: %v\n%s", recovered, debug.Stack())
		}
	}()
	return call()
}
