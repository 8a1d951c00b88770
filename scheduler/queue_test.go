package scheduler

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"ringside/internal/testenv"
	"ringside/internal/testenv/testdb"
	"ringside/scheduler/lifecycle"
	"ringside/spec"
	"ringside/store"
)

// listQueue asks a server that does not lead.
func (h *harness) listQueue() []spec.Run {
	config := h.Config
	config.Server = "follower"
	return must(New(config).Queue(h.Context(), store.RunFilter{}, 0, 5000)).Runs
}

// changeLeader forgets all that the leader has in memory.
func (h *harness) changeLeader() { h.Scheduler = New(h.Config) }

// cycleUntilQuiet follows each start with another cycle, as a leader does. It returns the placed runs.
func (h *harness) cycleUntilQuiet() (placed []store.Run) {
	for before := -1; len(placed) > before; {
		before = len(h.runs(spec.Starting, spec.Running))
		must(h.cycle(h.Context()))
		placed = h.runs(spec.Starting, spec.Running)
	}
	return placed
}

// runToLimits lets each run use its whole time limit, and lists the runs once none is left.
func (h *harness) runToLimits() []store.Run {
	for {
		running := h.cycleUntilQuiet()
		if len(running) == 0 {
			break
		}
		endOf := func(run store.Run) store.Time { return run.StartedAt.Add(time.Duration(run.Spec.Timeout)) }
		next := endOf(slices.MinFunc(running, func(a, b store.Run) int { return cmp.Compare(endOf(a), endOf(b)) }))
		h.Store.Skip(next.Time().Sub(h.Store.Now().Time()))
		for _, run := range running {
			if endOf(run) < next.Add(slack) {
				h.endAttempt(run.ID)
			}
		}
	}
	return h.runs(spec.Succeeded)
}

// slack is for the time that the test itself takes. Time limits are multiples of twice this.
const slack = 5 * time.Minute

func TestRunsStartInTheListedOrderAndWhenExpected(t *testing.T) {
	t.Parallel()
	seeds := uint64(2)
	if testenv.Full() {
		seeds = 40
	}
	for seed := range seeds {
		rng := rand.New(rand.NewPCG(seed, 3))
		h := newHarness(t, testdb.SQLite(t))
		h.HalfLife = 100 * 24 * time.Hour
		for i := range 3 {
			h.join(fmt.Sprint("n", i+1), 2)
		}
		// The limits vary widely, since a run that fits a gap to the microsecond may or may not backfill.
		keys := func() string {
			return fmt.Sprintf("nodes: %d, ranks_per_node: %d, priority: %d, grace: 0s, timeout: %d0m", 1+rng.IntN(3), 1+rng.IntN(2), rng.IntN(5)/4, 1+rng.IntN(30_000))
		}
		for i := range 14 {
			h.submit(pick(rng, "ada", "bob", "cy"), "%s", keys())
			if i == 6 {
				h.submitGroup("bob", "matrix: {N: [1, 2, 3, 4]}, max_parallel: 2, "+keys())
			}
		}
		h.cycleUntilQuiet()
		listed := h.listQueue()
		starts := map[string]time.Time{}
		for _, run := range h.runToLimits() {
			starts[store.FormatID(run.ID)] = run.StartedAt.Time()
		}
		if len(listed) < 10 {
			t.Fatalf("seed %d queued only %d runs", seed, len(listed))
		}
		for i, run := range listed {
			if run.QueuePosition != i+1 || run.ExpectedStart == nil {
				t.Fatalf("seed %d: run %s is listed as number %d with position %d and start %v", seed, run.ID, i+1, run.QueuePosition, run.ExpectedStart)
			}
			if off := starts[run.ID].Sub(*run.ExpectedStart); off.Abs() > slack {
				t.Errorf("seed %d: run %s started %v after its expected start", seed, run.ID, off)
			}
			if i > 0 && starts[run.ID].Before(starts[listed[i-1].ID].Add(-slack)) {
				t.Errorf("seed %d: run %s started before run %s, which is listed first", seed, run.ID, listed[i-1].ID)
			}
		}
	}
}

