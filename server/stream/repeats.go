package stream

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"

	"ringside/spec"
	"ringside/store/series"
)

// Ranks take curves over from each other at the start of a run, so a connection watches only its first frames and points.
const (
	watchedFrames = 256
	watchedPoints = 8192
)

// repeats keeps a connection from getting the same points twice.
//
// Ranks mostly report equal values. When a lower rank takes a curve over while it is a few steps behind, the store
// replaces the curve with a shorter one. The follower is told of that only if a point turns out to differ.
type repeats struct {
	curves         map[curveKey]*sentCurve
	frames, points int // that have been watched
}

func (r *repeats) full() bool { return r.frames >= watchedFrames || r.points >= watchedPoints }

type curveKey struct {
	name    string
	attempt int
}

type sentCurve struct {
	source spec.Source
	sent   []spec.Point
	// stored is how many of them the store has. It is fewer while a new origin catches up.
	stored int
}

// filter returns a metrics frame without the points that the follower has, or nil if none is left.
func (r *repeats) filter(encoded []byte) ([]byte, error) {
	if r.full() {
		maps.DeleteFunc(r.curves, func(_ curveKey, c *sentCurve) bool { return c.stored == len(c.sent) })
		if len(r.curves) == 0 {
			return encoded, nil
		}
	}
	if !bytes.Contains(encoded, []byte(`"source":`)) && len(r.curves) == 0 { // Only curves with a source are replaced.
		return encoded, nil
	}
	var frame spec.Frame
	if err := json.Unmarshal(encoded, &frame); err != nil {
		return nil, err
	}
	var metrics spec.Metrics
	if err := json.Unmarshal(frame.Data, &metrics); err != nil {
		return nil, err
	}
	for i := range metrics.Series {
		r.cut(&metrics.Series[i])
	}
	r.frames++
	metrics.Series = slices.DeleteFunc(metrics.Series, func(s spec.Series) bool { return len(s.Points) == 0 })
	if len(metrics.Series) == 0 {
		return nil, nil
	}
	data, err := json.Marshal(metrics)
	if err != nil {
		return nil, err
	}
	frame.Data = data
	return json.Marshal(frame)
}

// cut changes a frame's series into what the follower needs of it.
func (r *repeats) cut(s *spec.Series) {
	key := curveKey{s.Name, s.Attempt}
	c := r.curves[key]
	if s.Rank != nil || s.Probe || c == nil && (s.Source == "" || r.full()) {
		return
	}
	if c == nil || s.Replaces && s.Source != c.source { // Another source may have other steps, even if it starts alike.
		c = &sentCurve{}
		if r.curves == nil {
			r.curves = map[curveKey]*sentCurve{}
		}
		r.curves[key] = c
	}
	if s.Replaces {
		c.stored = 0
	}
	c.source = s.Source
	ahead := c.sent[c.stored:]
	overlap := min(len(ahead), len(s.Points))
	switch {
	case !slices.EqualFunc(ahead[:overlap], s.Points[:overlap], series.SamePoint):
		s.Replaces = true
		s.Points = slices.Concat(c.sent[:c.stored], s.Points)
		c.sent = nil
		c.stored = 0
	case overlap > 0:
		s.Replaces = false
		s.Points = s.Points[overlap:]
		c.stored += overlap
	}
	c.sent = append(c.sent, s.Points...)
	c.stored += len(s.Points)
	r.points += len(s.Points)
}
