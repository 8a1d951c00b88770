package session

import (
	"context"
	"encoding/json"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"ringside/rank/collective"
	"ringside/wire"
)

// watched is a communicator whose calls a watcher counts. Closing it stops the watcher.
type watched struct {
	collective.Communicator
	*watcher
	// connected is called once, when the first calls are done. Only then does NCCL know whether it has GPUDirect.
	connected func() error
}

// watcher reports a rank's position among its calls to the server when the rank stops
// making progress. A separate goroutine reports, so it works however the rank is stuck.
type watcher struct {
	// state packs three values: calls started << 8 | the last call's kind << 1 | 1 while inside Start or Wait.
	state    atomic.Int64
	stop     context.CancelFunc
	watching sync.WaitGroup
}

func (s *Session) watched(c collective.Communicator, w *watcher) collective.Communicator {
	return &watched{Communicator: c, watcher: w, connected: sync.OnceValue(func() error { return s.RecordFabric(s.Transport.Fabric()) })}
}

func (s *Session) watch(ctx context.Context) *watcher {
	patience := s.Job.Spec.Comm.Timeout
	if stall := s.Job.Spec.StallTimeout; stall > 0 {
		patience = min(patience, stall)
	}
	w := new(watcher)
	ctx, w.stop = context.WithCancel(ctx)
	w.watching.Go(func() {
		var before int64
		var told wire.Standstill
		for ticks := time.Tick(max(time.Duration(patience)/4, time.Millisecond)); ; {
			select {
			case <-ticks:
			case <-ctx.Done():
				return
			}
			var stand wire.Standstill
			now := w.state.Load()
			if now == before {
				stand = standstill(now)
			}
			before = now
			if stand != told {
				value, _ := json.Marshal(stand) // it has only plain fields
				if s.Rendezvous.Put(ctx, wire.StandstillKeys+strconv.Itoa(s.Job.Rank), value) == nil {
					told = stand
				}
			}
		}
	})
	return w
}

func standstill(state int64) wire.Standstill {
	stand := wire.Standstill{Calls: state >> 8, Last: "none", Inside: state&1 == 1}
	if stand.Calls > 0 {
		stand.Last = collective.Kind(state & 0xff >> 1).String()
	}
	return stand
}

func (w *watched) Start(ctx context.Context, calls ...collective.Call) error {
	state := w.state.Load()
	for i := range calls {
		state = (state>>8+1)<<8 | int64(calls[i].Kind)<<1
	}
	w.state.Store(state | 1)
	return w.leave(w.Communicator.Start(ctx, calls...))
}

func (w *watched) Wait(ctx context.Context) error {
	w.state.Or(1)
	if err := w.leave(w.Communicator.Wait(ctx)); err != nil {
		return err
	}
	return w.connected()
}

// leave marks the rank as outside the call. After a failure, it still counts as inside.
func (w *watched) leave(err error) error {
	if err == nil {
		w.state.And(^1)
	}
	return err
}

func (w *watched) Close() error {
	w.stop()
	w.watching.Wait()
	return w.Communicator.Close()
}
