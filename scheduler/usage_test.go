package scheduler

import (
	"database/sql"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"ringside/internal/testenv"
	"ringside/internal/testenv/testdb"
	"ringside/migrations"
	"ringside/scheduler/lifecycle"
	"ringside/spec"
	"ringside/store"
	"ringside/wire"
)

var (
	usageKeys = []spec.UsageBy{spec.UsageByUser, spec.UsageByTag, spec.UsageByNode}
	// badImport blames no node, so no diagnosis follows it.
	badImport = spec.Cause{Code: spec.CauseMissingModule}
)

func (h *harness) usage(by spec.UsageBy, from, to time.Time, now store.Time) []spec.Usage {
	return must(store.Get(h.Context(), h.Store, func(r store.Reader) (spec.UsageList, error) {
		return r.Usage(by, store.TimeOf(from), store.TimeOf(to), now)
	})).Usage
}

// endAttempt has every node report a run's processes gone, and waits for the verdict.
func (h *harness) endAttempt(id int64) {
	for _, stored := range h.allocations(id) {
		for _, allocation := range h.assigned(stored.Node) {
			if allocation.AttemptID != stored.AttemptID {
				continue
			}
			status := wire.AllocationStatus{AttemptID: allocation.AttemptID, Done: true}
			for _, p := range allocation.Processes {
				status.Processes = append(status.Processes, wire.ProcessStatus{ID: p.ID, PID: 1, Exit: &wire.Exit{Stopped: allocation.Stop}})
			}
			h.report(stored.Node, status)
		}
	}
	h.awaitVerdicts()
}

func (h *harness) failAttempt(id int64, cause spec.Cause) {
	must(0, h.Lifecycle.FailAttempt(h.Context(), h.allocations(id)[0].AttemptID, cause))
	h.endAttempt(id)
}

// migrateLedgerAgain leaves the ledger as an upgrade would make it from the attempts.
func migrateLedgerAgain(location string) {
	driver, folder := "sqlite", "sqlite"
	if store.IsPostgres(location) {
		driver, folder = "pgx", "postgres"
	} else {
		location += "?_pragma=busy_timeout(10000)"
	}
	db := must(sql.Open(driver, location))
	defer db.Close()
	name := must(fs.Glob(migrations.Files, folder+"/*_ledger.sql"))[0]
	must(db.Exec("DROP TABLE ledger; DROP TABLE ledger_backlog; DROP TABLE overtaken; " + string(must(fs.ReadFile(migrations.Files, name)))))
}

// usageHistory plays days of a cluster's life, and remembers each run as its users saw it.
type usageHistory struct {
	*harness
	rng   *rand.Rand
	began time.Time
	runs  map[int64]spec.Run
	nodes map[[2]int64][]string // by run and attempt
}

func (u *usageHistory) step() {
	if len(u.harness.runs(spec.Queued)) < 3 {
		u.submit(pick(u.rng, "ada", "bob", "=cy"), "nodes: %d, ranks_per_node: %d, priority: %d, preemptible: %v, max_restarts: %d, tags: [%s]",
			1+u.rng.IntN(2), 1+u.rng.IntN(2), u.rng.IntN(3), u.rng.IntN(3) > 0, u.rng.IntN(3), pick(u.rng, "", "a", "b", "a, b"))
	}
	must(u.cycle(u.Context()))
	u.Store.Skip(time.Duration(u.rng.Int64N(int64(8 * time.Hour))))
	for _, run := range u.harness.runs(spec.Starting, spec.Running, spec.Stopping) {
		var nodes []string
		for _, allocation := range u.allocations(run.ID) {
			nodes = append(nodes, allocation.Node)
		}
		u.nodes[[2]int64{run.ID, int64(run.Attempt)}] = nodes
		switch chance := u.rng.IntN(10); {
		case run.State == spec.Stopping || chance < 2:
			u.endAttempt(run.ID)
		case chance < 5:
			u.failAttempt(run.ID, badImport)
		case chance == 5:
			u.failAttempt(run.ID, spec.Cause{Code: spec.CauseTimeLimit})
		}
	}
}

func (u *usageHistory) remember() {
	for _, run := range u.harness.runs() {
		u.runs[run.ID] = must(store.Get(u.Context(), u.Store, func(r store.Reader) (spec.Run, error) { return r.Describe(&run) }))
	}
}

