package collective_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"ringside/rank/collective"
	"ringside/rank/collective/collectivetest"
	"ringside/spec"
)

// metered counts the keys that a rendezvous is given and hands out.
type metered struct {
	collectivetest.Rendezvous
	put, got atomic.Int64
}

func (m *metered) Put(ctx context.Context, key string, value []byte) error {
	m.put.Add(1)
	return m.Rendezvous.Put(ctx, key, value)
}

func (m *metered) Await(ctx context.Context, prefix string, count int) (map[string][]byte, error) {
	found, err := m.Rendezvous.Await(ctx, prefix, count)
	m.got.Add(int64(len(found)))
	return found, err
}

// group has the even ranks of a run, so that an index in it differs from the rank.
func group(size, place int, timeout time.Duration) collective.Group {
	g := collective.Group{Name: "even", Rank: place, Timeout: timeout}
	for i := range size {
		g.Members = append(g.Members, 2*i)
	}
	return g
}

func TestMeetMakesOneIDOnceAllHaveComeWithLinearTraffic(t *testing.T) {
	const n = 64
	var rv metered
	var made atomic.Int64
	for place, err := range collectivetest.Each(n, func(place int) error {
		id, err := collective.Meet(t.Context(), &rv, group(n, place, time.Minute), func() ([]byte, error) {
			if made.Add(1) != 1 || place != 0 || rv.put.Load() != n {
				t.Errorf("member %d made an id with %d present", place, rv.put.Load())
			}
			return []byte("id"), nil
		})
		if string(id) != "id" {
			t.Errorf("member %d got %q", place, id)
		}
		return err
	}) {
		if err != nil {
			t.Errorf("member %d: %v", place, err)
		}
	}
	if got := rv.got.Load(); got > 2*n {
		t.Errorf("%d keys were read", got)
	}
}

func TestMeetNamesTheRanksThatNeverCame(t *testing.T) {
	var rv collectivetest.Rendezvous
	for _, step := range []struct {
		place int
		want  string
	}{{1, "ranks 0, 4, 6 never came"}, {0, "ranks 4, 6 never came"}, {3, "rank 4 never came"}} {
		_, err := collective.Meet(t.Context(), &rv, group(4, step.place, 5*time.Millisecond), nil)
		if cause, ok := errors.AsType[*spec.Cause](err); !ok || cause.Code != spec.CauseCollectiveTimeout || !strings.HasSuffix(cause.Evidence, step.want) {
			t.Errorf("got %v, want %q", err, step.want)
		}
	}
}

func TestMeetPassesOnCancellationAndAFailureToMakeTheID(t *testing.T) {
	var rv collectivetest.Rendezvous
	failure := errors.New("no driver")
	if _, err := collective.Meet(t.Context(), &rv, group(1, 0, time.Minute), func() ([]byte, error) { return nil, failure }); !errors.Is(err, failure) {
		t.Error(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := collective.MeetAll(ctx, &rv, group(2, 0, time.Minute), []byte("card")); !errors.Is(err, context.Canceled) {
		t.Error(err)
	}
}

func TestNameRanksJoinsRunsAndCutsLongLists(t *testing.T) {
	if got := collective.NameRanks([]int{1, 8, 9, 10, 12}); got != "ranks 1, 8-10, 12" {
		t.Error(got)
	}
	if got := collective.NameRanks(group(1000, 0, 0).Members); !strings.HasSuffix(got, "60, 62 and 968 more") {
		t.Error(got)
	}
}
