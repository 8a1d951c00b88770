// Package stream follows streams of frames. Frames are always read from the
// database, so replay and live delivery are one path, and a slow follower costs
// the writers nothing.
package stream

import (
	"context"
	"encoding/json"
	"slices"
	"strconv"
	"sync"
	"time"

	"ringside/store"
)

const (
	// keptPages is how far a follower may fall behind before it reads for itself.
	keptPages = 4
	// readEvery spaces a busy stream's reads, so that each takes several frames.
	readEvery = 5 * time.Millisecond
)

// Hub lets the followers of one stream share its reads.
type Hub struct {
	store *store.Store

	mu    sync.Mutex
	feeds map[int64]*feed
}

// NewHub returns a hub with no followers.
func NewHub(s *store.Store) *Hub { return &Hub{store: s, feeds: map[int64]*feed{}} }

// page is the frames after one cursor, encoded.
type page struct {
	after, through int64
	cursors        []int64
	frames         [][]byte
	more           bool
}

// feed reads the end of one stream while it has followers. The hub's lock guards it.
type feed struct {
	followers int
	stop      func()

	pages   []page // in order; the last ends at the stream's end
	err     error
	changed chan struct{} // closed and replaced with each change
}

// Follow calls send with every frame after a cursor, in order and as JSON, until send fails or ctx ends.
func (h *Hub) Follow(ctx context.Context, stream, after int64, send func(frames [][]byte) error) error {
	f := h.join(ctx, stream)
	defer h.leave(stream, f)
	own := h.store.Frames(stream, store.FrameFilter{})
	for checked := false; ; checked = true {
		h.mu.Lock()
		pages, err, changed := f.pages, f.err, f.changed
		h.mu.Unlock()
		var next page
		switch i := slices.IndexFunc(pages, func(p page) bool { return p.after <= after && after < p.through }); {
		case err != nil:
		case i >= 0:
			next = pages[i]
		case !checked || len(pages) > 0 && after < pages[0].after:
			next, err = read(ctx, own, after)
		default:
			select {
			case <-changed:
				continue
			case <-ctx.Done():
				err = ctx.Err()
			}
		}
		if first, _ := slices.BinarySearch(next.cursors, after+1); err == nil && first < len(next.frames) {
			err = send(next.frames[first:])
		}
		if after = next.through; err != nil {
			return err
		}
	}
}

func read(ctx context.Context, frames *store.FrameReader, after int64) (page, error) {
	found, err := frames.Read(ctx, after)
	p := page{after: after, through: found.Cursor, more: found.More}
	for i := 0; i < len(found.Frames) && err == nil; i++ {
		var encoded []byte
		cursor, _ := strconv.ParseInt(found.Frames[i].Cursor, 10, 64) // the store wrote it
		encoded, err = json.Marshal(found.Frames[i])
		p.cursors, p.frames = append(p.cursors, cursor), append(p.frames, encoded)
	}
	return p, err
}

func (h *Hub) join(ctx context.Context, stream int64) *feed {
	h.mu.Lock()
	defer h.mu.Unlock()
	f := h.feeds[stream]
	if f == nil || f.err != nil {
		ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
		var reading sync.WaitGroup
		f = &feed{changed: make(chan struct{}), stop: func() { cancel(); reading.Wait() }}
		h.feeds[stream] = f
		reading.Go(func() { h.fill(ctx, stream, f) })
	}
	f.followers++
	return f
}

func (h *Hub) leave(stream int64, f *feed) {
	h.mu.Lock()
	f.followers--
	last := f.followers == 0
	if last && h.feeds[stream] == f {
		delete(h.feeds, stream)
	}
	h.mu.Unlock()
	if last {
		f.stop()
	}
}

// fill keeps a feed current until a read fails, which ends its followers too.
func (h *Hub) fill(ctx context.Context, stream int64, f *feed) {
	woken, stop := h.store.Watch(store.StreamTopic(stream))
	defer stop()
	frames := h.store.Frames(stream, store.FrameFilter{})
	end, err := store.Get(ctx, h.store, func(r store.Reader) (int64, error) { return r.Cursor(stream) })
	for latest, first := (page{after: end, through: end}), true; ; first = false {
		if first || err != nil || latest.through > latest.after {
			h.mu.Lock()
			f.pages, f.err = append(slices.Clone(f.pages[max(len(f.pages)+1-keptPages, 0):]), latest), err
			close(f.changed)
			f.changed = make(chan struct{})
			h.mu.Unlock()
		}
		if err != nil {
			return
		}
		if soonest := time.Now().Add(readEvery); !latest.more {
			select {
			case <-woken:
				time.Sleep(time.Until(soonest))
			case <-ctx.Done():
			}
		}
		latest, err = read(ctx, frames, latest.through)
	}
}
