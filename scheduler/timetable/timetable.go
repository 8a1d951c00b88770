// Package timetable reads a cron expression in a time zone, and finds its ticks.
package timetable

import (
	"cmp"
	"fmt"
	"strings"
	"time"
	_ "time/tzdata" // A server's machine may have no zone files.

	"github.com/robfig/cron/v3"

	"ringside/spec"
)

const (
	maxExpressionBytes = 500
	allHours           = 1<<24 - 1
)

// Timetable is a valid cron expression in a time zone.
type Timetable struct {
	Expression string // with no prefix for the zone
	Zone       *time.Location

	// One of these is set.
	fields   *cron.SpecSchedule
	interval time.Duration
}

// Parse reads an expression. Its zone is the one given, or that of its CRON_TZ= prefix, or UTC. Any error is a [spec.Invalid].
func Parse(expression, zoneName string) (*Timetable, error) {
	if len(expression) > maxExpressionBytes {
		return nil, spec.InvalidField("cron", "has %d bytes, over the limit of %d", len(expression), maxExpressionBytes)
	}
	words := strings.Fields(expression)
	if len(words) > 0 && (strings.HasPrefix(words[0], "CRON_TZ=") || strings.HasPrefix(words[0], "TZ=")) {
		_, prefixed, _ := strings.Cut(words[0], "=")
		if zoneName != "" && zoneName != prefixed {
			return nil, spec.InvalidField("time_zone", "%.100q differs from the expression's %q; give only one", zoneName, words[0])
		}
		zoneName = prefixed
		words = words[1:]
	}
	zone, err := time.LoadLocation(cmp.Or(zoneName, "UTC"))
	if err != nil || zone == time.Local { // Servers may differ in their local zones.
		return nil, spec.InvalidField("time_zone", "%.100q is not a known time zone; use an IANA name, such as Europe/Paris or UTC", zoneName)
	}
	t := &Timetable{Expression: strings.Join(words, " "), Zone: zone}
	if err := t.parse(); err != nil {
		return nil, spec.InvalidField("cron", "%q is not valid: %v", expression, err)
	}
	return t, nil
}

func (t *Timetable) parse() error {
	// The library would round a bad interval in silence.
	if text, found := strings.CutPrefix(t.Expression, "@every "); found {
		var every spec.Duration
		err := every.UnmarshalText([]byte(text))
		interval := time.Duration(every)
		if err != nil || interval < time.Second || interval%time.Second != 0 {
			return fmt.Errorf("@every takes whole seconds, at least 1s, as in 90m or 2d, and not %q", text)
		}
		t.interval = interval
		return nil
	}
	fields := strings.Fields(t.Expression)
	if len(fields) == fieldCount {
		if err := checkSteps(fields); err != nil {
			return err
		}
		fields[weekdayField] = withSundayFirst(fields[weekdayField])
	}
	parsed, err := cron.ParseStandard("CRON_TZ=UTC " + strings.Join(fields, " "))
	if err != nil {
		return fmt.Errorf(`%w; give the minute, hour, day, month and weekday, as in "0 2 * * *"`, err)
	}
	t.fields = parsed.(*cron.SpecSchedule) // Only @every gives another type.
	if t.fields.Minute == 0 || t.fields.Hour == 0 || t.fields.Next(time.Unix(0, 0)).IsZero() {
		return fmt.Errorf("it never fires, since no date and time match %q", t.Expression)
	}
	return nil
}

// Next is the first tick after now. An interval counts from last, which is an earlier tick or the schedule's start.
func (t *Timetable) Next(last, now time.Time) time.Time {
	if t.interval > 0 {
		last = last.Truncate(time.Second)
		return last.Add(now.Sub(last).Truncate(t.interval)).Add(t.interval)
	}
	if t.fields.Hour&allHours == allHours { // It goes on through a repeated hour.
		inZone := *t.fields
		inZone.Location = t.Zone
		return nextMatch(&inZone, now)
	}
	// Search the readings of the zone's clock, written as UTC, where each comes exactly once.
	reading := now.UTC().Add(t.offsetAt(now))
	for {
		reading = nextMatch(t.fields, reading)
		if tick := t.whenClockReaches(reading); tick.After(now) {
			return tick
		}
	}
}

// nextMatch looks further than the library's five years, since leap days can be eight years apart.
func nextMatch(fields *cron.SpecSchedule, after time.Time) time.Time {
	if match := fields.Next(after); !match.IsZero() {
		return match
	}
	return fields.Next(after.AddDate(4, 0, 0))
}

// whenClockReaches is the first moment at which the zone's clock shows a reading, or jumps over it.
func (t *Timetable) whenClockReaches(reading time.Time) time.Time {
	before := t.offsetAt(reading.AddDate(0, 0, -1))
	after := t.offsetAt(reading.AddDate(0, 0, 1))
	for _, offset := range []time.Duration{before, after} {
		if moment := reading.Add(-offset); t.offsetAt(moment) == offset {
			return moment
		}
	}
	jump, _ := reading.Add(-before).In(t.Zone).ZoneBounds()
	return jump
}

func (t *Timetable) offsetAt(moment time.Time) time.Duration {
	_, seconds := moment.In(t.Zone).Zone()
	return time.Duration(seconds) * time.Second
}
