// Package stream follows streams of frames. Frames are always read from the
// database, so replay and live delivery are one path, and a slow follower costs
// the writers nothing.
package stream

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"sync"

	"ringside/spec"
	"ringside/store"
)

// Hub lets followers share their reads, if they follow one stream with one filter.
type Hub struct {
	store *store.Store

	mu    sync.Mutex
	feeds map[feedKey]*feed
}

// NewHub returns a hub with no followers.
func NewHub(s *store.Store) *Hub { return &Hub{store: s, feeds: map[feedKey]*feed{}} }

// Request says what a follower wants.
type Request struct {
	Stream int64
	// Filter selects the frames. If it has both run and run_change, the first
	// of those frames holds the whole run, and the later ones what changed.
	Filter store.FrameFilter
	After  int64
	// Tail, if set, selects lines from before After, which are sent first.
	Tail *store.LogQuery
}

// Follow calls send with each frame that the request selects, in order and as JSON. It goes on until
// send fails or ctx ends. It returns nil only with [store.FrameFilter.UntilEnd], once the run has ended.
func (h *Hub) Follow(ctx context.Context, request Request, send func(frame []byte) error) error {
	f := &follower{
		store:      h.store,
		Request:    request,
		send:       send,
		reader:     h.store.Frames(request.Stream, request.Filter),
		needsWhole: slices.Contains(request.Filter.Types, spec.FrameRun),
	}
	if err := f.sendTail(ctx); err != nil {
		return err
	}
	shared, err := h.join(ctx, request.Stream, request.Filter)
	if err != nil {
		return err
	}
	defer h.leave(shared)

	// The first page is the follower's own read, which also checks its cursor.
	next, err := readPage(ctx, f.reader, f.After)
	if err != nil {
		return err
	}
	for {
		if err := f.sendPage(ctx, next); err != nil {
			return err
		}
		if next.ended {
			return nil
		}
		next, err = f.nextPage(ctx, shared)
		if err != nil {
			return err
		}
	}
}

// follower is one call of [Hub.Follow]. Its After moves on with each page.
type follower struct {
	Request
	store      *store.Store
	send       func(frame []byte) error
	reader     *store.FrameReader // for pages that the feed does not hold
	needsWhole bool               // whether it has yet to get the whole run
	repeats    repeats
}

func (f *follower) sendTail(ctx context.Context) error {
	if f.Tail == nil {
		return nil
	}
	for chunk, err := range f.store.ReadLog(ctx, *f.Tail) {
		if errors.Is(err, store.ErrNoWorldRanks) {
			return nil // later lines may name one
		}
		if err != nil {
			return err
		}
		frame, err := store.LogFrame(chunk, f.Tail.WorldRank)
		if err != nil {
			return err
		}
		if err := f.sendFrame(frame); err != nil {
			return err
		}
	}
	return nil
}

// nextPage waits for a page that goes beyond the follower's cursor.
func (f *follower) nextPage(ctx context.Context, shared *feed) (page, error) {
	for {
		pages, changed, err := shared.current()
		if err != nil {
			return page{}, err
		}
		if len(pages) > 0 && f.After < pages[0].after {
			return readPage(ctx, f.reader, f.After)
		}
		for _, p := range pages {
			if f.After < p.through {
				return p, nil
			}
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return page{}, ctx.Err()
		}
	}
}

func (f *follower) sendPage(ctx context.Context, p page) error {
	for _, frame := range p.frames {
		if frame.cursor <= f.After {
			continue
		}
		if err := f.sendEncoded(ctx, frame); err != nil {
			return err
		}
	}
	f.After = p.through
	return nil
}

func (f *follower) sendEncoded(ctx context.Context, frame encodedFrame) error {
	switch {
	case frame.kind == spec.FrameRun:
		f.needsWhole = false
	case frame.kind == spec.FrameRunChange && f.needsWhole:
		f.needsWhole = false
		return f.sendWholeRun(ctx, frame.cursor)
	case frame.kind == spec.FrameMetrics:
		news, err := f.repeats.filter(frame.json)
		if err != nil || news == nil {
			return err
		}
		return f.send(news)
	}
	return f.send(frame.json)
}

func (f *follower) sendWholeRun(ctx context.Context, cursor int64) error {
	run, err := store.Get(ctx, f.store, func(r store.Reader) (*spec.RunBuilder, error) { return r.RunAt(f.Stream, cursor) })
	if err != nil {
		return err
	}
	data, err := run.JSON()
	if err != nil {
		return err
	}
	return f.sendFrame(spec.Frame{Cursor: store.FormatID(cursor), Type: spec.FrameRun, Run: store.FormatID(f.Stream), Data: data})
}

func (f *follower) sendFrame(frame spec.Frame) error {
	encoded, err := json.Marshal(frame)
	if err != nil {
		return err
	}
	return f.send(encoded)
}
