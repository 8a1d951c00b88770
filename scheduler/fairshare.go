package scheduler

import (
	"maps"
	"time"

	"ringside/scheduler/placement"
	"ringside/store"
)

// halfLivesRead is how far back a new leader reads the ledger. Older use counts for less than a thousandth.
const halfLivesRead = 10

// fairShare is what the order of the queue needs besides the view. All of it comes from the database, so a new leader has the same.
type fairShare struct {
	recent placement.RecentUse
	// readUntil is the end of the last attempt in recent.
	readUntil store.Time
	// overtaken is as it is stored. It is nil until it has been read.
	overtaken map[int64]int
}

// refresh is called after the view's. It reads the ledger only while users compete.
func (f *fairShare) refresh(r store.Reader, v *view, halfLife time.Duration, now time.Time) error {
	if err := f.restoreOvertaken(r, v); err != nil {
		return err
	}
	if halfLife == 0 || !v.isContested() {
		return nil
	}
	f.recent.HalfLife = halfLife
	f.recent = f.recent.At(now)
	after := max(f.readUntil, store.TimeOf(now)-halfLivesRead*store.Time(halfLife.Microseconds()))
	return r.EachUseAfter(after, func(use store.EndedUse) {
		f.recent.Add(use.User, use.Slots, use.From.Time(), use.To.Time())
		f.readUntil = use.To
	})
}

func (f *fairShare) restoreOvertaken(r store.Reader, v *view) error {
	if f.overtaken == nil {
		stored, err := r.Overtaken()
		if err != nil {
			return err
		}
		f.overtaken = stored
	}
	for id, times := range f.overtaken {
		if t := v.runs[id]; t != nil && t.Attempt == nil {
			t.overtaken = max(t.overtaken, times)
		}
	}
	return nil
}

// saveOvertaken stores a plan's counts if they have changed, which they do only in a plan that starts a run.
func (f *fairShare) saveOvertaken(tx *store.Tx, v *view, plan []placement.Decision) error {
	counts := maps.Clone(f.overtaken)
	maps.DeleteFunc(counts, func(id int64, _ int) bool { return v.runs[id] == nil })
	for _, d := range plan {
		switch {
		case d.Overtaken == 0:
		case d.Allocations != nil:
			delete(counts, d.Run)
		default:
			counts[d.Run] = d.Overtaken
		}
	}
	if maps.Equal(counts, f.overtaken) {
		return nil
	}
	f.overtaken = counts
	return tx.SetOvertaken(counts)
}

// isContested reports whether several users have unfinished runs.
func (v *view) isContested() bool {
	var first *tracked
	for _, t := range v.runs {
		switch {
		case first == nil:
			first = t
		case t.Run.UserName != first.Run.UserName:
			return true
		}
	}
	return false
}