// sum is the plain way: every attempt, every key.
func (u *usageHistory) sum(by spec.UsageBy, from, to, now time.Time) (list []spec.Usage) {
	sums := map[string]*spec.Usage{}
	for id, run := range u.runs {
		counted := map[string]bool{}
		for _, attempt := range run.Attempts {
			end := now
			if attempt.EndedAt != nil {
				end = *attempt.EndedAt
			}
			micros := min(end.UnixMicro(), to.UnixMicro()) - max(attempt.StartedAt.UnixMicro(), from.UnixMicro())
			if micros <= 0 {
				continue
			}
			keys, slots := []string{run.User}, run.Spec.Ranks()
			switch {
			case by == spec.UsageByNode:
				keys, slots = u.nodes[[2]int64{id, int64(attempt.Number)}], run.Spec.RanksPerNode
			case by == spec.UsageByTag && len(run.Spec.Tags) == 0:
				keys = []string{""}
			case by == spec.UsageByTag:
				keys = run.Spec.Tags
			}
			for _, key := range keys {
				if sums[key] == nil {
					sums[key] = &spec.Usage{Key: key}
				}
				if !counted[key] {
					counted[key] = true
					sums[key].Runs++
				}
				sums[key].SlotSeconds += float64(slots) * float64(micros) / 1e6
				if attempt.Cause != nil && attempt.Cause.Code != spec.CauseTimeLimit {
					sums[key].LostSlotSeconds += float64(slots) * float64(micros) / 1e6
				}
			}
		}
	}
	for _, sum := range sums {
		list = append(list, *sum)
	}
	return list
}

// check compares all time, some days, some odd periods, and the periods that an attempt's own ends bound.
func (u *usageHistory) check(when string) {
	u.Helper()
	now := u.Store.Now()
	moment := func() time.Time {
		return u.began.Add(time.Duration(u.rng.Int64N(int64(now.Time().Sub(u.began))))).Truncate(time.Microsecond)
	}
	periods := [][2]string{{"", ""}}
	for range 3 {
		day := moment().Format(time.DateOnly)
		from := moment()
		to := from.Add(30 * time.Hour).In(time.FixedZone("", -7*3600))
		periods = append(periods, [2]string{day, day}, [2]string{from.Format(time.RFC3339Nano), to.Format(time.RFC3339Nano)})
	}
	first := u.runs[1].Attempts[0]
	start, end := first.StartedAt.Format(time.RFC3339Nano), first.EndedAt.Format(time.RFC3339Nano)
	periods = append(periods, [2]string{start, end}, [2]string{"", start}, [2]string{end, ""})
	byKey := cmpopts.SortSlices(func(a, b spec.Usage) bool { return a.Key < b.Key })
	for _, period := range periods {
		from, to, err := spec.ParsePeriod(period[0], period[1])
		if err != nil {
			u.Fatal(err)
		}
		for _, by := range usageKeys {
			diff := cmp.Diff(u.sum(by, from, to, now.Time()), u.usage(by, from, to, now), byKey, cmpopts.EquateEmpty(), cmpopts.EquateApprox(0, 1e-6))
			if diff != "" {
				u.Fatalf("%s, usage by %s over %q differs (-sum +usage):\n%s", when, by, period, diff)
			}
		}
	}
}

func (u *usageHistory) hasAttempt(like func(spec.Attempt) bool) bool {
	for _, run := range u.runs {
		if slices.ContainsFunc(run.Attempts, like) {
			return true
		}
	}
	return false
}

func TestUsageIsTheSumOverAttempts(t *testing.T) {
	t.Parallel()
	seeds := uint64(1)
	if testenv.Full() {
		seeds = 10
	}
	for seed := range seeds {
		testdb.Each(t, func(t *testing.T, location string) { testUsage(t, location, seed) })
	}
}

