package lifecycle_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"ringside/internal/testenv/testdb"
	"ringside/scheduler/lifecycle"
	"ringside/spec"
	"ringside/store"
	"ringside/wire"
)

func TestAHangIsAWarningUntilTheRanksMoveOn(t *testing.T) {
	t.Parallel()
	testdb.Each(t, func(t *testing.T, location string) {
		p := startProbed(t, location)
		p.hang(3, 2*time.Second)
		p.tick()
		p.wantWarnings("")
		p.hang(3, 9*time.Second)
		p.tick()
		p.wantWarnings("hang 3 b #1")
		p.mismatch(1, 10*time.Second)
		p.tick()
		p.wantWarnings("collective-mismatch 1 a #1")
		p.train()
		p.tick()
		p.wantWarnings("")
		p.wantState(spec.Running)
	})
}

func TestALongHangIsRewrittenRarelyAndAnnouncedOnce(t *testing.T) {
	t.Parallel()
	p := startProbed(t, testdb.SQLite(t))
	before := p.frames()
	for waited := 10 * time.Second; waited <= 10*time.Minute; waited += 5 * time.Second {
		p.pass(4 * time.Second)
		p.hang(3, waited)
		p.tick()
		if waited == 4*time.Minute && p.events() != "" {
			t.Error("the webhook was told of a hang that may be an evaluation")
		}
	}
	if frames := p.frames() - before; frames < 5 || frames > 20 {
		t.Errorf("119 looks made %d frames, want from 5 to 20", frames)
	}
	if got := p.events(); got != spec.EventRunHang {
		t.Errorf("the webhook is told %q, want one %s", got, spec.EventRunHang)
	}
	p.wantState(spec.Running)
}

func TestAHangIsNotWithdrawnForLackOfNews(t *testing.T) {
	t.Parallel()
	p := startProbed(t, testdb.SQLite(t))
	p.hang(3, 9*time.Second)
	p.tick()
	p.pass(time.Minute)
	p.round(t.Context())
	p.wantWarnings("hang 3 b #1")
}

func TestHangTimeoutFailsTheAttemptWithTheCulpritUnderEveryLaunch(t *testing.T) {
	t.Parallel()
	for launch, process := range map[string]int{spec.LaunchPerRank: 3, spec.LaunchPerNode: 1, spec.LaunchLeader: 0} {
		t.Run(launch, func(t *testing.T) {
			p := startProbed(t, testdb.SQLite(t), "hang_timeout: 3s", "launch: "+launch)
			for waited := range 4 {
				p.wantState(spec.Running)
				p.hang(3, time.Duration(waited)*time.Second)
				p.tick()
			}
			if assigned := p.assigned(); !assigned.Stop || !assigned.Stalled {
				t.Fatalf("the node is told stop: %v and stalled: %v, want both", assigned.Stop, assigned.Stalled)
			}
			cause := p.end(obey).Cause
			p.wantCause("hang 3 b #1")
			if !strings.Contains(cause.Advice, "raise the timeout") {
				t.Errorf("the advice is %q, want that for a hang which ended its attempt", cause.Advice)
			}
			if *cause.Rank != process {
				t.Errorf("the cause names process %d, want %d", *cause.Rank, process)
			}
		})
	}
}

func TestLeaderLooksMoreOftenOnlyAroundTheHangTimeout(t *testing.T) {
	t.Parallel()
	p := startProbed(t, testdb.SQLite(t), "hang_timeout: 30s")
	// No time passes, so the ranks are still given time to settle, and the attempt goes on.
	for waited, want := range map[time.Duration]time.Duration{
		20 * time.Second:         time.Second,
		29500 * time.Millisecond: 200 * time.Millisecond,
		time.Minute:              time.Second,
	} {
		p.hang(3, waited)
		p.send()
		if got := p.round(p.Context()); got != want {
			t.Errorf("after a wait of %v the leader rests for %v, want %v", waited, got, want)
		}
	}
}

