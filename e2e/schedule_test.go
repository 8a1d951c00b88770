package e2e

import (
	"path/filepath"
	"slices"
	"testing"

	"ringside/client"
	"ringside/internal/testcluster"
	"ringside/internal/testenv"
	"ringside/internal/testenv/testdb"
	"ringside/spec"
)

// awaitTick returns the cluster's only schedule once a condition holds for it.
func awaitTick(c *testcluster.Cluster, what string, condition func(spec.CronSchedule) bool) (schedule spec.CronSchedule) {
	testenv.Eventually(c.T, what, func() bool {
		schedule = testcluster.Must(c.Client.Schedules(c.Context()))(c.T).Schedules[0]
		return schedule.LastTick != nil && condition(schedule)
	})
	return schedule
}

func TestAScheduleGoesOnFromABackupOnTheOtherEngine(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, testcluster.Options{Workers: -1})
	write(c.Machine, "code/tick.sh", "echo from the upload")
	write(c.Machine, "tick.yaml", "{kind: command, workdir: code, command: sh tick.sh}")
	wantExit(t, c.Run("schedule", "add", "often", "@every", "1s", "tick.yaml"), 2, "expression in quotes")
	c.MustRun("schedule", "add", "often", "@every 1s", "tick.yaml")
	awaitTick(c, "a group waits for a node", func(s spec.CronSchedule) bool { return s.Submitted == 1 })
	c.MustRun("backup", "saved.db")
	c.Server.Kill()

	database := testdb.Postgres(t)
	restored := testcluster.Start(t, testcluster.Options{Database: database, Workers: -1, BeforeStart: func(fresh *testcluster.Cluster) {
		fresh.MustRun("restore", filepath.Join(c.Home, "saved.db"), "--data", fresh.ServerDir(), "--db", database)
	}})
	wantNoSecondGroup(restored)
	restored.StartWorker("node-1")
	awaitTick(restored, "a second group", func(s spec.CronSchedule) bool { return s.Submitted > 1 })
	second := restored.Finish(spec.Run{ID: "2"}, spec.Succeeded)
	wantText(t, restored.Log(second, client.LogQuery{}), "from the upload")
	restored.MustRun("schedule", "add", "another", "@yearly", filepath.Join(c.Home, "tick.yaml"))
}

// wantNoSecondGroup waits for a further tick, which has to be skipped since the first group has not ended.
func wantNoSecondGroup(c *testcluster.Cluster) {
	due := awaitTick(c, "a tick", func(spec.CronSchedule) bool { return true }).NextTick
	schedule := awaitTick(c, "a further tick", func(s spec.CronSchedule) bool { return s.NextTick.After(due) })
	if schedule.Submitted != 1 || schedule.LastTick.Outcome != spec.TickSkipped {
		c.T.Fatalf("the schedule has submitted %d groups, and its last tick is %s; want 1 and skipped", schedule.Submitted, schedule.LastTick.Outcome)
	}
}

// wantOneGroupAtATime checks that a schedule has made all the cluster's groups, each after the end of the one before.
func wantOneGroupAtATime(c *testcluster.Cluster) {
	schedule := awaitTick(c, "a second group", func(s spec.CronSchedule) bool { return s.Submitted > 1 })
	c.MustRun("schedule", "rm", schedule.Name)
	var groups []spec.Group
	for _, group := range slices.Backward(testcluster.Must(c.Client.Groups(c.Context(), client.GroupQuery{Limit: 1000}))(c.T).Groups) {
		groups = append(groups, testcluster.Must(c.Client.WaitGroup(c.Context(), group.ID))(c.T))
	}
	wantOneGroupPerTick(c.T, schedule, groups)
}
