package timetable

import (
	"math/rand/v2"
	"strings"
	"testing"
	"time"
)

func TestTicksFollowTheZonesClock(t *testing.T) {
	for _, c := range []struct{ name, expression, zone, from, want string }{
		{"UTC by default", "0 2 * * *", "", "2026-03-01T02:00:00Z", "03-02 02:00, 03-03 02:00"},
		{"a prefix", "CRON_TZ=Asia/Kolkata @daily", "", "2026-03-01T00:00:00Z", "03-01 18:30, 03-02 18:30"},
		{"a repeated hour fires once", "30 1 * * *", "America/New_York", "2026-11-01T00:00:00Z", "11-01 05:30, 11-02 06:30"},
		{"and east of UTC too", "30 2 * * *", "Europe/Paris", "2026-10-25T00:00:00Z", "10-25 00:30, 10-26 01:30"},
		{"from within the repeat", "30 1 * * *", "America/New_York", "2026-11-01T06:10:00Z", "11-02 06:30, 11-03 06:30"},
		{"a skipped hour fires at its end", "15,30 2 * * *", "America/New_York", "2026-03-08T00:00:00Z", "03-08 07:00, 03-09 06:15"},
		{"hourly goes on through a repeat", "@hourly", "America/New_York", "2026-11-01T04:30:00Z", "11-01 05:00, 11-01 06:00"},
		{"leap days eight years apart", "0 0 29 2 *", "", "2096-03-01T00:00:00Z", "02-29 00:00, 02-29 00:00"},
		{"Sunday as 7", "0 2 * * 7", "", "2026-03-02T00:00:00Z", "03-08 02:00, 03-15 02:00"},
		{"a range up to 7", "0 2 * * 6-7", "", "2026-03-02T00:00:00Z", "03-07 02:00, 03-08 02:00"},
		{"a range up to Sunday", "0 2 * * tue,Sat-Sun", "", "2026-03-04T00:00:00Z", "03-07 02:00, 03-08 02:00"},
		{"a range of Sunday alone", "0 2 * * sun-sun", "", "2026-03-02T00:00:00Z", "03-08 02:00, 03-15 02:00"},
		{"a step of a whole hour", "*/60 * * * *", "", "2026-03-01T00:10:00Z", "03-01 01:00, 03-01 02:00"},
		{"an interval in days", "@every 2d", "", "2026-03-01T00:10:00Z", "03-03 00:10, 03-05 00:10"},
		{"an interval", "@every 90m", "", "2026-03-01T00:10:00Z", "03-01 01:40, 03-01 03:10"},
	} {
		times, err := Parse(c.expression, c.zone)
		if err != nil {
			t.Fatalf("%s: %v", c.name, err)
		}
		from, _ := time.Parse(time.RFC3339, c.from)
		first := times.Next(from, from).UTC()
		second := times.Next(first, first).UTC()
		if got := first.Format("01-02 15:04, ") + second.Format("01-02 15:04"); got != c.want {
			t.Errorf("%s: got the ticks %s, want %s", c.name, got, c.want)
		}
	}
}

func TestADailyScheduleTicksOnceOnEachDayOfAYear(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 9))
	for _, zone := range []string{"America/Santiago", "America/Havana", "Australia/Lord_Howe", "Europe/Dublin", "Africa/Casablanca", "Pacific/Chatham"} {
		for hour := range 24 {
			times, err := Parse(time.Date(0, 1, 1, hour, rng.IntN(60), 0, 0, time.UTC).Format("4 15 * * *"), zone)
			if err != nil {
				t.Fatal(err)
			}
			tick := time.Date(2027, 12, 31, 23, 59, 59, 0, times.Zone)
			for day := 1; day <= 366; day++ {
				tick = times.Next(tick, tick)
				if got := tick.In(times.Zone); got.YearDay() != day {
					t.Fatalf("%q in %s: tick %d is at %v", times.Expression, zone, day, got)
				}
			}
		}
	}
}

func TestAnHourlyScheduleKeepsItsPaceThroughAYear(t *testing.T) {
	for _, zone := range []string{"America/Santiago", "America/Havana", "Europe/Dublin", "Pacific/Chatham"} {
		times, err := Parse("20 * * * sat,sun", zone)
		if err != nil {
			t.Fatal(err)
		}
		tick := time.Date(2027, 1, 1, 0, 20, 0, 0, times.Zone)
		for want := tick.Add(time.Hour); want.Year() == 2027; want = want.Add(time.Hour) {
			if day := want.Weekday(); day != time.Saturday && day != time.Sunday {
				continue
			}
			tick = times.Next(tick, tick)
			if !tick.Equal(want) {
				t.Fatalf("in %s: got a tick at %v, want %v", zone, tick.In(times.Zone), want)
			}
		}
	}
}

func TestABadExpressionIsRefusedByName(t *testing.T) {
	for _, c := range []struct{ expression, zone, want string }{
		{"", "", "5 fields"},
		{"0 0 2 * * *", "", "5 fields"},
		{"61 * * * *", "", "61"},
		{"*/90 * * * *", "", "@every 90m"},
		{"0 */36 * * *", "", "@every 36h"},
		{"@often", "", "@often"},
		{"0 0 30 2 *", "", "never fires"},
		{", * * * *", "", "never fires"},
		{"@every 10ms", "", "at least 1s"},
		{"@every -1h", "", "at least 1s"},
		{"@every 1.5s", "", "whole seconds"},
		{"CRON_TZ=UTC", "", "5 fields"},
		{"@daily", "Mars/Olympus", `"Mars/Olympus" is not a known time zone`},
		{"@daily", "Local", "not a known time zone"},
		{"CRON_TZ=Asia/Tokyo @daily", "UTC", "give only one"},
		{strings.Repeat("1,", 300), "", "over the limit"},
	} {
		if _, err := Parse(c.expression, c.zone); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q in %q: got %v, want an error with %q", c.expression, c.zone, err, c.want)
		}
	}
}