func TestHangTimeoutWaitsWhileAProfileIsAwaited(t *testing.T) {
	t.Parallel()
	for name, endProfile := range map[string]func(*probedRun){
		"its trace is written": func(p *probedRun) { p.ranks[3].Profile = &wire.ProfileProgress{Number: 1, Artifact: "trace"} },
		"its time is over":     func(p *probedRun) { p.pass(4 * time.Second) },
	} {
		t.Run(name, func(t *testing.T) {
			p := startProbed(t, testdb.SQLite(t), "hang_timeout: 1s")
			p.write(func(tx *store.Tx) error {
				attempt := must(tx.Attempt(p.id))
				attempt.Asks.Profile = &wire.ProfileAsk{Number: 1, WorldRanks: []int{3}}
				attempt.Asks.ProfileUntil = store.Time(p.clock.now.Load()).Add(5 * time.Second)
				return tx.SaveAsks(attempt)
			})
			p.hang(3, 9*time.Second)
			p.tick()
			p.tick()
			p.wantState(spec.Running)
			endProfile(p)
			p.tick()
			p.wantState(spec.Stopping)
		})
	}
}

func TestHangTimeoutIsForgivenIfTheRanksEndedWellMeanwhile(t *testing.T) {
	t.Parallel()
	p := startProbed(t, testdb.SQLite(t), "hang_timeout: 1s")
	p.hang(3, 9*time.Second)
	p.tick()
	p.tick()
	p.wantState(spec.Stopping)
	p.end(succeed)
	p.wantState(spec.Succeeded)
	p.wantWarnings("")
}

func TestHangTimeoutWaitsForAnyoneWhoWasOutOfTouch(t *testing.T) {
	t.Parallel()
	for name, loseTouch := range map[string]func(*probedRun){
		"a paused server": func(p *probedRun) { p.pass(time.Minute) },
		"a silent node": func(p *probedRun) {
			p.hangWithout(0, 30)
		},
		"a disconnected node": func(p *probedRun) {
			must(0, p.registry.Disconnect(p.Context(), "b", p.Store.Now()))
			p.hang(3, time.Minute)
			p.tick()
			must(0, p.registry.Register(p.Context(), wire.Hello{Name: "b", Device: spec.DeviceCPU, Slots: 2}))
		},
	} {
		t.Run(name, func(t *testing.T) {
			p := startProbed(t, testdb.SQLite(t), "hang_timeout: 3s")
			for range 5 {
				p.tick()
			}
			loseTouch(p)
			p.hang(3, time.Minute)
			for range 3 {
				p.tick()
				p.wantState(spec.Running)
			}
			p.tick()
			p.wantState(spec.Stopping)
		})
	}
}

func TestWhatAnAttemptsEndDoesToAStandingHang(t *testing.T) {
	t.Parallel()
	failFor := func(code string) func(*probedRun) {
		return func(p *probedRun) {
			must(0, p.FailAttempt(p.Context(), p.id, spec.Cause{Code: code}))
			p.train() // so that only the warning knows the culprit
			p.end(obey)
		}
	}
	for name, test := range map[string]struct {
		keys            []string
		end             func(*probedRun)
		cause, warnings string
	}{
		"success":    {nil, func(p *probedRun) { p.end(succeed) }, "none", ""},
		"time limit": {nil, failFor(spec.CauseTimeLimit), "time-limit #1", "hang 3 b #1"},
		"stall":      {nil, failFor(spec.CauseStalled), "stalled 3 b #1", ""},
		"restart":    {[]string{"max_restarts: 1"}, failFor(spec.CauseNodeLost), "none", ""},
		"crash":      {nil, func(p *probedRun) { p.end(crash) }, "exit 0 a #1", "hang 3 b #1"},
		"cancel": {nil, func(p *probedRun) {
			must(p.Cancel(p.Context(), p.runID, "cancelled", false))
			p.train()
			p.tick()
			p.end(obey)
		}, "none", "hang 3 b #1"},
	} {
		t.Run(name, func(t *testing.T) {
			p := startProbed(t, testdb.SQLite(t), test.keys...)
			p.hang(3, 9*time.Second)
			p.tick()
			test.end(p)
			p.wantCause(test.cause)
			p.wantWarnings(test.warnings)
		})
	}
}

const glooTimeout = "RuntimeError: [gloo/transport/tcp/unbound_buffer.cc:81] Timed out waiting 5000ms for recv operation to complete\n"

