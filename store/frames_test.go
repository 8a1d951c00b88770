package store_test

import (
	"testing"

	"ringside/spec"
	"ringside/store"
)

// replay reads a stream from a cursor to its end.
func replay(t *testing.T, s *store.Store, stream, after int64, filter store.FrameFilter) []spec.Frame {
	t.Helper()
	var frames []spec.Frame
	reader := s.Frames(stream, filter)
	for {
		page, err := reader.Read(t.Context(), after)
		if err != nil {
			t.Fatal(err)
		}
		frames = append(frames, page.Frames...)
		if !page.More {
			return frames
		}
		after = page.Cursor
	}
}
