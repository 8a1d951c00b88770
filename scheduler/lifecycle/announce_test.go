package lifecycle_test

import (
	"strings"
	"testing"
	"time"

	"ringside/internal/testenv/testdb"
	"ringside/spec"
)

// wantEvents takes what the webhook has yet to be told. Each event must start as its want does, with its type and then its text.
func (p *probedRun) wantEvents(want ...string) []spec.Event {
	p.Helper()
	events := p.takeEvents()
	var got []string
	for _, event := range events {
		got = append(got, event.Type+" "+strings.TrimPrefix(event.Text, "run 1 () "))
	}
	matches := len(got) == len(want)
	for i := 0; matches && i < len(want); i++ {
		matches = strings.HasPrefix(got[i], want[i])
	}
	if !matches {
		p.Fatalf("the webhook is told %q, want %q", got, want)
	}
	return events
}

func TestAHangThatEndsAnAttemptIsAnnouncedWithItsRestart(t *testing.T) {
	t.Parallel()
	p := startProbed(t, testdb.SQLite(t), "hang_timeout: 10s", "max_restarts: 1")
	for range 12 {
		p.hang(3, time.Minute)
		p.tick()
	}
	p.end(obey)
	events := p.wantEvents("run.hang hangs: hang on rank 3 (b): 3 ranks wait in all_reduce", "run.restarted starts again after attempt 1: restart 1 of 1")
	if restart := events[1]; !strings.Contains(restart.Text, "rank 3 (b): 3 ranks wait") || brief(restart.Cause) != "hang 3 b #1" {
		t.Errorf("the restart has the text %q and the cause %q, want the hang of rank 3 in both", restart.Text, brief(restart.Cause))
	}
}

func TestAHangIsAnnouncedOnceWhoeverLeadsAndHoweverItEnds(t *testing.T) {
	t.Parallel()
	testdb.Each(t, func(t *testing.T, location string) {
		p := startProbed(t, location, "hang_timeout: 10m")
		p.hang(3, 6*time.Minute)
		p.tick()
		p.wantEvents("run.hang hangs: hang on rank 3 (b)")
		p.train()
		p.tick()
		p.hang(1, 6*time.Minute)
		p.tick()
		p.wantEvents("run.hang hangs: hang on rank 1 (a)")

		p.round = p.RankWatch() // a new leader's
		for range 12 {
			p.hang(1, 11*time.Minute)
			p.tick()
		}
		p.end(obey)
		p.wantCause("hang 1 a #1")
		p.wantEvents("run.ended failed")
	})
}

func TestAFlappingStragglerIsAnnouncedOnceForEachRank(t *testing.T) {
	t.Parallel()
	p := startProbed(t, testdb.SQLite(t))
	for _, rank := range []int{3, 1, 3, 1} {
		p.pass(time.Minute)
		p.slow(rank)
		p.tick()
	}
	p.wantEvents("run.straggler is slowed: straggler on rank 3 (b): ", "run.straggler is slowed: straggler on rank 1 (a): ")
}

func TestACrashLoopSaysThatItFallsSilentAndStillAnnouncesItsEnd(t *testing.T) {
	t.Parallel()
	p := startProbed(t, testdb.SQLite(t), "max_restarts: 7")
	for p.end(crash).State == spec.Queued {
		p.place()
	}
	const restarted = "run.restarted starts again after attempt "
	events := p.wantEvents(restarted+"1", restarted+"2", restarted+"3", restarted+"4", restarted+"5", "run.ended failed")
	if text := events[4].Text; !strings.Contains(text, "sends no more run.restarted") {
		t.Errorf("the last restart has the text %q, want it to say that more are left out", text)
	}
}

func TestEveryNaNAndEveryLongHangIsAnnounced(t *testing.T) {
	t.Parallel()
	p := startProbed(t, testdb.SQLite(t), "max_restarts: 6", "on_nonfinite: fail")
	for range 6 {
		p.hang(3, 6*time.Minute)
		p.tick()
		p.train()
		p.nan(2)
		p.end(succeed)
		if got := p.events(); !strings.HasPrefix(got, "run.hang run.nonfinite") {
			t.Fatalf("of attempt %d the webhook is told %q, want the hang and the NaN", p.current().Attempt, got)
		}
		p.place()
	}
}
