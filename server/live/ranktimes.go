package live

import (
	"context"
	"encoding/json"
	"errors"
	"math"

	"ringside/spec"
	"ringside/store"
	"ringside/verdict/hang"
	"ringside/verdict/pace"
	"ringside/verdict/ranks"
)

// encodedTimes is a [spec.RankTimes] as JSON. For a large run, encoding it costs as much as working it out.
type encodedTimes struct {
	json []byte
	// timed says that some rank has had a step timed.
	timed bool
}

// Times gives a [spec.RankTimes] as JSON, from what the probe sees. For a run in which it times no step,
// that comes from posted, if it has any ranks. Callers share the bytes.
func (l *Ranks) Times(ctx context.Context, run *store.Run, posted func() (spec.RankTimes, error)) ([]byte, error) {
	probed, err := l.probedTimes(ctx, run)
	if err != nil || probed.timed {
		return probed.json, err
	}
	times, err := posted()
	if err != nil {
		return nil, err
	}
	if len(times.Ranks) == 0 && probed.json != nil {
		return probed.json, nil
	}
	return json.Marshal(times)
}

// probedTimes is zero if the probe has reported no rank.
func (l *Ranks) probedTimes(ctx context.Context, run *store.Run) (encodedTimes, error) {
	attempt, err := l.probedAttempt(ctx, run)
	if _, noProbe := errors.AsType[UnavailableError](err); noProbe {
		return encodedTimes{}, nil
	}
	if err != nil {
		return encodedTimes{}, err
	}
	v, err := l.view(ctx, attempt)
	if err != nil || len(v.snapshot.Ranks) == 0 {
		return encodedTimes{}, err
	}
	return v.times()
}

// encodeTimes adds what each rank does to how it spends a step.
func encodeTimes(snapshot ranks.Snapshot) (encodedTimes, error) {
	times := pace.Times(snapshot)
	if !snapshot.Final {
		for i := range times.Ranks {
			entry := &times.Ranks[i]
			rank := findRank(snapshot, entry.WorldRank)
			entry.Activity = hang.Activity(rank)
			entry.StillSeconds = tenths(rank.StillSeconds)
		}
	}
	encoded, err := json.Marshal(times)
	return encodedTimes{json: encoded, timed: times.Typical != nil}, err
}

// tenths rounds a time that a rank reported. It is 0 for one that JSON cannot hold.
func tenths(seconds float32) float64 {
	if !spec.Float(seconds).IsFinite() {
		return 0
	}
	return math.Round(10*float64(seconds)) / 10
}
