package shipper

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"testing"

	"ringside/wire"
	"ringside/worker/spool"
)

// connect ships until the test ends. Each call of next acknowledges one frame and returns it.
func connect(t *testing.T, s *Shipper) (next func() []wire.Output) {
	frames, acks := make(chan []wire.Output), make(chan []wire.Ack)
	ended := make(chan error)
	go func() { ended <- s.Ship(t.Context(), frames, acks) }()
	t.Cleanup(func() {
		if err := <-ended; !errors.Is(err, context.Canceled) {
			t.Error(err)
		}
	})
	return func() []wire.Output {
		frame := <-frames
		var answer []wire.Ack
		for _, output := range frame {
			output.Offset += int64(len(output.Data))
			answer = append(answer, output.Position)
		}
		acks <- answer
		return frame
	}
}

func write(t *testing.T, source *Source, process int, limits spool.Limits, data []byte) {
	w := spool.NewWriter(spool.Dir(source.dir, process, wire.StreamLog), limits)
	defer w.Close()
	if err := w.Append(data); err != nil {
		t.Fatal(err)
	}
	source.Wrote(process)
}

func TestQuietProcessIsNotStarvedByLoudOnes(t *testing.T) {
	s := New(slog.New(slog.DiscardHandler))
	source, limits := s.Open("a", t.TempDir()), spool.Limits{Segment: spool.SegmentBytes}
	const loud = 6
	for process := range loud {
		write(t, source, process, limits, make([]byte, 2*frameBytes))
	}
	write(t, source, loud, limits, []byte("quiet"))
	if frame := connect(t, s)(); len(frame) != loud+1 || string(frame[loud].Data) != "quiet" {
		t.Errorf("the first frame has %d entries", len(frame))
	}
}

func TestHalfACharacterWaitsUnlessNothingCanFollow(t *testing.T) {
	s := New(slog.New(slog.DiscardHandler))
	source := s.Open("a", t.TempDir())
	// The head and the whole both end within a euro sign.
	write(t, source, 0, spool.Limits{Segment: 4, Head: 4, Tail: 4}, []byte("ab€...cd€")[:12])
	next := connect(t, s)
	for i, want := range []string{"ab", "cd", "€"[:2]} {
		if i == 2 {
			source.Finish()
		}
		if frame := next(); len(frame) != 1 || !bytes.Equal(frame[0].Data, []byte(want)) {
			t.Fatalf("frame %d is %+v; want %q", i, frame, want)
		}
	}
	if err := source.Wait(t.Context()); err != nil {
		t.Error(err)
	}
}

func TestUnreadableOutputIsAnErrorRatherThanAWait(t *testing.T) {
	s := New(slog.New(slog.DiscardHandler))
	source := s.Open("a", t.TempDir())
	if err := os.WriteFile(filepath.Dir(spool.Dir(source.dir, 0, wire.StreamLog)), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	source.Wrote(0)
	source.Finish()
	connect(t, s)
	if source.Wait(context.Background()) == nil {
		t.Error("the share drained without an error")
	}
}
