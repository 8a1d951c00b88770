package fleet

import (
	"testing"
	"time"

	"ringside/store"
)

func TestANodeIsLostOnlyByTimeInWhichItCouldHaveBeenHeard(t *testing.T) {
	at := func(second int) store.Time { return store.Time(1e15).Add(time.Duration(second) * time.Second) }
	for name, c := range map[string]struct {
		up       int
		othersOn func(second int) bool
		want     int // when a node that was last seen at 100 is lost
	}{
		"others are heard":          {0, func(int) bool { return true }, 161},
		"nobody is heard":           {0, func(s int) bool { return s <= 100 }, 401},
		"the server's own outage":   {0, func(s int) bool { return s <= 103 || s >= 300 }, 360},
		"the server started late":   {500, func(int) bool { return true }, 560},
		"it started late and alone": {500, func(s int) bool { return s <= 100 }, 800},
	} {
		judge := absence{timeout: time.Minute, gap: 12 * time.Second, upSince: at(c.up)}
		heard, second := at(100), c.up
		for ; second < 2000; second++ {
			if c.othersOn(second) {
				heard = at(second)
			}
			if judge.cutoff(at(second), heard) > at(100) {
				break
			}
		}
		if second != c.want {
			t.Errorf("%s: lost at %d, want %d", name, second, c.want)
		}
	}
}
