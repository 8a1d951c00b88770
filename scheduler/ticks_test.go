package scheduler

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"ringside/internal/testenv/testdb"
	"ringside/spec"
	"ringside/store"
	"ringside/wire"
)

func (h *harness) addToken(user string, role spec.Role) int64 {
	token := &store.Token{Hash: user + string(role), Name: user + string(role), UserName: user, Role: role}
	h.write(func(tx *store.Tx) error { return tx.AddToken(token) })
	return token.ID
}

// addHourly adds a schedule that is named after its user.
func (h *harness) addHourly(user string, suite *spec.Suite) spec.CronSchedule {
	return must(h.AddSchedule(h.Context(), user, spec.ScheduleRequest{Name: user, Cron: "@every 1h"}, suite))
}

func (h *harness) tickAfter(wait time.Duration) {
	h.clock.advance(wait)
	must(h.takeDueTicks(h.Context()))
}

func (h *harness) schedule(name string) *store.Schedule {
	return must(store.Get(h.Context(), h.Store, func(r store.Reader) (*store.Schedule, error) { return r.Schedule(name) }))
}

func (h *harness) wantTick(name string, submitted int64, outcome spec.TickOutcome, reason string) {
	h.Helper()
	got := h.schedule(name)
	if got.Submitted != submitted || got.LastOutcome != outcome || !strings.HasPrefix(got.LastReason, reason) {
		h.Fatalf("%s has submitted %d groups, and its last tick is %q (%s); want %d and %q (%s)", name, got.Submitted, got.LastOutcome, got.LastReason, submitted, outcome, reason)
	}
}

func TestAScheduleSkipsWhileItsGroupGoesAndCatchesUpOnce(t *testing.T) {
	t.Parallel()
	testdb.Each(t, func(t *testing.T, location string) {
		h := newCluster(t, location, 2)
		h.addToken("ada", spec.RoleMember)
		added := h.addHourly("ada", suiteOf("name: a"))
		h.tickAfter(time.Minute)
		h.wantTick("ada", 0, "", "")
		h.tickAfter(time.Hour)
		h.wantTick("ada", 1, spec.TickSubmitted, "")
		h.tickAfter(time.Hour)
		h.wantTick("ada", 1, spec.TickSkipped, "group 1 from an earlier tick had not ended")
		h.wantStates("after a skipped tick", spec.Starting)
		h.finish(1, wire.Exit{})

		h.tickAfter(10 * time.Hour)
		h.wantStates("after an outage", spec.Succeeded, spec.Starting)
		h.finish(2, wire.Exit{})
		h.tickAfter(0)
		h.wantTick("ada", 2, spec.TickSubmitted, "")
		if got, want := h.schedule("ada").NextTick.Time(), added.NextTick.Add(12*time.Hour); !got.Equal(want) {
			t.Errorf("the next tick is at %v, want %v", got, want)
		}

		h.deleteRun(2)
		h.tickAfter(time.Hour)
		h.wantTick("ada", 3, spec.TickSubmitted, "")
	})
}

func TestATickIsTakenOnceAndOnlyByTheLeader(t *testing.T) {
	t.Parallel()
	h := newCluster(t, testdb.Postgres(t), 2)
	h.addToken("ada", spec.RoleMember)
	h.addHourly("ada", suiteOf("name: a"))
	h.clock.advance(time.Hour)
	due := h.schedule("ada")
	config := h.Config
	config.Server = "follower"
	if err := New(config).takeTick(h.Context(), due); err == nil {
		t.Error("a server that does not lead took a tick")
	}
	for range 2 {
		must(0, h.takeTick(h.Context(), due))
	}
	h.wantTick("ada", 1, spec.TickSubmitted, "")
	h.wantStates("after one tick", spec.Starting)
}

func TestEachTickHasTheRightsThatItsOwnerHasThen(t *testing.T) {
	t.Parallel()
	h := newCluster(t, testdb.SQLite(t), 2)
	h.addToken("capped", spec.RoleMember)
	h.addHourly("capped", suiteOf("name: a", "priority: 5"))
	revoked := h.addToken("gone", spec.RoleMember)
	h.addToken("gone", spec.RoleViewer)
	h.addHourly("gone", suiteOf("name: a"))
	urgent := suiteOf("priority: 5")
	urgent.Stages[0].ByAdmin = true
	demoted := h.addToken("demoted", spec.RoleAdmin)
	h.addToken("demoted", spec.RoleMember)
	h.addHourly("demoted", urgent)
	h.addToken("root", spec.RoleAdmin)
	h.addHourly("root", urgent)
	h.write(func(tx *store.Tx) error {
		return errors.Join(tx.DeleteToken(revoked), tx.DeleteToken(demoted), tx.SetLimit(store.DefaultLimit, spec.Limit{MaxPriority: new(1)}))
	})

	h.tickAfter(time.Hour)
	h.wantTick("capped", 0, spec.TickFailed, "priority is 5, over your limit of 1")
	h.wantTick("demoted", 0, spec.TickFailed, "priority is 5, over your limit of 1")
	h.wantTick("gone", 0, spec.TickFailed, "gone no longer has a token that may submit")
	h.wantTick("root", 1, spec.TickSubmitted, "")
	h.wantStates("after three ticks that failed", spec.Starting)
}

func TestAUserHasALimitedNumberOfSchedules(t *testing.T) {
	t.Parallel()
	h := newHarness(t, testdb.SQLite(t))
	h.write(func(tx *store.Tx) error {
		for i := range maxSchedulesPerUser {
			must(0, tx.AddSchedule(&store.Schedule{Name: fmt.Sprint(i), UserName: "ada"}, nil, nil))
		}
		return nil
	})
	h.addHourly("bob", suiteOf("name: a"))
	_, err := h.AddSchedule(h.Context(), "ada", spec.ScheduleRequest{Name: "more", Cron: "@daily"}, suiteOf("name: a"))
	if !errors.Is(err, store.ErrConflict) {
		t.Errorf("got %v, want a refusal", err)
	}
}
