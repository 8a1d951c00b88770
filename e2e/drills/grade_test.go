package drills

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"ringside/spec"
)

// outcome is how a drill went, from worst to best.
type outcome int

const (
	// wrong names another rank, node, step or tensor.
	wrong outcome = iota
	// unnamed names nobody.
	unnamed
	// incomplete names the rank, but lacks the code, the place or the tensor.
	incomplete
	right
)

func (o outcome) String() string { return [...]string{"WRONG", "no name", "incomplete", "right"}[o] }

var parameterName = regexp.MustCompile(`\bblocks\.\d\.(up|down)\.(weight|bias)$`)

// grade returns the drill's outcome, and the first sighting that earns it. One wrong name spoils it, even if a right one follows.
func (d *drill) grade(run spec.Run) (outcome, sighting) {
	best := unnamed
	var decisive sighting
	for _, seen := range d.sightings {
		got := d.gradeCause(seen.Cause, run)
		if got == wrong {
			return wrong, seen
		}
		if got > best {
			best = got
			decisive = seen
		}
	}
	// A warning is not enough if the cause that ends the run forgets the name.
	if best == right && d.fatal && run.Cause != nil && d.gradeCause(*run.Cause, run) != right {
		return incomplete, sighting{*run.Cause, decisive.at}
	}
	return best, decisive
}

func (d *drill) gradeCause(cause spec.Cause, run spec.Run) outcome {
	if d.isContradictedBy(cause, run) {
		return wrong
	}
	if cause.WorldRank == nil && d.order.Rank != everyRank {
		return unnamed
	}
	if cause.WorldRank != nil && (cause.Node == "" || cause.Rank == nil) {
		return incomplete
	}
	if !d.isExplainedBy(cause) {
		return incomplete
	}
	return right
}

func (d *drill) isContradictedBy(cause spec.Cause, run spec.Run) bool {
	if d.order.Rank == everyRank {
		return namesAnybody(cause)
	}
	switch {
	case cause.Code == spec.CauseInputBound:
		return true
	case cause.WorldRank != nil && *cause.WorldRank != d.order.Rank:
		return true
	case cause.Node != "" && cause.Node != d.strike.Node:
		return true
	case cause.Rank != nil && *cause.Rank != d.process(run):
		return true
	case cause.Code != spec.CauseNonfiniteGradient:
		return false
	case cause.Step != nil && *cause.Step != d.strike.Step:
		return true
	default:
		return cause.Tensor != "" && !strings.HasSuffix(cause.Tensor, d.strike.Tensor)
	}
}

func (d *drill) isExplainedBy(cause spec.Cause) bool {
	timedOut := d.fault == timeout && cause.Code == spec.CauseCollectiveTimeout
	if cause.Code != d.code && !timedOut {
		return false
	}
	if d.unreadable {
		return strings.Contains(cause.Evidence, "stopped") && strings.Contains(cause.Evidence, "last seen")
	}
	if d.family == nans {
		return cause.Step != nil && parameterName.MatchString(cause.Tensor)
	}
	if d.strike.File != "" {
		place := fmt.Sprintf(`\b%s:%d\b`, regexp.QuoteMeta(d.strike.File), d.strike.Line)
		return regexp.MustCompile(place).MatchString(cause.Evidence) && strings.Contains(cause.Evidence, d.strike.Function)
	}
	return strings.Contains(cause.Evidence, d.says)
}

// process is the number of the process that holds the drill's rank.
func (d *drill) process(run spec.Run) int {
	if run.Spec.Launch == spec.LaunchPerRank {
		return d.order.Rank
	}
	for _, process := range run.Ranks {
		if process.Node == d.strike.Node {
			return process.Rank
		}
	}
	return -1
}

func namesAnybody(cause spec.Cause) bool {
	return cause.WorldRank != nil || cause.Rank != nil || cause.Node != ""
}

// assign gives each sighting to the latest drill of its family that began before it, and returns those that no drill explains.
func assign(sightings []sighting, drills []*drill) (unexplained []sighting) {
	for _, d := range drills {
		d.sightings = nil
	}
	for _, seen := range sightings {
		var owner *drill
		for _, d := range drills {
			if d.family == familyOf(seen.Code) && d.strike.At != 0 && d.strike.time().Before(seen.at) {
				owner = d
			}
		}
		if owner == nil || !owner.over.IsZero() && owner.over.Before(seen.at) {
			unexplained = append(unexplained, seen)
			continue
		}
		owner.sightings = append(owner.sightings, seen)
	}
	return unexplained
}

func TestGrading(t *testing.T) {
	run := spec.Run{Spec: spec.Spec{Launch: spec.LaunchPerRank}}
	hang := drill{fault: spinning, order: order{Rank: 2}, strike: strike{Node: "b", File: "faults.py", Line: 7, Function: "spin"}}
	nan := drill{fault: nanGradient, order: order{Rank: 2}, strike: strike{Node: "b", Step: 9, Tensor: "blocks.1.up.weight"}}
	says := func(rank int, node, evidence string) spec.Cause {
		return spec.Cause{Code: spec.CauseHang, Rank: &rank, WorldRank: &rank, Node: node, Evidence: evidence}
	}
	finds := func(step int64, tensor string) spec.Cause {
		return spec.Cause{Code: spec.CauseNonfiniteGradient, Rank: new(2), WorldRank: new(2), Node: "b", Step: &step, Tensor: tensor}
	}
	const place = "at faults.py:7 in spin"
	for _, test := range []struct {
		name   string
		drill  drill
		causes []spec.Cause
		want   outcome
	}{
		{"silence", hang, nil, unnamed},
		{"no rank", hang, []spec.Cause{{Code: spec.CauseHang, Evidence: place}}, unnamed},
		{"the rank and its place", hang, []spec.Cause{says(2, "b", place)}, right},
		{"another line", hang, []spec.Cause{says(2, "b", "at faults.py:70 in spin")}, incomplete},
		{"another node", hang, []spec.Cause{says(2, "a", place)}, wrong},
		{"another rank at first", hang, []spec.Cause{says(3, "b", place), says(2, "b", place)}, wrong},
		{"the step and the tensor", nan, []spec.Cause{finds(9, "module.blocks.1.up.weight")}, right},
		{"another step", nan, []spec.Cause{finds(10, "blocks.1.up.weight")}, wrong},
		{"another tensor", nan, []spec.Cause{finds(9, "blocks.0.up.weight")}, wrong},
		{"no tensor", nan, []spec.Cause{finds(9, "")}, incomplete},
	} {
		for _, cause := range test.causes {
			test.drill.sightings = append(test.drill.sightings, sighting{cause, time.Now()})
		}
		if got, _ := test.drill.grade(run); got != test.want {
			t.Errorf("%s: got %s, want %s", test.name, got, test.want)
		}
	}
}
