package store_test

import (
	"strings"
	"testing"

	"ringside/store"
)

func TestBothEnginesSearchAndSortRunsAlike(t *testing.T) {
	each(t, func(t *testing.T, s *store.Store) {
		for i, name := range []string{"Beta", `a\b`, "c_d", "cxd"} {
			run := newRun(name)
			if i < 2 { // the first has ended after 5 µs, and the second is under way
				run.StartedAt = new(store.Time(10))
			}
			if i == 0 {
				run.EndedAt = new(store.Time(15))
			}
			write(t, s, func(tx *store.Tx) error { return tx.AddRun(run) })
		}
		for search, want := range map[store.RunSearch]string{
			{Words: "BET"}: "Beta", {Words: `\`}: `a\b`, {Words: "c_d"}: "c_d", {Words: "4"}: "cxd", {Words: "\x00\xff"}: "",
			{Sort: "name", Words: "b"}:  `a\b Beta`,
			{Sort: "oldest", Offset: 3}: "cxd",
			{Sort: "longest", Now: 12}:  `Beta a\b cxd c_d`,
			{Sort: "longest", Now: 99}:  `a\b Beta cxd c_d`,
		} {
			var names []string
			for _, run := range read(t, s, func(r store.Reader) ([]store.Run, error) { return r.Runs(store.RunFilter{Search: search, Limit: 9}) }) {
				names = append(names, run.Name)
			}
			if got := strings.Join(names, " "); got != want {
				t.Errorf("%+v gave %q, want %q", search, got, want)
			}
		}
	})
}
