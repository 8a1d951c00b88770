package store_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"ringside/spec"
	"ringside/store"
	"ringside/wire"
)

var (
	wholeRuns  = store.FrameFilter{Types: []spec.FrameType{spec.FrameRun}}
	runChanges = store.FrameFilter{Types: []spec.FrameType{spec.FrameRunChange}}
)

// changingRun makes the changes that the scheduler makes to a run.
type changingRun struct {
	run      *store.Run
	attempts []*store.Attempt
	ranks    [][]store.Process // by attempt
}

func (c *changingRun) place(tx *store.Tx, count int, node string) error {
	c.run.Attempt++
	attempt := &store.Attempt{ID: fmt.Sprintf("%d-%d-a", c.run.ID, c.run.Attempt), RunID: c.run.ID, Number: c.run.Attempt, PlacedAt: tx.Now}
	ranks := make([]store.Process, count)
	for i := range ranks {
		ranks[i] = store.Process{AttemptID: attempt.ID, Number: i, Rank: i, Node: node, Slots: []int{i % 8}, Role: wire.RoleTrainer, State: spec.RankPending}
	}
	c.attempts = append(c.attempts, attempt)
	c.ranks = append(c.ranks, ranks)
	return tx.AddAttempt(attempt, nil, ranks)
}

func (c *changingRun) changeAtRandom(tx *store.Tx, random *rand.Rand) error {
	word := fmt.Sprintf("<é %d>", random.IntN(3))
	choice := random.IntN(12)
	switch {
	case choice == 0:
		return c.place(tx, 1+random.IntN(5), "n")
	case choice == 1:
		c.run.Reason = word
	case choice == 2:
		c.run.Warnings = append(c.run.Warnings, spec.Cause{Code: "straggler", Evidence: word})
	case choice == 3:
		c.run.Cause = &spec.Cause{Code: "exit", Rank: new(1)}
		c.run.Fabric = &spec.Fabric{Transport: word}
	case choice == 4:
		c.run.Cause = nil
		c.run.Fabric = nil
	case len(c.attempts) == 0:
	case choice <= 6:
		attempt := c.attempts[random.IntN(len(c.attempts))]
		attempt.Reason = word
		attempt.EndedAt = new(tx.Now)
		attempt.Cause = &spec.Cause{Code: "exit", Evidence: word}
		return tx.SaveAttempt(attempt)
	case choice == 7:
		session := &store.Process{AttemptID: c.attempts[len(c.attempts)-1].ID, Node: "n", ExecSession: &store.ExecSession{}}
		if err := tx.AddExecSession(session); err != nil {
			return err
		}
		return tx.SaveProcess(session)
	default:
		ranks := c.ranks[max(len(c.ranks)-1-random.IntN(4)/3, 0)] // sometimes a late report of the attempt before
		rank := &ranks[random.IntN(len(ranks))]
		rank.State = []string{spec.RankRunning, spec.RankExited, spec.RankLost}[random.IntN(3)]
		rank.PID = random.IntN(3)
		rank.Exit = []*wire.Exit{nil, {Code: 137, Signal: "SIGKILL"}}[random.IntN(2)]
		return tx.SaveProcess(rank)
	}
	return nil
}

// save publishes the run, and returns the frame that holds all of it.
func (c *changingRun) save(t *testing.T, s *store.Store) spec.Frame {
	t.Helper()
	write(t, s, func(tx *store.Tx) error { return tx.SaveRun(c.run) })
	return c.wholeFrame(t, s)
}

func (c *changingRun) wholeFrame(t *testing.T, s *store.Store) spec.Frame {
	t.Helper()
	described := read(t, s, func(r store.Reader) (spec.Run, error) { return r.Describe(c.run) })
	frame := spec.Frame{Cursor: described.Cursor, Type: spec.FrameRun, Run: described.ID}
	described.Cursor = ""
	data, err := json.Marshal(described)
	if err != nil {
		t.Fatal(err)
	}
	frame.Data = data
	return frame
}

