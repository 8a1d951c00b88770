// Package stream follows a stream of frames. Frames are always read from the
// database, so replay and live delivery are one path, and a slow follower costs
// the writers nothing.
package stream

import (
	"context"

	"ringside/spec"
	"ringside/store"
)

// pageFrames bounds what one follower holds in memory.
const pageFrames = 64

// Follow calls send with every frame after a cursor, in order, until send fails or ctx ends.
func Follow(ctx context.Context, s *store.Store, stream, after int64, send func(spec.Frame) error) error {
	changed, stop := s.Watch(store.StreamTopic(stream))
	defer stop()
	for {
		page, err := store.Get(ctx, s, func(r store.Reader) (store.Page, error) { return r.Frames(stream, after, pageFrames) })
		if err != nil {
			return err
		}
		for _, frame := range page.Frames {
			if err := send(frame); err != nil {
				return err
			}
		}
		if after = page.Cursor; page.More {
			continue
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
