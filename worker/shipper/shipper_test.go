package shipper

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"ringside/spec"
	"ringside/wire"
	"ringside/worker/spool"
)

// server keeps batches by the protocol's rule. Tests run in a synctest bubble, so pauses cost no time.
type server struct {
	t      *testing.T
	pause  time.Duration
	stored wire.Resume
	bodies []wire.BatchBody
	// summaries has those that were stored.
	summaries   []string
	beforeProbe bool
	// fault, if set, is called before and after a batch is stored.
	fault func() (wire.Receipt, error)
}

func (*server) TakesBatches() bool { return true }

func (s *server) TakesProbe() bool { return !s.beforeProbe }

func (*server) SendOutput(context.Context, []wire.Output) ([]wire.Ack, error) {
	panic("raw output was sent to a server that takes batches")
}

func (s *server) SendBatch(_ context.Context, _ string, frame []byte) (wire.Receipt, error) {
	batch, err := wire.DecodeBatch(frame)
	if err != nil {
		s.t.Error(err)
	}
	if batch.Version != s.stored.Version+1 {
		return wire.Receipt{Resume: new(s.stored)}, nil
	}
	if receipt, err := s.strike(); err != nil || receipt.Retry {
		return receipt, err
	}
	var body wire.BatchBody
	if err := wire.Unpack(batch.Body, &body); err != nil {
		s.t.Error(err)
	}
	s.bodies = append(s.bodies, body)
	if batch.Summary != nil {
		s.summaries = append(s.summaries, string(batch.Summary))
	}
	s.stored = wire.Resume{Version: batch.Version, Progress: batch.Progress}
	return s.strike()
}

func (s *server) strike() (wire.Receipt, error) {
	if s.fault == nil {
		return wire.Receipt{Pause: s.pause}, nil
	}
	return s.fault()
}

func (s *server) pieces() (pieces []wire.Piece) {
	for _, body := range s.bodies {
		pieces = append(pieces, body.Pieces...)
	}
	return pieces
}

// open starts a worker's shipper on a spool. It ships until stop is called, or the test ends.
func open(t *testing.T, dir string, ranks int) (source *Source, connect func(*server) (stop func())) {
	s := New("node", slog.New(slog.DiscardHandler))
	source = s.Open("attempt", dir)
	allocation := &wire.Allocation{Spec: spec.Spec{Kind: spec.KindCommand, Launch: spec.LaunchPerRank, Nodes: 1, RanksPerNode: ranks}}
	for rank := range ranks {
		allocation.Processes = append(allocation.Processes, wire.Process{ID: rank, Rank: rank})
	}
	source.Describe(allocation)
	return source, func(to *server) func() {
		ctx, cancel := context.WithCancel(t.Context())
		go func() { _ = s.Ship(ctx, to) }()
		synctest.Wait()
		return func() {
			cancel()
			synctest.Wait()
		}
	}
}

func logOf(t *testing.T, dir string, process int, limits spool.Limits) func(string) {
	w := spool.NewWriter(spool.Dir(dir, process, wire.StreamLog), limits)
	t.Cleanup(w.Close)
	return func(text string) {
		if err := w.Append([]byte(text)); err != nil {
			t.Fatal(err)
		}
	}
}

var unlimited = spool.Limits{Segment: spool.SegmentBytes}

func finish(t *testing.T, source *Source) {
	t.Helper()
	source.Finish()
	if err := source.Wait(t.Context()); err != nil {
		t.Fatal(err)
	}
}

func TestQuietProcessIsNotStarvedByLoudOnes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const loud = 6
		dir, to := t.TempDir(), &server{t: t}
		source, connect := open(t, dir, loud+1)
		for process := range loud {
			logOf(t, dir, process, unlimited)(strings.Repeat("x", 2*batchBytes))
			source.Wrote(process)
		}
		logOf(t, dir, loud, unlimited)("quiet")
		source.Wrote(loud)
		connect(to)
		if first := to.bodies[0].Pieces; len(first) != loud+1 || string(first[loud].Data) != "quiet" {
			t.Errorf("the first batch has %d pieces, want %d with the quiet process's last", len(first), loud+1)
		}
	})
}

func TestHalfACharacterWaitsUnlessNothingCanFollow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir, to := t.TempDir(), &server{t: t}
		source, connect := open(t, dir, 1)
		// The head and the whole both end within a euro sign.
		logOf(t, dir, 0, spool.Limits{Segment: 4, Head: 4, Tail: 4})("ab€...cd€"[:12])
		source.Wrote(0)
		connect(to)
		texts := func() (texts []string) {
			for _, piece := range to.pieces() {
				texts = append(texts, string(piece.Data))
			}
			return texts
		}
		if want := []string{"ab", "cd"}; !slices.Equal(texts(), want) {
			t.Errorf("while the process runs, the pieces are %q, want %q", texts(), want)
		}
		finish(t, source)
		if want := []string{"ab", "cd", "€"[:2]}; !slices.Equal(texts(), want) {
			t.Errorf("at its end, the pieces are %q, want %q", texts(), want)
		}
	})
}

func TestUnreadableOutputIsAnErrorRatherThanAWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		source, connect := open(t, dir, 1)
		if err := os.WriteFile(filepath.Dir(spool.Dir(dir, 0, wire.StreamLog)), nil, 0o600); err != nil {
			t.Fatal(err)
		}
		source.Wrote(0)
		source.Finish()
		connect(&server{t: t})
		if source.Wait(t.Context()) == nil {
			t.Error("the allocation drained without an error")
		}
	})
}

