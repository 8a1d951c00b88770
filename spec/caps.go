package spec

import (
	"cmp"
	"time"
)

// Limit caps what a member's runs may ask for. A nil field caps nothing.
type Limit struct {
	MaxPriority *int      `json:"max_priority,omitempty" minimum:"-1000000" maximum:"1000000"`
	MaxTimeout  *Duration `json:"max_timeout,omitempty" doc:"It is also the timeout of a run that states none."`
	MaxGrace    *Duration `json:"max_grace,omitempty"`
}

// UserLimit is one user's own limit.
type UserLimit struct {
	User string `json:"user"`
	Limit
	Warning string `json:"warning,omitempty" doc:"Set if the limit applies to nobody."`
}

// LimitList has every limit that is set.
type LimitList struct {
	Default Limit       `json:"default" doc:"For each field that a member's own limit leaves out."`
	Users   []UserLimit `json:"users" doc:"By name."`
}

// ParseLimit reads a limit from JSON. Any error is an [Invalid].
func ParseLimit(data []byte) (Limit, error) {
	var limit Limit
	if err := parseBody(data, &limit); err != nil {
		return limit, err
	}
	if limit.MaxTimeout != nil && *limit.MaxTimeout < Duration(time.Second) {
		return limit, InvalidField("max_timeout", "is %v, in which nothing could run; use at least 1s, or leave it out", *limit.MaxTimeout)
	}
	return limit, nil
}

// Over is l with its nil fields taken from the default.
func (l Limit) Over(byDefault Limit) Limit {
	return Limit{
		MaxPriority: cmp.Or(l.MaxPriority, byDefault.MaxPriority),
		MaxTimeout:  cmp.Or(l.MaxTimeout, byDefault.MaxTimeout),
		MaxGrace:    cmp.Or(l.MaxGrace, byDefault.MaxGrace),
	}
}

// Capped is the spec with its defaults lowered to its user's limit. What it asks for beyond that is an [Invalid].
// Clients send a spec with its defaults filled in, so a value that equals its default counts as not stated.
func (d *Document) Capped(limit Limit) (Spec, error) {
	s := d.Spec
	p := problems{at: d.at}
	if limit.MaxPriority != nil && s.Priority == 0 {
		s.Priority = min(0, *limit.MaxPriority)
	}
	if limit.MaxGrace != nil && *s.Grace == defaultGrace {
		s.Grace = new(min(defaultGrace, *limit.MaxGrace))
	}
	if limit.MaxTimeout != nil && s.Timeout == 0 {
		s.Timeout = *limit.MaxTimeout
		if key, length := s.outlastsTimeout(); key != "" {
			p.add(key, "is %v, and must be less than the timeout, which is your limit of %v; shorten it, or %s", length, s.Timeout, askToRaise("timeout"))
		}
	}
	limit.checkPriority(&p, s.Priority)
	limit.checkTimeout(&p, s.Timeout)
	if limit.MaxGrace != nil && *s.Grace > *limit.MaxGrace {
		p.add("grace", "is %v, over your limit of %v; use at most that, or %s", *s.Grace, *limit.MaxGrace, askToRaise("grace"))
	}
	return s, p.err()
}

// CheckChange refuses a change to a run's spec that raises a value past the limit. One that is already past it may come down.
func (l Limit) CheckChange(before, after *Spec) error {
	var p problems
	if after.Priority > before.Priority {
		l.checkPriority(&p, after.Priority)
	}
	if after.OutlastsTimeoutOf(before) {
		l.checkTimeout(&p, after.Timeout)
	}
	return p.err()
}

// OutlastsTimeoutOf reports whether s has the longer time limit. No limit is the longest.
func (s *Spec) OutlastsTimeoutOf(other *Spec) bool {
	return other.Timeout != 0 && (s.Timeout == 0 || s.Timeout > other.Timeout)
}

func (l Limit) checkPriority(p *problems, priority int) {
	if l.MaxPriority != nil && priority > *l.MaxPriority {
		p.add("priority", "is %d, over your limit of %d; use at most that, or %s", priority, *l.MaxPriority, askToRaise("priority"))
	}
}

func (l Limit) checkTimeout(p *problems, timeout Duration) {
	switch {
	case l.MaxTimeout == nil:
	case timeout == 0:
		p.add("timeout", "cannot be removed under your limit of %v; use at most that, or %s", *l.MaxTimeout, askToRaise("timeout"))
	case timeout > *l.MaxTimeout:
		p.add("timeout", "is %v, over your limit of %v; use at most that, or %s", timeout, *l.MaxTimeout, askToRaise("timeout"))
	}
}

func askToRaise(key string) string {
	return "ask an admin to raise the limit with `ringside limit set USER --max-" + key + "`"
}
