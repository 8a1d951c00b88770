package live

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"ringside/spec"
	"ringside/store"
	"ringside/verdict/ranks"
	"ringside/wire"
)

const (
	// profileSlack is for writing and uploading the traces, and for an evaluation between the steps.
	profileSlack = 5 * time.Minute
	// profileSlowdown is how many times longer than usual a step may take while it is recorded.
	profileSlowdown = 5
)

// StartProfile asks ranks of a running run to record their next steps. A run records one profile at a time,
// and a request for the one under way gives that one.
func (l *Ranks) StartProfile(ctx context.Context, run *store.Run, request spec.ProfileRequest) (spec.Profile, error) {
	attempt, err := l.probedAttempt(ctx, run)
	if err != nil {
		return spec.Profile{}, err
	}
	if run.State != spec.Starting && run.State != spec.Running {
		return spec.Profile{}, unavailable("run %d is %s, and only a running one can be profiled", run.ID, run.State)
	}
	if hang := run.HangWarning(); hang != nil {
		return spec.Profile{}, unavailable("run %d takes no steps just now: %s; see `ringside stacks %[1]d`", run.ID, hang.Evidence)
	}
	// The first steps take a moment to be reported.
	v, err := l.await(ctx, attempt, l.patience, func(v *view) bool {
		return attempt.Outcome != "" || checkRanks(run, v.snapshot, chooseRanks(run, v.snapshot, request)) == nil
	})
	if err != nil {
		return spec.Profile{}, err
	}
	if attempt.Outcome != "" {
		return spec.Profile{}, endedEarly(run)
	}
	ask := wire.ProfileAsk{Steps: cmp.Or(request.Steps, spec.DefaultProfileSteps), WorldRanks: chooseRanks(run, v.snapshot, request)}
	if err := checkRanks(run, v.snapshot, ask.WorldRanks); err != nil {
		return spec.Profile{}, err
	}
	var profile spec.Profile
	err = l.store.Write(ctx, func(tx *store.Tx) (err error) {
		profile, err = addProfile(tx, run, attempt.ID, ask, v)
		return err
	})
	return profile, err
}

func endedEarly(run *store.Run) error {
	return unavailable("run %d stopped before it could be profiled", run.ID)
}

// chooseRanks gives the ranks that were asked for, in order, or else the first that takes steps and any straggler.
func chooseRanks(run *store.Run, snapshot ranks.Snapshot, request spec.ProfileRequest) []int {
	chosen := slices.Clone(request.WorldRanks)
	if len(chosen) == 0 {
		if i := slices.IndexFunc(snapshot.Ranks, func(r ranks.Rank) bool { return r.Step > 0 && r.Liveness != wire.Gone }); i >= 0 {
			chosen = append(chosen, snapshot.Ranks[i].WorldRank)
		}
		for _, warning := range run.Warnings {
			if warning.Code == spec.CauseStraggler && warning.Attempt == run.Attempt && warning.WorldRank != nil {
				chosen = append(chosen, *warning.WorldRank)
			}
		}
	}
	slices.Sort(chosen)
	return slices.Compact(chosen)
}

// checkRanks says why some of the ranks cannot be profiled.
func checkRanks(run *store.Run, snapshot ranks.Snapshot, chosen []int) error {
	switch {
	case !slices.ContainsFunc(snapshot.Ranks, func(r ranks.Rank) bool { return !r.Sampled }):
		return unavailable("no process of run %d is seen to train with PyTorch yet, and a profile needs its profiler", run.ID)
	case len(chosen) == 0:
		return unavailable("run %d has taken no optimizer step yet, and a profile is of whole steps; try again once it trains", run.ID)
	}
	for _, number := range chosen {
		rank := findRank(snapshot, number)
		switch {
		case rank == nil || rank.Sampled:
			return spec.InvalidField("world_ranks", "has %d, which is not among the run's ranks that report; they go from %d to %d",
				number, snapshot.Ranks[0].WorldRank, snapshot.Ranks[len(snapshot.Ranks)-1].WorldRank)
		case rank.Liveness == wire.Gone:
			return unavailable("rank %d of run %d has ended; choose another", number, run.ID)
		case rank.Step == 0:
			return unavailable("rank %d of run %d has taken no optimizer step yet, and a profile is of whole steps; try again once it trains", number, run.ID)
		}
	}
	return nil
}

func findRank(snapshot ranks.Snapshot, worldRank int) *ranks.Rank {
	i, found := slices.BinarySearchFunc(snapshot.Ranks, worldRank, func(r ranks.Rank, number int) int { return cmp.Compare(r.WorldRank, number) })
	if !found {
		return nil
	}
	return &snapshot.Ranks[i]
}

