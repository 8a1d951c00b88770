package e2e

import (
	"testing"

	"ringside/client"
	"ringside/internal/testcluster"
	"ringside/spec"
)

func TestAnExtendedRunIsSignalledAgainAndALimitThatHasPassedEndsIt(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, testcluster.Options{Workers: 1})
	// The signal is due at once, until the limit is extended.
	const script = `trap 'echo saved' USR1; sleep 1000 & while :; do wait; done`
	run := decode[spec.Run](t, c.MustRun("run", "--detach", "--json", "--timeout", "1h", "--signal", "usr1@3599.99s", "--tag", "long", "--notes", "first try", "--", script))
	c.AwaitLog(run, "saved", 1)
	c.AwaitState(run, spec.Running)
	wantText(t, c.MustRun("update", run.ID, "--timeout", "2h", "--tag", "saved", "--untag", "long"), "2h, until", "first try")
	c.MustRun("exec", run.ID, "--", "true") // so the worker has the new assignment
	c.MustRun("update", run.ID, "--timeout", "1h")
	c.AwaitLog(run, "saved", 2)

	endless := c.Submit("{kind: command, command: [sleep, 1000]}")
	c.AwaitState(endless, spec.Running)
	wantText(t, c.MustRun("update", endless.ID, "--timeout", "1ms"), "which has passed")
	wantText(t, c.Finish(endless, spec.Failed).Reason, "timeout of 1ms")

	if runs := decode[spec.RunList](t, c.MustRun("ls", "--json", "--user", "admin", "--tag", "saved")).Runs; len(runs) != 1 || runs[0].ID != run.ID {
		t.Errorf("the tag lists %d runs, want only run %s", len(runs), run.ID)
	}
	wantExit(t, c.Run("cancel", "999", run.ID), 1, "cannot cancel 999", "run "+run.ID+" is stopping")
	c.Finish(run, spec.Cancelled)
}

func TestALimitIsSetFlagByFlagAndRefusesAMembersFileAtItsLine(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, testcluster.Options{Workers: 1})
	c.MustRun("limit", "set", "--default", "--max-grace", "5s", "--max-timeout", "1h")
	c.MustRun("limit", "set", "--default", "--max-priority", "10", "--max-timeout", "none")
	wantExit(t, c.Run("limit", "set", " ann ", "--max-timeout", "2d"), 0, "applies to nobody yet")
	wantText(t, c.MustRun("limit", "ls"), "10 (default)  48h          5s (default)", "none")
	token := testcluster.Must(c.Client.CreateToken(c.Context(), spec.Identity{Name: "ann", Role: spec.RoleMember}))(t)
	c.Env = append(c.Env, "RINGSIDE_TOKEN="+token.Token)

	file := write(c.Machine, "job.yaml", "kind: command\ncommand: [true]\npriority: 11\n")
	wantExit(t, c.Run("submit", file), 2, "job.yaml:3:1: priority is 11, over your limit of 10")
	wantExit(t, c.Run("run", "--timeout", "3d", "--", "true"), 2, "timeout is 72h, over your limit of 48h")
	c.MustRun("run", "--", "true")
	run := testcluster.Must(c.Client.Runs(c.Context(), client.RunQuery{User: "ann"}))(t).Runs[0]
	if got := run.Spec.Timeout.String() + " " + run.Spec.Grace.String(); got != "48h 5s" {
		t.Errorf("the timeout and the grace are %s, want the caps of 48h and 5s", got)
	}
}