func testUsage(t *testing.T, location string, seed uint64) {
	h := newHarness(t, location)
	u := &usageHistory{harness: h, rng: rand.New(rand.NewPCG(seed, 2)), began: h.Store.Now().Time(), runs: map[int64]spec.Run{}, nodes: map[[2]int64][]string{}}
	for i := range 3 {
		h.join(fmt.Sprint("n", i+1), 2)
	}
	events := []func(spec.Attempt) bool{
		func(a spec.Attempt) bool { return strings.Contains(a.Reason, "preempted") && a.EndedAt != nil },
		func(a spec.Attempt) bool { return a.Number > 2 },
		func(a spec.Attempt) bool { return a.Cause != nil && a.Cause.Code == badImport.Code },
		func(a spec.Attempt) bool { return a.Cause != nil && a.Cause.Code == spec.CauseTimeLimit },
		func(a spec.Attempt) bool { return a.EndedAt != nil && a.EndedAt.Day() != a.StartedAt.Day() },
		func(a spec.Attempt) bool { return a.Number > 1 && a.EndedAt == nil },
	}
	isMissing := func(event func(spec.Attempt) bool) bool { return !u.hasAttempt(event) }
	for steps := 0; steps < 20 || slices.ContainsFunc(events, isMissing); steps++ {
		if steps == 300 {
			t.Fatalf("seed %d was too calm to show anything", seed)
		}
		u.step()
		if steps >= 19 {
			u.remember()
		}
	}
	u.check("as recorded")

	ended := h.runs(spec.Succeeded, spec.Failed)
	must(h.Lifecycle.Update(t.Context(), ended[0].ID, spec.RunUpdate{Tags: []string{"late"}}, lifecycle.Caller{Admin: true}))
	u.remember()
	u.check("after a change of tags")

	migrateLedgerAgain(location)
	u.check("as migrated")

	for _, run := range ended {
		h.deleteRun(run.ID)
	}
	u.check("after deleting runs")

	h.lose("n1")
	for _, run := range h.runs(spec.Stopping) {
		h.endAttempt(run.ID)
	}
	h.write(func(tx *store.Tx) error { return tx.DeleteNode("n1") })
	u.remember()
	u.check("after forgetting a node")
}

// trainFor lets a run's attempt take a step each minute.
func (h *harness) trainFor(id, first, last int64) {
	ends := wire.StepEnds{From: wire.StepSource{Loss: "loss"}}
	for step := first; step <= last; step++ {
		h.Store.Skip(time.Minute)
		ends.Ends = append(ends.Ends, wire.StepEnd{Step: step, At: h.Store.Now().Moment()})
	}
	attemptID := h.allocations(id)[0].AttemptID
	must(0, h.Store.WriteOutput(h.Context(), id, func(tx *store.Tx) error { return tx.AddStepTimes(attemptID, []wire.StepEnds{ends}, nil) }))
}

func TestAFaultCostsWhatGoodputSaysOnceTheNextAttemptShowsIt(t *testing.T) {
	t.Parallel()
	testdb.Each(t, func(t *testing.T, location string) {
		h := newCluster(t, location, 2)
		h.submit("ada", "nodes: 2, max_restarts: 1")
		began := h.Store.Now().Time()
		wantLost := func(when string, until time.Duration, minutes float64) {
			t.Helper()
			got := h.usage(spec.UsageByUser, began, began.Add(until), h.Store.Now())[0].LostSlotSeconds / 2 / 60
			if got < minutes-2 || got > minutes+2 {
				t.Errorf("%s, each slot has lost %.1f minutes, want %v", when, got, minutes)
			}
		}
		const all = 24 * time.Hour
		h.wantOn(1, "n1 n2")
		h.Store.Skip(10 * time.Minute)
		h.trainFor(1, 1, 60)
		h.failAttempt(1, badImport)
		wantLost("after the fault", all, 10)

		h.wantOn(1, "n1 n2")
		h.Store.Skip(10 * time.Minute)
		h.trainFor(1, 41, 70)
		wantLost("while steps 41 to 60 are done again", all, 10+20)
		h.endAttempt(1)
		wantLost("after the run's end", all, 10+20)
		wantLost("up to step 45", 55*time.Minute, 10+5)

		migrateLedgerAgain(location)
		must(0, h.Store.Tidy(t.Context()))
		wantLost("as migrated", all, 10+20)
		migrateLedgerAgain(location)
		h.deleteRun(1)
		wantLost("as migrated and deleted at once", all, 10+20)
	})
}