func addProfile(tx *store.Tx, run *store.Run, attemptID string, ask wire.ProfileAsk, v *view) (spec.Profile, error) {
	attempt, err := tx.Attempt(attemptID)
	if err != nil {
		return spec.Profile{}, err
	}
	if attempt.Outcome != "" {
		return spec.Profile{}, endedEarly(run)
	}
	ask.Number = 1
	if last := attempt.Asks.Profile; last != nil {
		profile := v.describeProfile(attempt, tx.Now)
		switch {
		case profile.Done:
		case last.Steps == ask.Steps && slices.Equal(last.WorldRanks, ask.WorldRanks):
			return profile, nil
		default:
			return spec.Profile{}, unavailable("run %d is still recording profile %s, and takes one at a time; try again when that is done", run.ID, profile.ID)
		}
		ask.Number = last.Number + 1
	}
	ask.Folder = profileFolder(attempt.Number, ask.Number)
	attempt.Asks.Profile = &ask
	attempt.Asks.ProfileUntil = tx.Now.Add(profilePatience(v.snapshot, ask))
	return v.describeProfile(attempt, tx.Now), tx.SaveAsks(attempt)
}

func profileFolder(attempt, number int) string { return "profiles/" + store.PartID(attempt, number) }

// profilePatience is how long the traces are waited for. It allows for the step under way, and for one to warm up.
func profilePatience(snapshot ranks.Snapshot, ask wire.ProfileAsk) time.Duration {
	const longestStep = 3600
	var step time.Duration
	if pace := findRank(snapshot, ask.WorldRanks[0]).Pace; pace != nil && pace.StepTime > 0 {
		step = time.Duration(min(pace.StepTime, longestStep) * float32(time.Second))
	}
	return profileSlack + profileSlowdown*time.Duration(ask.Steps+2)*step
}

// AwaitProfile returns once a profile is done, or after the wait.
func (l *Ranks) AwaitProfile(ctx context.Context, run *store.Run, id string, wait time.Duration) (spec.Profile, error) {
	attemptNumber, number := store.SplitPartID(id)
	attempt, err := store.Get(ctx, l.store, func(r store.Reader) (*store.Attempt, error) { return r.AttemptOf(run.ID, attemptNumber) })
	if err != nil {
		return spec.Profile{}, err
	}
	if number < 1 || attempt.Asks.Profile == nil || number > attempt.Asks.Profile.Number {
		return spec.Profile{}, fmt.Errorf("profile %.40q of run %d %w", id, run.ID, store.ErrNotFound)
	}
	replaced := func() bool { return attempt.Asks.Profile.Number != number }
	v, err := l.await(ctx, attempt, wait, func(v *view) bool { return replaced() || v.describeProfile(attempt, l.store.Now()).Done })
	if err != nil {
		return spec.Profile{}, err
	}
	if replaced() {
		return spec.Profile{}, unavailable("run %d has begun a later profile; the traces of this one are its artifacts under %s/",
			run.ID, profileFolder(attempt.Number, number))
	}
	return v.describeProfile(attempt, l.store.Now()), nil
}

// describeProfile is how far an attempt's latest profile has come.
func (v *view) describeProfile(attempt *store.Attempt, now store.Time) spec.Profile {
	ask := attempt.Asks.Profile
	profile := spec.Profile{ID: store.PartID(attempt.Number, ask.Number), Steps: ask.Steps, Folder: ask.Folder, Done: true}
	for _, number := range ask.WorldRanks {
		trace := spec.Trace{WorldRank: number}
		rank := findRank(v.snapshot, number)
		switch {
		case rank != nil && rank.Profile != nil && rank.Profile.Number == ask.Number:
			trace.Artifact = rank.Profile.Artifact
			trace.Error = rank.Profile.Error
		case attempt.EndedAt != nil:
			trace.Error = fmt.Sprintf("the attempt ended before it had recorded %s: %s", spec.Count(ask.Steps, "step"), attempt.Reason)
		case rank != nil && v.profilerError(rank.Node) != "":
			trace.Error = "the probe's profiler has turned itself off: " + v.profilerError(rank.Node)
		case now > attempt.Asks.ProfileUntil:
			trace.Error = fmt.Sprintf("it did not finish %s in time; see `ringside stacks %d`", spec.Count(ask.Steps, "step"), attempt.RunID)
		}
		profile.Done = profile.Done && (trace.Artifact != "" || trace.Error != "")
		profile.Traces = append(profile.Traces, trace)
	}
	return profile
}

// profilerError says why the part of the probe that records is off on a node. It is empty if that is on.
func (v *view) profilerError(node string) string {
	i := slices.IndexFunc(v.summaries, func(summary store.Summary) bool { return summary.Name == node })
	return v.summaries[i].Summary.Off["profiler"]
}