func TestTheQueueGuessesNoStartAndEndsWithRunsThatWaitOrAreHeld(t *testing.T) {
	t.Parallel()
	testdb.Each(t, func(t *testing.T, location string) {
		h := newCluster(t, location, 1)
		h.submit("ada", "timeout: 1h")
		must(h.cycle(t.Context()))
		h.submit("ada", "name: held, priority: 9")
		must(h.Lifecycle.Update(t.Context(), 2, spec.RunUpdate{Held: new(true)}, lifecycle.Caller{User: "ada"}))
		h.submit("ada", "name: dependent, priority: 9, after: [1]")
		h.submit("ada", "name: too-large, priority: 9, nodes: 2")
		h.submit("ada", "name: last, timeout: 1h")
		h.submit("ada", "name: unlimited, priority: 1")
		frames := h.cursor(store.ClusterStream)
		var got []string
		for _, run := range h.listQueue() {
			got = append(got, fmt.Sprint(run.Name, " ", run.QueuePosition, " ", run.ExpectedStart != nil))
		}
		want := []string{"unlimited 1 true", "last 2 false", "too-large 3 false", "dependent 0 false", "held 0 false"}
		if !slices.Equal(got, want) {
			t.Errorf("got the names, positions and known starts %q, want %q", got, want)
		}
		page := must(h.Queue(t.Context(), store.RunFilter{Search: store.RunSearch{User: "ada"}}, 1, 2))
		if len(page.Runs) != 2 || page.Runs[0].Name != "last" || page.Next != "3" {
			t.Errorf("the page after the first run is %+v", page)
		}
		if page.Cursor != store.FormatID(frames) {
			t.Errorf("listing moved the stream from %d to %s", frames, page.Cursor)
		}
	})
}

// use has a user hold the only slot for some time.
func (h *harness) use(user string, length time.Duration) {
	id := must(store.ParseRunID(h.submit(user, "nodes: 1").ID))
	must(h.cycle(h.Context()))
	h.Store.Skip(length)
	h.endAttempt(id)
}

// startNext runs a cycle, and ends the one run that it starts.
func (h *harness) startNext() (user string) {
	must(h.cycle(h.Context()))
	run := h.runs(spec.Starting)[0]
	h.endAttempt(run.ID)
	return run.UserName
}

func TestFairShareCountsRecentUseByItsAgeUnderAnyLeader(t *testing.T) {
	t.Parallel()
	for halfLife, want := range map[time.Duration]string{0: "cy ada bob", time.Hour: "ada bob cy", 100 * time.Hour: "bob cy ada"} {
		h := newCluster(t, testdb.SQLite(t), 1)
		h.HalfLife = halfLife
		h.use("ada", 10*time.Hour)
		h.use("bob", 2*time.Hour)
		h.use("cy", 3*time.Hour)
		if halfLife == time.Hour {
			h.deleteRun(2)
		}
		for _, user := range []string{"cy", "ada", "bob"} {
			h.submit(user, "nodes: 1")
		}
		first := h.startNext()
		h.changeLeader()
		if got := fmt.Sprint(first, " ", h.startNext(), " ", h.startNext()); got != want {
			t.Errorf("with a half-life of %v the order is %s, want %s", halfLife, got, want)
		}
	}
}

func TestAHeavyUserIsNotStarvedWhileLeadersChange(t *testing.T) {
	t.Parallel()
	h := newCluster(t, testdb.SQLite(t), 1)
	h.HalfLife = time.Hour
	h.use("ada", 10*time.Hour)
	h.submit("ada", "nodes: 1")
	const mostOvertaken = 16
	for overtaken := range mostOvertaken + 1 {
		h.submit("bob", "nodes: 1")
		h.changeLeader()
		want := "bob"
		if overtaken == mostOvertaken {
			want = "ada"
		}
		if listed := h.listQueue()[0].User; listed != want {
			t.Errorf("after %d of bob's runs, %s is listed first", overtaken, listed)
		}
		if got := h.startNext(); got != want {
			t.Fatalf("after %d of bob's runs, %s starts", overtaken, got)
		}
	}
}
