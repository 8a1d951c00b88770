package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"sync"
	"syscall"
)

var errDetached = errors.New("interrupted again")

// withHangup adds SIGHUP to the signals that end a command, unless it is ignored: listening for it would undo nohup.
func withHangup(signals ...os.Signal) []os.Signal {
	if signal.Ignored(syscall.SIGHUP) {
		return signals
	}
	return append(signals, syscall.SIGHUP)
}

// cancelOnInterrupt calls cancel at the first interrupt. The context that it returns ends at the second, or if cancel fails.
// what names the run or the group. The caller must call stop.
func (a *app) cancelOnInterrupt(ctx context.Context, what string, interrupts <-chan os.Signal, cancel func(context.Context) error) (_ context.Context, stop func()) {
	ctx, detach := context.WithCancelCause(ctx)
	interrupted := func() bool {
		select {
		case <-interrupts:
			return true
		case <-ctx.Done():
			return false
		}
	}
	var watching sync.WaitGroup
	watching.Go(func() {
		if !interrupted() {
			return
		}
		fmt.Fprintf(a.stderr, "\ncancelling %s; Ctrl-C again to stop waiting\n", what)
		watching.Go(func() {
			if err := cancel(ctx); err != nil {
				detach(fmt.Errorf("could not cancel it: %w", err))
			}
		})
		if interrupted() {
			detach(errDetached)
		}
	})
	return ctx, func() {
		detach(nil)
		watching.Wait()
	}
}