func TestOutputGoesAtOnceWhenQuietAndOnceAPauseWhenBusy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir, to := t.TempDir(), &server{t: t, pause: time.Second}
		source, connect := open(t, dir, 1)
		connect(to)
		say := logOf(t, dir, 0, unlimited)
		say("first\n")
		source.Wrote(0)
		synctest.Wait()
		if len(to.bodies) != 1 {
			t.Fatalf("the first line made %d batches at once, want 1", len(to.bodies))
		}
		for range 350 {
			time.Sleep(10 * time.Millisecond)
			say("more\n")
			source.Wrote(0)
		}
		synctest.Wait()
		if len(to.bodies) != 4 {
			t.Errorf("3.5 s of lines made %d batches, want 4", len(to.bodies))
		}
		ended := time.Now()
		finish(t, source)
		if waited := time.Since(ended); waited != 0 {
			t.Errorf("the last batch waited %v, want no wait", waited)
		}
	})
}

func TestEachByteAndPointIsStoredOnceThroughLostAnswersAndRestarts(t *testing.T) {
	for seed := range uint64(20) {
		synctest.Test(t, func(t *testing.T) {
			const steps = 60
			dir, random, faults := t.TempDir(), rand.New(rand.NewPCG(seed, 1)), rand.New(rand.NewPCG(seed, 2))
			to := &server{t: t, fault: func() (wire.Receipt, error) {
				if faults.IntN(8) == 0 {
					return wire.Receipt{}, errors.New("the connection broke")
				}
				return wire.Receipt{Retry: faults.IntN(8) == 0}, nil
			}}
			var log string
			var want []int64
			for step := range int64(steps) {
				log += fmt.Sprintf("step %d loss 0.5\n", step)
				want = append(want, step)
			}
			say := logOf(t, dir, 0, unlimited)
			source, connect := open(t, dir, 1)
			stop := connect(to)
			for rest := log; rest != ""; {
				cut := min(1+random.IntN(40), len(rest))
				say(rest[:cut])
				rest = rest[cut:]
				if random.IntN(6) == 0 {
					stop()
					source, connect = open(t, dir, 1)
					stop = connect(to)
				}
				source.Wrote(0)
				time.Sleep(time.Second)
				synctest.Wait()
			}
			finish(t, source)

			var stored string
			for _, piece := range to.pieces() {
				stored += string(piece.Data)
			}
			if stored != log {
				t.Errorf("seed %d: the log is %q, want %q", seed, stored, log)
			}
			var got []int64
			for _, body := range to.bodies {
				for _, series := range body.Series {
					got = append(got, series.Steps...)
				}
			}
			if !slices.Equal(got, want) {
				t.Errorf("seed %d: the loss has the steps %v, want %v", seed, got, want)
			}
		})
	}
}

func TestOnlyTheLatestSummaryGoesAloneAndWithinThePause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		to := &server{t: t, pause: time.Second}
		source, connect := open(t, t.TempDir(), 1)
		connect(to)
		for _, summary := range []string{"first", "second"} {
			source.Summarize([]byte(summary))
			synctest.Wait()
		}
		if want := []string{"first"}; !slices.Equal(to.summaries, want) {
			t.Errorf("before the pause is over the server has %q, want %q", to.summaries, want)
		}
		source.Summarize([]byte("third"))
		time.Sleep(5 * time.Second)
		synctest.Wait()
		if want := []string{"first", "third"}; !slices.Equal(to.summaries, want) {
			t.Errorf("after it the server has %q, want %q", to.summaries, want)
		}
	})
}

func TestTheLastSummaryIsStoredBeforeTheOutputCountsAsDrained(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		progress, _ := wire.Pack([]wire.StreamProgress{})
		answers := []wire.Receipt{{Retry: true}, {Retry: true}, {}, {}}
		// The server has batches of an earlier worker, and then cannot store for a while.
		to := &server{t: t, stored: wire.Resume{Version: 7, Progress: progress}, fault: func() (wire.Receipt, error) {
			answer := answers[0]
			answers = answers[1:]
			return answer, nil
		}}
		source, connect := open(t, t.TempDir(), 1)
		source.Summarize([]byte("last"))
		connect(to)
		finish(t, source)
		if want := []string{"last"}; !slices.Equal(to.summaries, want) {
			t.Errorf("the server has %q, want %q", to.summaries, want)
		}
	})
}

func TestAnOlderServerGetsNothingOfTheProbe(t *testing.T) {
	for beforeProbe, want := range map[bool]int{false: 1, true: 0} {
		synctest.Test(t, func(t *testing.T) {
			dir, to := t.TempDir(), &server{t: t, beforeProbe: beforeProbe}
			source, connect := open(t, dir, 1)
			steps := spool.NewWriter(spool.Dir(dir, 0, wire.StreamProbe), unlimited)
			defer steps.Close()
			if err := steps.Append([]byte(`{"steps": [1], "run": {"lr": [0.1]}}` + "\n")); err != nil {
				t.Fatal(err)
			}
			logOf(t, dir, 0, unlimited)("hello\n")
			source.Wrote(0)
			source.Summarize([]byte("summary"))
			connect(to)
			finish(t, source)
			if got := len(to.bodies[0].ProbeSeries); got != want {
				t.Errorf("older: %v; the server has %d of the probe's series, want %d", beforeProbe, got, want)
			}
			if got := len(to.summaries); got != want {
				t.Errorf("older: %v; the server has %d summaries, want %d", beforeProbe, got, want)
			}
		})
	}
}