func wantFrames(t *testing.T, got, want []spec.Frame) {
	t.Helper()
	if len(got) != len(want) {
		t.Fatalf("got %d frames, want %d", len(got), len(want))
	}
	for i := range want {
		if fmt.Sprintf("%s", got[i]) != fmt.Sprintf("%s", want[i]) {
			t.Fatalf("frame %d is\n%.2000s, want\n%.2000s", i, got[i], want[i])
		}
	}
}

func TestWholeFramesRebuiltFromChangesEqualTheRunAsItWas(t *testing.T) {
	t.Parallel()
	each(t, func(t *testing.T, s *store.Store) {
		seed := rand.Uint64()
		t.Log("seed", seed)
		random := rand.New(rand.NewPCG(seed, 0))
		for _, released := range []int{0, 0, 15} { // how many frames come before an upgrade
			c := &changingRun{run: addRun(t, s)}
			var want []spec.Frame
			for i := range 40 {
				for range random.IntN(4) {
					write(t, s, func(tx *store.Tx) error { return c.changeAtRandom(tx, random) })
				}
				if i < released {
					write(t, s, func(tx *store.Tx) error { return tx.PublishAsReleased(c.run) })
					want = append(want, c.wholeFrame(t, s))
					continue
				}
				want = append(want, c.save(t, s))
			}
			// The run's first frame has the number 1, so want[i] follows the cursor i+1.
			for _, i := range []int{0, random.IntN(40), random.IntN(40), 39} {
				wantFrames(t, replay(t, s, c.run.ID, int64(i+1), store.FrameFilter{}), want[i:])
			}
		}
	})
}

func storedBytes(t *testing.T, s *store.Store, run *store.Run, after int64) (size int) {
	t.Helper()
	for _, frame := range replay(t, s, run.ID, after, runChanges) {
		size += len(frame.Data)
	}
	return size
}

func TestFramesGrowLinearlyWithAttempts(t *testing.T) {
	t.Parallel()
	each(t, func(t *testing.T, s *store.Store) {
		c := &changingRun{run: addRun(t, s)}
		restart := func(times int) int {
			for range times {
				write(t, s, func(tx *store.Tx) error { return c.place(tx, 2, "n") })
				c.save(t, s)
			}
			return storedBytes(t, s, c.run, 0)
		}
		first := restart(30)
		if both := restart(30); both > 2*first {
			t.Errorf("30 attempts stored %d bytes and 60 stored %d; want at most twice as many", first, both)
		}
	})
}

func TestAChangeToOneRankOfManyStoresOnlyThatRank(t *testing.T) {
	t.Parallel()
	each(t, func(t *testing.T, s *store.Store) {
		c := &changingRun{run: addRun(t, s)}
		write(t, s, func(tx *store.Tx) error { return c.place(tx, 500, "n") })
		c.save(t, s)
		for _, number := range []int{7, 400} {
			rank := &c.ranks[0][number]
			rank.State = spec.RankRunning
			write(t, s, func(tx *store.Tx) error { return tx.SaveProcess(rank) })
			c.save(t, s)
		}
		got := string(replay(t, s, c.run.ID, 3, runChanges)[0].Data)
		want := `{"ranks":[{"rank":400,"node":"n","local_rank":0,"slots":[0],"state":"running","exit_code":null}]}`
		if got != want {
			t.Errorf("stored %.500s, want %s", got, want)
		}
	})
}

func TestAWholeFrameIsStoredAgainOnceChangesOutweighIt(t *testing.T) {
	t.Parallel()
	each(t, func(t *testing.T, s *store.Store) {
		c := &changingRun{run: addRun(t, s)}
		var want []spec.Frame
		for range 7 {
			write(t, s, func(tx *store.Tx) error { return c.place(tx, 1000, strings.Repeat("n", 800)) })
			c.run.Spec.RanksPerNode = 1000
			want = append(want, c.save(t, s))
		}
		whole := 0
		for _, frame := range replay(t, s, c.run.ID, 1, runChanges) {
			if frame.Type == spec.FrameRun {
				whole++
			}
		}
		if whole != 1 {
			t.Errorf("%d of 7 large attempts were stored whole, want 1", whole)
		}
		wantFrames(t, replay(t, s, c.run.ID, 5, wholeRuns), want[4:])
	})
}
