package scheduler

import (
	"errors"
	"strings"
	"testing"

	"ringside/internal/testenv/testdb"
	"ringside/spec"
	"ringside/store"
	"ringside/wire"
)

func TestAfterWaitsForAnEndAFailureOrAGroup(t *testing.T) {
	t.Parallel()
	testdb.Each(t, func(t *testing.T, location string) {
		h := newCluster(t, location, 8)
		h.submitGroup("bob", "name: sweep, "+matrixOf(2))
		for _, after := range []string{"'ended:1'", "'failed:1'", "'group:1'", "'ended:group:1', 1", "'failed:group:1'"} {
			h.submit("bob", "after: [%s]", after)
		}
		h.wantRun(6, spec.Queued, "waiting for run 1 to succeed and group 1 to end")
		h.finish(1, wire.Exit{})
		h.wantStates("after a success", spec.Succeeded, spec.Starting, spec.Starting, spec.Cancelled, spec.Queued, spec.Queued, spec.Queued)
		h.wantRun(4, spec.Cancelled, "not started, since run 1 (sweep N=0) succeeded")
		h.finish(2, raised)
		h.cycleThroughTests()
		h.wantRun(5, spec.Cancelled, "not started, since group 1 (sweep) failed")
		h.wantRun(6, spec.Starting, "")
		h.wantRun(7, spec.Starting, "")

		h.submit("bob", "after: ['failed:2', 'ended:group:1']")
		h.submit("bob", "after: ['group:1']")
		h.wantRun(8, spec.Starting, "")
		h.wantRun(9, spec.Cancelled, "not started, since group 1 (sweep) failed")
		_, err := h.SubmitGroup(h.Context(), "bob", suiteOf("after: ['group:2'], "+matrixOf(2)), "")
		if err == nil || !strings.Contains(err.Error(), "names group 2, which does not exist") {
			t.Errorf("a group that waits for itself gave the error %v", err)
		}
	})
}

func TestSingletonWaitsOnlyForTheUsersOwnRunsOfThatName(t *testing.T) {
	t.Parallel()
	testdb.Each(t, func(t *testing.T, location string) {
		h := newCluster(t, location, 8)
		h.submit("ada", "name: a")
		h.submit("bob", "name: b")
		h.submit("bob", "name: a, after: [singleton]")
		h.submitGroup("bob", "name: a, after: [singleton], "+matrixOf(1))
		h.submit("bob", "name: a, after: [singleton]")
		h.wantStates("at first", spec.Starting, spec.Starting, spec.Starting, spec.Queued, spec.Queued)
		h.finish(3, wire.Exit{})
		h.wantStates("after the first", spec.Starting, spec.Starting, spec.Succeeded, spec.Starting, spec.Queued)
		h.finish(4, wire.Exit{})
		h.wantRun(5, spec.Starting, "")
	})
}

func TestAHeldArraysEnvironmentIsDeletedWithItsLastRun(t *testing.T) {
	t.Parallel()
	testdb.Each(t, func(t *testing.T, location string) {
		h := newCluster(t, location, 2)
		suite := suiteOf("submit_env: abc, " + matrixOf(2))
		suite.Stages[0].SealedEnv = []byte("sealed")
		suite.Stages[0].Held = true
		must(h.SubmitGroup(h.Context(), "bob", suite, ""))
		h.wantStates("while held", spec.Queued, spec.Queued)
		h.submit("bob", "submit_env: abc, nodes: 99")
		for id := range int64(3) {
			h.cancel(id + 1)
		}
		for _, id := range []int64{3, 1, 2} {
			must(store.Get(h.Context(), h.Store, func(r store.Reader) (*store.SubmitEnv, error) { return r.SubmitEnv("bob", "abc") }))
			h.deleteRun(id)
		}
		_, err := store.Get(h.Context(), h.Store, func(r store.Reader) (*store.SubmitEnv, error) { return r.SubmitEnv("bob", "abc") })
		if !errors.Is(err, store.ErrNotFound) {
			t.Errorf("after its runs were deleted, reading the environment gave the error %v", err)
		}
	})
}
