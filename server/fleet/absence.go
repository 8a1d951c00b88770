package fleet

import (
	"context"
	"slices"
	"time"

	"ringside/server/peers"
	"ringside/store"
)

// outOfTouchFactor stretches the node timeout while no node at all is heard, since the fault is then likely the servers' own.
const outOfTouchFactor = 5

// absence judges how long nodes have been away, counting only the time in which they could have been heard.
type absence struct {
	timeout time.Duration
	// gap is the longest that the servers go without hearing anybody while a node is connected.
	gap time.Duration

	upSince      store.Time // the leader and its database
	inTouchSince store.Time
	heard        store.Time
}

// cutoff takes the last time at which any node was heard. A node that was last seen before the cutoff is lost; 0 loses none.
func (a *absence) cutoff(now, heard store.Time) store.Time {
	if heard > a.heard.Add(a.gap) {
		a.inTouchSince = max(heard, a.upSince)
	}
	a.heard = max(a.heard, heard)
	cutoff := a.cutoffAfter(a.timeout)
	if since := now.Add(-outOfTouchFactor * a.timeout); since >= a.upSince && now > a.heard.Add(a.gap) {
		cutoff = max(cutoff, since)
	}
	return cutoff
}

// cutoffAfter is the cutoff for a silence during all of which other nodes were heard.
func (a *absence) cutoffAfter(silence time.Duration) store.Time {
	if since := a.heard.Add(-silence); since >= max(a.inTouchSince, a.upSince) {
		return since
	}
	return 0
}

// Lead gives up absent nodes until ctx ends. Attempts that have failed give them up sooner.
func (f *Fleet) Lead(ctx context.Context) {
	judge := absence{timeout: f.nodeTimeout, gap: 2 * (f.heartbeat() + peers.RenewEvery), upSince: f.store.Now()}
	ticks := time.Tick(min(f.heartbeat(), time.Second))
	for {
		began := time.Now()
		select {
		case <-ticks:
		case <-f.disconnected:
		case <-ctx.Done():
			return
		}
		servers, err := store.Get(ctx, f.store, store.Reader.Servers)
		now := f.store.Now()
		// Workers cannot register while this process is paused, or while its database takes no writes.
		paused := time.Since(began) > judge.gap
		hasLease := slices.ContainsFunc(servers, func(s store.Server) bool { return s.ID == f.server && s.ExpiresAt > now })
		if err != nil || paused || !hasLease {
			judge.upSince = now
			continue
		}
		heard := f.Heard()
		for _, server := range servers {
			heard = max(heard, server.HeardAt)
		}
		if cutoff := judge.cutoff(now, heard); cutoff > 0 {
			if err := f.nodes.LoseAbsentNodes(ctx, cutoff); err != nil && ctx.Err() == nil {
				f.log.Error("could not check on the nodes", "error", err)
			}
		}
		if cutoff := judge.cutoffAfter(f.briefSilence()); cutoff > 0 {
			if err := f.lifecycle.LeaveAbsentNodes(ctx, cutoff); err != nil && ctx.Err() == nil {
				f.log.Error("could not check on the nodes of failed attempts", "error", err)
			}
		}
	}
}
