package usage

import (
	"cmp"
	"slices"

	"ringside/spec"
)

// Attempt is the time from an attempt's placement to its end, or to now.
type Attempt struct {
	Span
	Run     int64
	Number  int
	Faulted bool
	Lost    []Span
}

// Sum is the use of some runs. Its times are slots times microseconds.
type Sum struct {
	Runs       int
	Used, Lost float64
}

// Tally adds up use by key, over one period.
type Tally struct {
	period  Span
	sums    map[string]Sum
	counted map[keyedRun]bool
}

type keyedRun struct {
	key string
	run int64
}

// NewTally returns an empty tally.
func NewTally(period Span) *Tally {
	return &Tally{period: period, sums: map[string]Sum{}, counted: map[keyedRun]bool{}}
}

// Add adds runs that the tally gets in no other way.
func (t *Tally) Add(key string, more Sum) {
	sum := t.sums[key]
	sum.Runs += more.Runs
	sum.Used += more.Used
	sum.Lost += more.Lost
	t.sums[key] = sum
}

// AddAttempt adds the part of an attempt that lies in the period. Its run counts once for a key.
func (t *Tally) AddAttempt(key string, slots int, attempt *Attempt) {
	used := attempt.within(t.period).micros()
	startsWithin := t.period.From <= attempt.From && attempt.From < t.period.To
	if used == 0 && !startsWithin {
		return
	}
	sum := Sum{Used: float64(slots) * float64(used), Lost: float64(slots) * float64(Micros(attempt.Lost, t.period))}
	if run := (keyedRun{key, attempt.Run}); !t.counted[run] {
		t.counted[run] = true
		sum.Runs = 1
	}
	t.Add(key, sum)
}

// List has the largest use first.
func (t *Tally) List() spec.UsageList {
	list := make([]spec.Usage, 0, len(t.sums))
	for key, sum := range t.sums {
		list = append(list, spec.Usage{Key: key, Runs: sum.Runs, SlotSeconds: sum.Used / 1e6, LostSlotSeconds: sum.Lost / 1e6})
	}
	slices.SortFunc(list, func(a, b spec.Usage) int {
		return cmp.Or(cmp.Compare(b.SlotSeconds, a.SlotSeconds), cmp.Compare(a.Key, b.Key))
	})
	return spec.UsageList{Usage: list}
}
