package stream

import (
	"context"
	"encoding/json"
	"slices"
	"strconv"
	"sync"
	"time"

	"ringside/spec"
	"ringside/store"
)

const (
	// keptPages is how far a follower may fall behind before it reads for itself.
	keptPages = 8
	// readEvery spaces a busy stream's reads, so that each takes several frames.
	readEvery = 5 * time.Millisecond
)

// page is the selected frames with numbers in (after, through].
type page struct {
	after, through int64
	frames         []encodedFrame
	more, ended    bool // as in [store.Page]
}

type encodedFrame struct {
	cursor int64
	kind   spec.FrameType
	json   []byte
}

func readPage(ctx context.Context, reader *store.FrameReader, after int64) (page, error) {
	found, err := reader.Read(ctx, after)
	if err != nil {
		return page{}, err
	}
	p := page{after: after, through: found.Cursor, more: found.More, ended: found.Ended}
	for _, frame := range found.Frames {
		cursor, _ := strconv.ParseInt(frame.Cursor, 10, 64) // the store wrote it
		encoded, err := json.Marshal(frame)
		if err != nil {
			return page{}, err
		}
		p.frames = append(p.frames, encodedFrame{cursor: cursor, kind: frame.Type, json: encoded})
	}
	return p, nil
}

type feedKey struct {
	stream int64
	filter string // as JSON
}

// feed reads the end of one stream, through one filter, while it has followers.
type feed struct {
	key       feedKey
	followers int // guarded by the hub's lock
	cancel    context.CancelFunc
	reading   sync.WaitGroup

	mu      sync.Mutex
	pages   []page // each starts where the one before ends; never changed in place
	err     error
	changed chan struct{} // closed and replaced with each change
}

// join adds a follower to a feed, and starts the feed if there is none that works.
func (h *Hub) join(ctx context.Context, stream int64, filter store.FrameFilter) (*feed, error) {
	encoded, err := json.Marshal(filter)
	if err != nil {
		return nil, err
	}
	key := feedKey{stream: stream, filter: string(encoded)}

	h.mu.Lock()
	defer h.mu.Unlock()
	f := h.feeds[key]
	if f == nil || f.hasFailed() {
		ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
		f = &feed{key: key, cancel: cancel, changed: make(chan struct{})}
		h.feeds[key] = f
		f.reading.Go(func() { f.fail(f.fill(ctx, h.store, filter)) })
	}
	f.followers++
	return f, nil
}

// leave stops a feed when its last follower has gone.
func (h *Hub) leave(f *feed) {
	h.mu.Lock()
	f.followers--
	last := f.followers == 0
	if last && h.feeds[f.key] == f {
		delete(h.feeds, f.key)
	}
	h.mu.Unlock()
	if last {
		f.cancel()
		f.reading.Wait()
	}
}

// fill keeps the feed current until a read fails or ctx ends.
func (f *feed) fill(ctx context.Context, s *store.Store, filter store.FrameFilter) error {
	woken, stop := s.Watch(store.StreamTopic(f.key.stream))
	defer stop()
	end, err := store.Get(ctx, s, func(r store.Reader) (int64, error) { return r.Cursor(f.key.stream) })
	if err != nil {
		return err
	}
	latest := page{after: end, through: end}
	f.add(latest)

	reader := s.Frames(f.key.stream, filter)
	for {
		if !latest.more {
			soonest := time.Now().Add(readEvery)
			select {
			case <-woken:
				time.Sleep(time.Until(soonest))
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		latest, err = readPage(ctx, reader, latest.through)
		if err != nil {
			return err
		}
		if latest.through > latest.after {
			f.add(latest)
		}
	}
}

func (f *feed) add(p page) {
	f.mu.Lock()
	defer f.mu.Unlock()
	kept := f.pages[max(len(f.pages)+1-keptPages, 0):]
	f.pages = append(slices.Clone(kept), p)
	f.wake()
}

// fail ends the feed's followers with an error.
func (f *feed) fail(err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.err = err
	f.wake()
}

func (f *feed) wake() {
	close(f.changed)
	f.changed = make(chan struct{})
}

// current returns the feed's pages, and a channel that is closed when it has others.
func (f *feed) current() (pages []page, changed <-chan struct{}, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.pages, f.changed, f.err
}

func (f *feed) hasFailed() bool {
	_, _, err := f.current()
	return err != nil
}
