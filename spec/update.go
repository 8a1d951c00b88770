package spec

import (
	"fmt"
	"slices"
)

// RunUpdate is a change to a run. What it leaves out stays as it is.
type RunUpdate struct {
	Priority   *int      `json:"priority,omitempty" minimum:"-1000000" maximum:"1000000"`
	Timeout    *Duration `json:"timeout,omitempty" doc:"The time limit of each attempt, counted from its start. 0s removes it."`
	Held       *bool     `json:"held,omitempty" doc:"A held run starts no attempt. One that has started goes on."`
	Tags       []string  `json:"tags,omitzero" maxLength:"100" doc:"Replaces all its tags."`
	AddTags    []string  `json:"add_tags,omitempty" maxLength:"100" doc:"Tags to add to those that it has."`
	RemoveTags []string  `json:"remove_tags,omitempty" maxLength:"100" doc:"Tags to take away."`
	Notes      *string   `json:"notes,omitempty" maxLength:"10000" doc:"Replaces its notes."`
}

// ParseRunUpdate reads an update from JSON. Any error is an [Invalid].
func ParseRunUpdate(data []byte) (RunUpdate, error) {
	var update RunUpdate
	if err := parseBody(data, &update); err != nil {
		return update, err
	}
	var p problems
	validateTags(&p, "tags", update.Tags)
	validateTags(&p, "add_tags", update.AddTags)
	for i, tag := range update.RemoveTags {
		if slices.Contains(update.AddTags, tag) {
			p.add(fmt.Sprintf("remove_tags[%d]", i), "%q is also to be added; choose one", tag)
		}
	}
	return update, p.err()
}

// ApplyTo is a spec with the update's keys changed. Any error is an [Invalid].
func (u RunUpdate) ApplyTo(s Spec) (Spec, error) {
	var p problems
	if u.Priority != nil {
		s.Priority = *u.Priority
	}
	if u.Timeout != nil {
		s.Timeout = *u.Timeout
		if key, length := s.outlastsTimeout(); key != "" {
			p.add("timeout", "is %v, and must be longer than the run's %s of %v", s.Timeout, key, length)
		}
	}
	if u.Notes != nil {
		s.Notes = *u.Notes
	}
	if u.Tags != nil {
		s.Tags = u.Tags
	}
	isRemoved := func(tag string) bool { return slices.Contains(u.RemoveTags, tag) }
	s.Tags = uniqueTags(slices.DeleteFunc(slices.Concat(s.Tags, u.AddTags), isRemoved))
	validateTags(&p, "tags", s.Tags)
	return s, p.err()
}

// outlastsTimeout names a key whose time must be shorter than the timeout and is not, if there is one.
func (s *Spec) outlastsTimeout() (key string, length Duration) {
	switch {
	case s.Timeout == 0:
		return "", 0
	case s.Signal != nil && *s.Signal.Before >= s.Timeout:
		return "signal.before", *s.Signal.Before
	case s.Diagnose != nil && s.Diagnose.Soak >= s.Timeout:
		return "diagnose.soak", s.Diagnose.Soak
	}
	return "", 0
}
