package rank

import (
	"errors"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestRetryCountsItsPatienceFromTheFirstFailure(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		tries := 0
		err := retry(t.Context(), time.Minute, func() error {
			tries++
			if tries > 1 {
				return nil
			}
			time.Sleep(time.Hour) // a long upload, on the bubble's clock
			return errNoAnswer(io.ErrUnexpectedEOF)
		})
		if err != nil {
			t.Errorf("after %d tries got %v, want success on the second", tries, err)
		}
	})
}

func TestRetryGivesUpWithTheReasonOnceItsPatienceRunsOut(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		const patience = time.Hour // above the library's default limit
		start := time.Now()
		err := retry(t.Context(), patience, func() error { return errNoAnswer(errors.New("connection refused")) })
		if want := "out of reach for 1h: the worker does not answer: connection refused"; err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		if waited := time.Since(start); waited < patience || waited > patience+time.Second {
			t.Errorf("gave up after %v on the bubble's clock, want within a second after %v", waited, patience)
		}
	})
}
