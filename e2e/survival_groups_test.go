package e2e

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"ringside/client"
	"ringside/internal/testcluster"
	"ringside/internal/testenv"
	"ringside/spec"
)

// batchWork is a pipeline and a schedule, whose runs each add their id to one file.
type batchWork struct {
	*testcluster.Cluster
	t        *testing.T
	pipeline spec.Group
}

// startBatchWork starts a pipeline whose matrix waits for the file "enough", so that it goes on among the later kills.
func startBatchWork(t *testing.T, c *testcluster.Cluster) *batchWork {
	record := "echo $RINGSIDE_RUN_ID >>" + filepath.Join(c.Home, "batch")
	docs := testcluster.Must(spec.ParseAll([]byte(`
{kind: command, name: prepare, command: '` + record + `; until [ -e ` + c.Home + `/enough ]; do sleep 0.1; done'}
---
{kind: command, name: train, after: [prepare], matrix: {N: [1, 2, 3]}, max_parallel: 2, command: '` + record + `'}
---
{kind: command, name: report, after: [train], command: '` + record + `'}`)))(t)
	pipeline := testcluster.Must(c.Client.SubmitGroup(c.Context(), docs))(t)
	write(c.Machine, "tick.yaml", "{kind: command, name: tick, command: '"+record+"'}")
	c.MustRun("schedule", "add", "often", "@every 1s", filepath.Join(c.Home, "tick.yaml"))
	return &batchWork{Cluster: c, t: t, pipeline: pipeline}
}

// wantEachRunOnce removes the schedule, waits for all groups, and returns how many runs they have.
func (b *batchWork) wantEachRunOnce() int {
	t := b.t
	var schedule spec.CronSchedule
	testenv.Eventually(t, "the schedule has submitted twice", func() bool {
		schedule = testcluster.Must(b.Client.Schedules(b.Context()))(t).Schedules[0]
		return schedule.Submitted >= 2
	})
	wantText(t, b.MustRun("schedule", "ls"), "often", "@every 1s", "UTC")
	b.MustRun("schedule", "rm", "often")

	groups := testcluster.Must(b.Client.Groups(b.Context(), client.GroupQuery{Limit: 1000}))(t).Groups
	slices.Reverse(groups)
	var ids []string
	for i, group := range groups {
		testcluster.Must(b.Client.WaitGroup(b.Context(), group.ID))(t)
		groups[i] = testcluster.Must(b.Client.Group(b.Context(), group.ID))(t)
		for _, run := range groups[i].Runs {
			if run.State != spec.Succeeded || run.Attempt != 1 {
				t.Fatalf("run %s (%s) is %s at attempt %d (%s), want a success at the first", run.ID, run.Name, run.State, run.Attempt, run.Reason)
			}
			ids = append(ids, run.ID)
		}
	}
	b.wantStartedOnceAndInOrder(ids)
	wantOneGroupPerTick(t, schedule, groups[1:])
	return len(ids)
}

func (b *batchWork) wantStartedOnceAndInOrder(ids []string) {
	started := strings.Fields(readFile(b.t, b.Home, "batch"))
	if !slices.Equal(slices.Sorted(slices.Values(started)), slices.Sorted(slices.Values(ids))) {
		b.t.Fatalf("the runs %v started, want each of %v once", started, ids)
	}
	runs := b.pipeline.Runs
	place := func(run spec.Run) int { return slices.Index(started, run.ID) }
	for _, train := range runs[1:4] {
		if place(train) < place(runs[0]) || place(train) > place(runs[4]) {
			b.t.Errorf("the runs started in the order %v, want %s between %s and %s", started, train.ID, runs[0].ID, runs[4].ID)
		}
	}
}

func wantOneGroupPerTick(t testing.TB, schedule spec.CronSchedule, groups []spec.Group) {
	stored := 1 + slices.IndexFunc(groups, func(group spec.Group) bool { return group.ID == schedule.LastGroup })
	if int64(stored) != schedule.Submitted {
		t.Errorf("%d ticks submitted a group, and %d groups are stored", schedule.Submitted, stored)
	}
	if ticks := int(schedule.NextTick.Sub(schedule.CreatedAt).Seconds()) + 1; stored > ticks {
		t.Errorf("%d groups came of at most %d ticks", stored, ticks)
	}
	for i, group := range groups[1:] {
		if before := groups[i]; group.CreatedAt.Before(*before.EndedAt) {
			t.Errorf("group %s was submitted at %v, before group %s ended at %v", group.ID, group.CreatedAt, before.ID, before.EndedAt)
		}
	}
}