func TestAFrameworksTimeoutGetsTheCulpritFromTheLastSummaries(t *testing.T) {
	t.Parallel()
	testdb.Each(t, func(t *testing.T, location string) {
		p := startProbed(t, location)
		p.print(p.attempt, glooTimeout)
		p.hang(3, 5*time.Second)
		evidence := p.end(crash).Cause.Evidence
		p.wantCause("collective-timeout 3 b #1")
		if !strings.Contains(evidence, "Timed out waiting 5000ms") {
			t.Errorf("the evidence %q lacks the framework's words", evidence)
		}
	})
}

func TestTheWatchdogsOddRankGivesWayToTheProbesCulprit(t *testing.T) {
	t.Parallel()
	const line = "[rank%d]: [Rank %[1]d] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=7, OpType=%s)\n"
	for waited, want := range map[time.Duration]string{0: "collective-mismatch 0 a #1", 5 * time.Second: "collective-timeout 3 b #1"} {
		p := startProbed(t, testdb.SQLite(t), "launch: per_node")
		p.print(p.attempt, fmt.Sprintf(line, 0, "BROADCAST")+fmt.Sprintf(line, 1, "ALLREDUCE")+fmt.Sprintf(line, 2, "ALLREDUCE"))
		p.hang(3, waited)
		p.end(crash)
		p.wantCause(want)
	}
}

func TestACrashThatComesFromAMismatchNamesTheOddRank(t *testing.T) {
	t.Parallel()
	p := startProbed(t, testdb.SQLite(t))
	p.hang(3, 9*time.Second)
	p.tick()
	p.mismatch(2, 0)
	p.end(crash)
	p.wantCause("collective-mismatch 2 b #1")
}

func TestAStragglerStaysUntilAnotherTakesItsPlace(t *testing.T) {
	t.Parallel()
	p := startProbed(t, testdb.SQLite(t), "max_restarts: 1")
	p.slow(2)
	p.tick()
	p.wantWarnings("straggler 2 b #1")
	before := p.frames()
	for range 12 {
		p.tick()
	}
	p.slow(-1)
	p.tick()
	if frames := p.frames() - before; frames != 0 {
		t.Errorf("it was written %d more times, want 0", frames)
	}
	p.slow(1)
	p.tick()
	p.wantWarnings("straggler 1 a #1")

	p.end(crash)
	p.place()
	p.wantWarnings("straggler 1 a #1")
	p.slow(3)
	p.tick()
	p.wantWarnings("straggler 3 b #2")
}

func TestAShortRunsLastSummariesAreJudged(t *testing.T) {
	t.Parallel()
	for policy, want := range map[string]struct{ cause, warnings string }{
		spec.NonfiniteContinue: {"none", "probe-off #1, nonfinite-gradient 2 b #1"},
		spec.NonfiniteFail:     {"nonfinite-gradient 2 b #1", "probe-off #1"},
	} {
		t.Run(policy, func(t *testing.T) {
			p := startProbed(t, testdb.SQLite(t), "on_nonfinite: "+policy)
			p.off = map[string]string{"timing": "TypeError"}
			p.nan(2)
			p.end(succeed)
			p.wantCause(want.cause)
			p.wantWarnings(want.warnings)
			if got := p.events(); got != "run.nonfinite run.ended" {
				t.Errorf("the webhook is told %q, want the NaN and the end", got)
			}
		})
	}
}

func TestTheProbesNaNIsTheCauseWhicheverCameFirst(t *testing.T) {
	t.Parallel()
	printLoss := func(p *probedRun) {
		p.print(p.attempt, "step 6 loss nan\n")
		p.report(false, func(int) *wire.Exit { return nil })
	}
	judge := func(p *probedRun) {
		p.nan(3)
		p.tick()
	}
	for name, order := range map[string][]func(*probedRun){"the log": {printLoss, judge}, "the probe": {judge, printLoss}} {
		for _, launch := range []string{spec.LaunchPerRank, spec.LaunchPerNode} {
			t.Run(name+"/"+launch+"/fail", func(t *testing.T) {
				p := startProbed(t, testdb.SQLite(t), "on_nonfinite: fail", "launch: "+launch)
				order[0](p)
				p.wantState(spec.Stopping)
				if got, want := p.assigned().Linger, name == "the log"; got != want {
					t.Errorf("the node is told to linger: %v, want %v", got, want)
				}
				order[1](p)
				tensor := p.end(obey).Cause.Tensor
				p.wantCause("nonfinite-gradient 3 b #1")
				if tensor != "fc.weight" {
					t.Errorf("the cause names the tensor %q, want fc.weight", tensor)
				}
			})
		}
		t.Run(name+"/continue", func(t *testing.T) {
			p := startProbed(t, testdb.SQLite(t))
			order[0](p)
			order[1](p)
			p.wantState(spec.Running)
			if name == "the log" {
				p.wantWarnings("nonfinite-loss #1, nonfinite-gradient 3 b #1")
			} else {
				p.wantWarnings("nonfinite-gradient 3 b #1, nonfinite-loss #1")
			}
		})
	}
}

