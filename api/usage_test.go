package api

import (
	"net/url"
	"testing"
	"time"

	"ringside/spec"
	"ringside/store"
)

// record stores a run whose one attempt held two slots from 23:00 on 1 March to 03:00, and ended in a fault.
func (s *site) record(user string, tags ...string) {
	s.t.Helper()
	start := store.TimeOf(time.Date(2026, time.March, 1, 23, 0, 0, 0, time.UTC))
	err := s.Store.Write(s.t.Context(), func(tx *store.Tx) error {
		run := &store.Run{UserName: user, State: spec.Failed, Spec: spec.Spec{Tags: tags}}
		if err := tx.AddRun(run); err != nil {
			return err
		}
		attempt := &store.Attempt{ID: user, RunID: run.ID, Number: 1, PlacedAt: start, EndedAt: new(start.Add(4 * time.Hour)), Cause: &spec.Cause{Code: spec.CauseExit}}
		if err := tx.SaveNode(&store.Node{Name: user}); err != nil {
			return err
		}
		if err := tx.AddAttempt(attempt, []store.Allocation{{AttemptID: user, Node: user, Slots: []int{0, 1}}}, nil); err != nil {
			return err
		}
		return tx.RecordUsage(run, attempt, spec.Timeline{})
	})
	if err != nil {
		s.t.Fatal(err)
	}
}

func TestUsageTakesWholeDaysInUTCOrTimes(t *testing.T) {
	s := serve(t)
	s.record("ada")
	for query, want := range map[string]string{
		"":                                 `{"usage":[{"key":"ada","runs":1,"slot_seconds":28800,"lost_slot_seconds":28800}]}`,
		"from=2026-03-01&to=2026-03-01":    `"slot_seconds":7200,`,
		"from=2026-03-02&to=9999-12-31":    `"slot_seconds":21600,`,
		"to=2026-03-01T17:00:00-08:00":     `"slot_seconds":14400,`,
		"from=0000-01-01&to=2026-02-28":    `{"usage":[]}`,
		"from=2026-03-02T03:00:00Z&to=":    `{"usage":[]}`,
		"by=tag&from=2026-03-02T02:00:00Z": `{"key":"","runs":1,"slot_seconds":7200,`,
	} {
		s.want(s.call(adminToken, "GET", "/usage?"+query, ""), 200, want)
	}
	for query, want := range map[string]string{
		"by=group":       "by",
		"from=yesterday": "neither a date",
		"to=2026-02-30":  "neither a date",
		"to=" + url.QueryEscape("2026-03-01 9:00"): "neither a date",
		"from=2026-03-02&to=2026-03-01":            "is after to",
		"from=2026-03-02&to=2026-03-01T12:00:00Z":  "is after to",
	} {
		s.want(s.call(adminToken, "GET", "/usage?"+query, ""), 422, want)
		s.want(s.call(adminToken, "GET", "/usage.csv?"+query, ""), 422, want)
	}
}

func TestExportedUsageKeepsItsKeysAsText(t *testing.T) {
	s := serve(t)
	s.record("=cmd", "-1+1", `@a,"b"`)
	s.want(s.call(adminToken, "GET", "/usage.csv", ""), 200, "user,runs,slot_hours,lost_slot_hours,lost_share\n'=cmd,1,8,8,1\n")
	s.want(s.call(adminToken, "GET", "/usage.csv?by=tag", ""), 200, "\n'-1+1,1,8,8,1\n", "\n"+`"'@a,""b""",1,8,8,1`)
}

func TestTheQueueIsSortedOnlyOnRequest(t *testing.T) {
	s := serve(t)
	for _, priority := range []string{"1", "2", "0"} {
		s.want(s.call(adminToken, "POST", "/runs", trivialSpec+"priority: "+priority), 201)
	}
	for query, want := range map[string]string{"state=queued": "321", "sort=queue": "213", "sort=queue&cursor=1&limit=1": "1", "sort=queue&user=nobody": ""} {
		got := ""
		for _, run := range decode[spec.RunList](s, s.want(s.call(adminToken, "GET", "/runs?"+query, ""), 200)).Runs {
			got += run.ID
		}
		if got != want {
			t.Errorf("%s lists %q, want %q", query, got, want)
		}
	}
	s.want(s.call(adminToken, "GET", "/runs?sort=queue&state=running", ""), 422, "can only be queued")
}
