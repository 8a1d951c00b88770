package e2e

import (
	"strings"
	"testing"

	"ringside/client"
	"ringside/internal/testcluster"
	"ringside/spec"
)

func TestLogsSelectsAWorldRankAndTheLastLines(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, testcluster.Options{Workers: 1})
	const command = "kind: command\nranks_per_node: 2\n"
	c.Finish(c.Submit(command+"command: echo first $RANK; echo last $RANK"), spec.Succeeded)
	c.Finish(c.Submit(command+`launch: per_node
command: |
  echo "[rank1]: first"; echo "[default1]:local"; echo "[rank0]: other"; echo "[rank1]: last"`), spec.Succeeded)
	c.Finish(c.Submit(command+"launch: per_node\ncommand: echo plain"), spec.Succeeded)

	for args, want := range map[string]string{
		"1 --world-rank 1":          "first 1\nlast 1\n",
		"1 --rank 0 --tail 1":       "last 0\n",
		"1 --tail 0":                "",
		"2 --world-rank 1":          "[rank1]: first\n[rank1]: last\n",
		"2 --world-rank 0 --tail 1": "[rank0]: other\n",
		"2 --tail 2":                "[0] [rank0]: other\n[0] [rank1]: last\n",
	} {
		for _, logs := range []string{"logs ", "logs -f "} {
			if got := c.MustRun(strings.Fields(logs + args)...); got != want {
				t.Errorf("%s printed %q, want %q", logs+args, got, want)
			}
		}
	}
	for args, want := range map[string]string{
		"logs 3 --world-rank 1":    "lines cannot be told apart",
		"logs 3 --world-rank 1 -f": "no line of run 3 can be told to be world rank 1's",
		"logs 2 --world-rank 5":    "no line of run 2 can be told to be world rank 5's",
		"logs 1 --rank 2 -f":       "use 0 to 1",
	} {
		result := c.Run(strings.Fields(args)...)
		wantText(t, result.Stderr, want)
		if result.Stdout != "" {
			t.Errorf("%s printed %q, want nothing", args, result.Stdout)
		}
	}
}

func TestARunsLogQuotaKeepsBothEndsAndSaysWhyTheMiddleIsGone(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, testcluster.Options{Workers: 1, ServerArgs: []string{"--run-log-quota", "2M"}})
	run := c.Finish(c.Submit("{kind: command, command: 'echo first; seq 1000000; echo last'}"), spec.Succeeded)
	log := c.Log(run, client.LogQuery{Rank: new(0)})
	if !strings.HasPrefix(log, "first\n1\n") || !strings.HasSuffix(log, "1000000\nlast\n") {
		t.Errorf("the log runs from %.20q to %q, want both of its ends", log, log[len(log)-20:])
	}
	if got := strings.Count(log, "dropped here, past the log quota of the run]"); got != 1 {
		t.Errorf("the log names the run's quota %d times, want once", got)
	}
	if len(log) > 3<<20 {
		t.Errorf("the log has %d bytes, want about 2 MiB", len(log))
	}
}