func TestAPrintedNaNNamesNobodyWhileProbesCheckTheGradients(t *testing.T) {
	t.Parallel()
	for checkedStep, wantName := range map[int64]bool{0: true, 10: false} {
		p := startProbed(t, testdb.SQLite(t))
		for rank := range p.ranks {
			p.ranks[rank].CheckedStep = checkedStep
		}
		p.tick()
		p.print(p.attempt, "step 11 loss nan\n")
		p.report(false, func(int) *wire.Exit { return nil })
		if warnings := p.current().Warnings; len(warnings) != 1 || (warnings[0].WorldRank != nil) != wantName {
			t.Errorf("with %d steps checked, got %+v, want one warning that names a rank: %v", checkedStep, warnings, wantName)
		}
	}
}

func TestNoLogRevisesTheProbesNaNAndItIsWrittenOnce(t *testing.T) {
	t.Parallel()
	p := startProbed(t, testdb.SQLite(t), "launch: per_node")
	p.off = map[string]string{"timing": "TypeError"}
	p.nan(3)
	p.tick()
	before := p.frames()
	p.record(p.attempt, store.Fact{Warnings: []spec.Cause{{Code: spec.CauseNonfiniteGradient, Rank: new(0), Step: new(int64(6))}}})
	p.report(false, func(int) *wire.Exit { return nil })
	p.tick()
	p.wantWarnings("nonfinite-gradient 3 b #1, probe-off #1")
	if frames := p.frames() - before; frames != 0 {
		t.Errorf("the run was written %d more times, want 0", frames)
	}
}

func TestAProcessThatStartsRanksByItselfDoesNotLendThemItsNumber(t *testing.T) {
	t.Parallel()
	p := startProbed(t, testdb.SQLite(t), "on_nonfinite: fail")
	p.nan(3)
	p.ranks[3].Process = new(2)
	p.tick()
	p.end(obey)
	p.wantCause("nonfinite-gradient 3 b #1")
}

func TestARunThatReliesOnTheProbeIsWarnedOfAnOldWorker(t *testing.T) {
	t.Parallel()
	for key, want := range map[string]string{"hang_timeout: 1m": "old-worker #2", "name: plain": ""} {
		t.Run(key, func(t *testing.T) {
			p := startProbed(t, testdb.SQLite(t), "max_restarts: 1", key)
			p.end(crash)
			must(0, p.registry.Register(t.Context(), wire.Hello{Name: "b", Revision: wire.RevisionBatches, Device: spec.DeviceCPU, Slots: 2}))
			p.place()
			p.wantWarnings(want)
		})
	}
}

func TestJudgingTakesAboutATenthOfACoreAndSmallRunsDoNotWaitForLargeOnes(t *testing.T) {
	const small, large = 200 * time.Microsecond, 300 * time.Millisecond
	for _, counts := range []struct{ small, large int }{{1, 0}, {0, 1}, {100, 1}, {5000, 0}, {5000, 20}} {
		total := time.Duration(counts.small)*small + time.Duration(counts.large)*large
		period := func(cost time.Duration) time.Duration {
			return max(time.Second, lifecycle.RestAfter(cost, total, counts.small+counts.large))
		}
		cores := float64(counts.small)*small.Seconds()/period(small).Seconds() + float64(counts.large)*large.Seconds()/period(large).Seconds()
		if cores > 0.2 {
			t.Errorf("%+v attempts take %.2f cores, want about 0.1", counts, cores)
		}
		if counts.small <= 100 && period(small) > time.Second {
			t.Errorf("among %+v attempts a small one is judged every %v, want each second", counts, period(small))
		}
	}
}
