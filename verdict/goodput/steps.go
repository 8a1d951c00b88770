package goodput

import (
	"cmp"
	"math"
	"slices"

	"ringside/wire"
)

// These bound what is kept of an attempt, however long it runs.
const (
	// MaxSources is how many sources' steps are followed.
	MaxSources = 16
	maxEnds    = 96
	maxSaves   = 32
)

// newCountAfter is how long after the probe's highest step a lower one is taken for another process's.
const newCountAfter = 5.0

// Steps is when an attempt's steps were reported, by the server's clock. The zero value is ready.
// It is stored as CBOR, so its keys must stay.
type Steps struct {
	Tracks []*Track `cbor:"1,keyasint,omitempty"`
	// Saves has the latest checkpoints, each with its slowest rank's time.
	Saves []wire.Save `cbor:"2,keyasint,omitempty"`
}

// Track is the steps of one source, from all ranks together.
type Track struct {
	From    wire.StepSource `cbor:"1,keyasint"`
	Counted bool            `cbor:"2,keyasint,omitempty"`
	// First is the first step that was reported, and Reports the number of steps that were.
	First   int64 `cbor:"3,keyasint,omitempty"`
	Reports int64 `cbor:"4,keyasint,omitempty"`
	// Ends rises in steps and in time. Of the steps that were reported at once, it has the last.
	Ends []wire.StepEnd `cbor:"5,keyasint"`
	// Offset is added to the probe's steps, once a new process has begun to count.
	Offset int64 `cbor:"6,keyasint,omitempty"`
}

// Add takes a source's next steps, and reports whether any was new. Those that another rank has reported are not.
func (s *Steps) Add(reported wire.StepEnds) (changed bool) {
	if len(reported.Ends) == 0 {
		return false
	}
	track := s.track(reported.From)
	if track == nil {
		if len(s.Tracks) >= MaxSources {
			return false
		}
		track = &Track{From: reported.From, First: reported.Ends[0].Step}
		s.Tracks = append(s.Tracks, track)
	}
	before := track.Reports
	for _, end := range reported.Ends {
		track.add(end)
	}
	changed = track.Reports > before
	if changed && reported.Counted {
		track.Counted = true
	}
	return changed
}

// AddSave takes one rank's time for a checkpoint.
func (s *Steps) AddSave(save wire.Save) {
	i := slices.IndexFunc(s.Saves, func(known wire.Save) bool { return known.Step == save.Step })
	if i < 0 {
		s.Saves = append(s.Saves[max(len(s.Saves)+1-maxSaves, 0):], save)
	} else if save.Seconds > s.Saves[i].Seconds {
		s.Saves[i] = save
	}
}

// TrainedOnTo is the last step that the script stated with its loss, if it went on training after a moment, and otherwise 0.
// A script that stops at that moment may still report a step or two, and more if they are short.
func (s *Steps) TrainedOnTo(after wire.Moment) (step int64) {
	const leastReports, leastSeconds = 3, 1
	for _, t := range s.Tracks {
		if t.From.Loss == "" || t.Counted || len(t.Ends) < leastReports {
			continue
		}
		if t.Ends[len(t.Ends)-leastReports].At > after && t.last().At > after+leastSeconds {
			step = max(step, t.last().Step)
		}
	}
	return step
}

func (s *Steps) track(from wire.StepSource) *Track {
	i := slices.IndexFunc(s.Tracks, func(t *Track) bool { return t.From == from })
	if i < 0 {
		return nil
	}
	return s.Tracks[i]
}

func (t *Track) add(end wire.StepEnd) {
	end.Step += t.Offset
	if len(t.Ends) > 0 && end.Step <= t.last().Step {
		if !t.From.Probe || end.At < t.last().At+newCountAfter {
			return
		}
		t.Offset += t.last().Step + 1 - end.Step
		end.Step = t.last().Step + 1
	}
	// A batch that was held up on its way makes its times too late, and nothing makes them too early.
	for len(t.Ends) > 0 && t.last().At >= end.At {
		t.Ends = t.Ends[:len(t.Ends)-1]
	}
	t.Ends = append(t.Ends, end)
	t.Reports++
	if len(t.Ends) > maxEnds {
		t.thin()
	}
}

// thin drops the end that its neighbours tell best. So pauses and changes of pace outlast steady steps.
func (t *Track) thin() {
	best := 0
	leastError := math.Inf(1)
	for i := 1; i < len(t.Ends)-1; i++ {
		end := t.Ends[i]
		if miss := math.Abs(between(t.Ends[i-1], t.Ends[i+1], end.Step) - end.At); miss < leastError {
			best = i
			leastError = miss
		}
	}
	t.Ends = slices.Delete(t.Ends, best, best+1)
}

func (t *Track) last() wire.StepEnd { return t.Ends[len(t.Ends)-1] }

// stride is the number of steps from one report to the next, or 0 if there was only one.
func (t *Track) stride() int64 {
	if t.Reports < 2 {
		return 0
	}
	return int64(math.Round(float64(t.last().Step-t.First) / float64(t.Reports-1)))
}

// between is when a step ended, if those from a to b were equally long.
func between(a, b wire.StepEnd, step int64) wire.Moment {
	return a.At + (b.At-a.At)*float64(step-a.Step)/float64(b.Step-a.Step)
}

// secondsPerStep is the median over all the steps between these ends, or 0 if there are none.
func secondsPerStep(ends []wire.StepEnd) float64 {
	if len(ends) < 2 {
		return 0
	}
	type stretch struct {
		steps int64
		pace  float64
	}
	stretches := make([]stretch, len(ends)-1)
	for i := range stretches {
		steps := ends[i+1].Step - ends[i].Step
		stretches[i] = stretch{steps, (ends[i+1].At - ends[i].At) / float64(steps)}
	}
	slices.SortFunc(stretches, func(a, b stretch) int { return cmp.Compare(a.pace, b.pace) })
	left := (ends[len(ends)-1].Step - ends[0].Step + 1) / 2
	for _, s := range stretches {
		left -= s.steps
		if left <= 0 {
			return s.pace
		}
	}
	return 0
}
