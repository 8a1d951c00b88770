package store_test

import (
	"strings"
	"testing"
	"unicode"

	"ringside/store"
)

// listedNames joins the names of the runs that a filter selects, in their order.
func listedNames(t *testing.T, s *store.Store, filter store.RunFilter) string {
	t.Helper()
	var names []string
	for _, run := range read(t, s, func(r store.Reader) ([]store.Run, error) { return r.Runs(filter) }) {
		names = append(names, run.Name)
	}
	return strings.Join(names, " ")
}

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
			if got := listedNames(t, s, store.RunFilter{Search: search, Limit: 9}); got != want {
				t.Errorf("%+v gave %q, want %q", search, got, want)
			}
		}
	})
}

func TestSearchIgnoresTheCaseOfAnyAlphabet(t *testing.T) {
	var alphabets []rune // as many different letters as a search may have
	for letter := 'À'; len(alphabets) < 200; letter++ {
		if unicode.IsUpper(letter) && unicode.ToLower(letter) > unicode.MaxASCII {
			alphabets = append(alphabets, letter)
		}
	}
	long := string(alphabets)
	each(t, func(t *testing.T, s *store.Store) {
		for _, name := range []string{"Über", "uber", "ΟΔΟΣ", "привет", "İzmir", "50%é?", long} {
			write(t, s, func(tx *store.Tx) error { return tx.AddRun(newRun(name)) })
		}
		for words, want := range map[string]string{
			"über": "Über", "ÜBER": "Über", "UBER": "uber", "οδος": "ΟΔΟΣ", "ПРИВЕТ": "привет", "İZMIR": "İzmir", "%É?": "50%é?", strings.ToLower(long): long,
		} {
			filter := store.RunFilter{Search: store.RunSearch{Words: words}}
			if got := listedNames(t, s, filter); got != want {
				t.Errorf("%q found %q, want %q", words, got, want)
			}
		}
	})
}

func TestRunsAreListedByTheirEnd(t *testing.T) {
	each(t, func(t *testing.T, s *store.Store) {
		ends := map[string]*store.Time{"long": new(store.Time(30)), "short": new(store.Time(10)), "saved": new(store.Time(20))}
		for _, name := range []string{"long", "short", "saved", "running"} {
			run := newRun(name)
			run.EndedAt = ends[name]
			run.Imported = name == "saved"
			write(t, s, func(tx *store.Tx) error { return tx.AddRun(run) })
		}
		for want, filter := range map[string]store.RunFilter{
			"long saved short": {},
			"long saved":       {EndedAfter: 10},
			"long short":       {NoImports: true},
		} {
			filter.Search.Sort = "ended"
			if got := listedNames(t, s, filter); got != want {
				t.Errorf("%+v gave %q, want %q", filter, got, want)
			}
		}
	})
}
