package uplink

import (
	"errors"
	"io"
	"io/fs"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"ringside/spec"
)

func TestRetryOutlastsAnOutageButNotARefusalOrAFault(t *testing.T) {
	const outage = 1000 // tries, which take about an hour
	for name, c := range map[string]struct {
		err   error
		tries int
	}{
		"a lost connection": {io.ErrUnexpectedEOF, outage + 1},
		"a busy server":     {&spec.Problem{Status: http.StatusServiceUnavailable}, outage + 1},
		"a rate limit":      {&spec.Problem{Status: http.StatusTooManyRequests}, outage + 1},
		"a server's fault":  {&spec.Problem{Status: http.StatusInternalServerError}, maxFaults},
		"damaged bytes":     {errCorrupt, maxFaults},
		"a refusal":         {&spec.Problem{Status: http.StatusNotFound}, 1},
		"a local file":      {&fs.PathError{Op: "write", Err: fs.ErrPermission}, 1},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				tries := 0
				last := time.Now()
				err := retry(t.Context(), func() error {
					if pause := time.Since(last); pause > 5*time.Second {
						t.Errorf("it paused for %v, want at most 5s", pause)
					}
					last = time.Now()
					tries++
					if tries > outage {
						return nil
					}
					return c.err
				})
				if tries != c.tries {
					t.Errorf("it tried %d times, want %d", tries, c.tries)
				}
				want := c.err
				if c.tries > outage {
					want = nil
				}
				if !errors.Is(err, want) {
					t.Errorf("got %v, want %v", err, want)
				}
			})
		})
	}
}
