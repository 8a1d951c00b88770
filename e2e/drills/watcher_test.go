package drills

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync"
	"time"

	"ringside/client"
	"ringside/internal/testcluster"
	"ringside/spec"
)

// sighting is a warning or a cause, and when it first appeared.
type sighting struct {
	spec.Cause
	at time.Time
}

func (s sighting) String() string {
	return fmt.Sprintf("%s %s", s.at.Format("15:04:05.0"), describe(s.Cause))
}

func describe(cause spec.Cause) string {
	cause.Advice = ""
	text, _ := json.Marshal(cause) // It has only plain fields.
	return string(text)
}

// watcher follows a run's stream, so that it sees even a warning that is withdrawn at once.
type watcher struct {
	cluster *testcluster.Cluster
	mu      sync.Mutex
	latest  spec.Run
	seen    []sighting
}

// watch follows a run until the test ends, and then cancels it.
func watch(c *testcluster.Cluster, run spec.Run) *watcher {
	w := &watcher{cluster: c, latest: run}
	ctx, cancel := context.WithCancel(context.Background())
	var following sync.WaitGroup
	following.Go(func() {
		_, err := c.Client.Follow(ctx, run.ID, run.Cursor, client.Follower{Run: w.take})
		if err != nil && ctx.Err() == nil {
			c.T.Errorf("follow run %s: %v", run.ID, err)
		}
	})
	c.T.Cleanup(func() {
		cancel()
		following.Wait()
		_, _ = c.Client.ForceCancel(context.Background(), run.ID) // It may have ended.
		if c.T.Failed() {
			c.T.Logf("run %s is %s: %s\n%s", run.ID, w.latest.State, w.latest.Reason, logTail(c, run))
		}
	})
	return w
}

func (w *watcher) take(run spec.Run) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	before := causesOf(w.latest)
	for _, cause := range causesOf(run) {
		isOld := slices.ContainsFunc(before, func(old spec.Cause) bool { return describe(old) == describe(cause) })
		if !isOld {
			w.seen = append(w.seen, sighting{cause, time.Now()})
		}
	}
	w.latest = run
	return nil
}

func causesOf(run spec.Run) []spec.Cause {
	if run.Cause == nil {
		return run.Warnings
	}
	return append(slices.Clone(run.Warnings), *run.Cause)
}

func (w *watcher) run() spec.Run {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.latest
}

func (w *watcher) sightings() []sighting {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.seen)
}

func (w *watcher) hasEnded() bool { return w.run().State.Ended() }

func (w *watcher) warnsOfHang() bool {
	return slices.ContainsFunc(w.run().Warnings, func(warning spec.Cause) bool {
		return warning.Code == spec.CauseHang || warning.Code == spec.CauseCollectiveMismatch
	})
}

// await reports whether a condition came to hold within a limit, and before the run ended.
func (w *watcher) await(limit time.Duration, condition func() bool) bool {
	deadline := time.Now().Add(limit)
	for !condition() {
		if w.hasEnded() || time.Now().After(deadline) {
			return condition()
		}
		time.Sleep(100 * time.Millisecond)
	}
	return true
}
