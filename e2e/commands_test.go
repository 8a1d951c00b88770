package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"ringside/client"
	"ringside/internal/testcluster"
	"ringside/internal/testenv"
	"ringside/spec"
)

// wantNoRanks checks that only the server, the workers and their supervisors are left.
func wantNoRanks(t *testing.T, c *testcluster.Cluster) {
	t.Helper()
	found := map[string]int{}
	for _, pid := range c.Processes() {
		args := commandLine(pid)
		command := strings.Fields(args + " ?")[0]
		found[command]++
		if args != "" && !slices.Contains([]string{"server", "worker", "supervise"}, command) {
			t.Errorf("process %d is left: %s", pid, args)
		}
	}
	if found["server"] != 1 || found["worker"] != len(c.Workers) {
		t.Errorf("found the processes %v, want a server and %d workers among them", found, len(c.Workers))
	}
}

func TestNoProcessOutlastsItsRunAndItsLastLinesAreKept(t *testing.T) {
	t.Parallel() // it mostly waits
	c := testcluster.Start(t, testcluster.Options{})
	wait, open := latch(c.Machine, "fail")
	write(c.Machine, "code/stubborn.sh", `setsid bash -c 'trap "" TERM; echo detached; exec sleep 1000' &
trap 'echo last line of $RANK' TERM
[ "$1$RANK" = sibling1 ] && { `+wait+`; exit 3; }
while :; do sleep 0.05; done`)
	for how, want := range map[string]spec.State{"cancel": spec.Cancelled, "timeout": spec.Failed, "sibling": spec.Failed} {
		timeout := map[string]string{"timeout": "timeout: 3s"}[how]
		run := c.Submit("kind: command\nnodes: 2\ngrace: 1s\nworkdir: code\ncommand: [bash, stubborn.sh, %s]\n%s", how, timeout)
		c.AwaitLog(run, "detached", 2)
		switch how {
		case "cancel":
			c.MustRun("cancel", run.ID)
		case "sibling":
			open()
		}
		c.Finish(run, want)
		wantText(t, c.Log(run, client.LogQuery{}), "last line of 0")
		wantNoRanks(t, c)
	}
}

func TestAWorkdirIsStoredByContentWithoutWhatGitIgnores(t *testing.T) {
	t.Parallel()
	testcluster.OnEachDatabase(t, testcluster.Options{}, func(t *testing.T, c *testcluster.Cluster) {
		for name, text := range map[string]string{
			".git/HEAD": "", ".gitignore": "*.ckpt\r\n", "code/.gitignore": "/data/\n!keep.ckpt\n", "code/data/big": "", "code/src/data/x.py": "",
			"code/a.ckpt": "", "code/keep.ckpt": "", "code/go.sh": "#!/bin/sh\necho first $(find . -type f | sort); echo $RANK >$RINGSIDE_ARTIFACTS/out",
		} {
			write(c.Machine, "repo/"+name, text)
		}
		args := []string{"run", "--json", "--nodes", "2", "--workdir", "repo/code", "--", "./go.sh"}
		first := c.Run(args...)
		wantExit(t, first, 0, "uploading repo/code: 100%", "[1] first ./.gitignore ./go.sh ./keep.ckpt ./src/data/x.py\n")
		write(c.Machine, "repo/code/keep.ckpt", "")
		if second := c.Run(args...); second.Code != 0 || strings.Contains(second.Stderr, "uploading") {
			t.Errorf("the same code was sent again:\n%s", second.Stderr)
		}
		write(c.Machine, "repo/code/go.sh", "#!/bin/sh\necho changed")
		again := c.Finish(testcluster.Must(c.Client.Submit(c.Context(), decode[spec.Run](t, first.Stdout).Spec))(t), spec.Succeeded)
		wantText(t, c.Log(again, client.LogQuery{}), "first")

		if names := strings.Fields(c.MustRun("download", "1", "--to", "got")); len(names) != 2 {
			t.Errorf("downloaded %v", names)
		}
		wantExit(t, c.Run("download", "1", "out", "--to", "got"), 2, "got/out exists")
		wantExit(t, c.Run("run", "--workdir", "/no/such/folder", "--", "true"), 1, "missing-path")
	})
}

func TestRequiresIsCheckedOnEveryNodeBeforeAnyRankStarts(t *testing.T) {
	t.Parallel()
	testcluster.OnEachDatabase(t, testcluster.Options{}, func(t *testing.T, c *testcluster.Cluster) {
		// This path, from an allocation's work folder, is in each worker's own data folder.
		const job = "kind: command\nnodes: 2\nrequires: [{file: ../../../data}]\ncommand: [echo, started]"
		write(c.Machine, "node-1/data", "")
		run := c.Finish(c.Submit(job), spec.Failed)
		wantCause(t, run, spec.CauseMissingPath, -1, "on node-2", "does not exist")
		if log := c.Log(run, client.LogQuery{}); log != "" {
			t.Errorf("a rank ran: %s", log)
		}
		write(c.Machine, "node-2/data", "")
		c.Finish(c.Submit(job), spec.Succeeded)
	})
}

func TestAHostfileGivesUnevenSlotsInItsOwnOrder(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, testcluster.Options{})
	write(c.Machine, "hosts", "me@node-2.example.com slots=1\r\nnode-1:3\r\n")
	wantText(t, c.MustRun("run", "--hostfile", "hosts", "--set", "wrapper=[env, WRAPPED=yes]", "--", `echo $RINGSIDE_NODE $LOCAL_RANK/$LOCAL_WORLD_SIZE of $WORLD_SIZE $WRAPPED`),
		"[0] node-2 0/1 of 4 yes", "[3] node-1 2/3 of 4 yes")
	wantText(t, c.MustRun("bench", "all_gather_perf", "--hostfile", "hosts", "-e", "1K"), "Rank  3", "0 OK")
	wantExit(t, c.Run("run", "--hostfile", write(c.Machine, "hosts", "node-9"), "--", "true"), 2, "node-9 is neither")
}

func TestSecretsReachRanksAndNothingElse(t *testing.T) {
	t.Parallel()
	testcluster.OnEachDatabase(t, testcluster.Options{}, func(t *testing.T, c *testcluster.Cluster) {
		const value = "hf_very-secret-value"
		wantExit(t, c.Run("run", "--set", "secrets=[HF_TOKEN]", "--", "true"), 2, "ringside secret set HF_TOKEN")
		set := c.Command("secret", "set", "HF_TOKEN")
		set.Stdin = strings.NewReader(value + "\n")
		if err := set.Run(); err != nil {
			t.Fatal(err)
		}
		wait, open := latch(c.Machine, "looked")
		run := c.Submit(`{kind: command, secrets: [HF_TOKEN], env: {PASTED: "x%s"}, command: 'echo ${#HF_TOKEN} ${#PASTED} $PASTED; printf ${HF_TOKEN:0:9}; %s; echo ${HF_TOKEN:9}'}`, value, wait)
		c.AwaitLog(run, "20 21 x[secret:HF_TOKEN]", 1)
		c.AwaitState(run, spec.Running)
		served := c.MustRun("exec", run.ID, "--", "printenv", "HF_TOKEN") + c.MustRun("show", run.ID, "--json") + c.MustRun("secret", "ls")
		wantNoFileWith(t, c.Home, value)
		open()
		c.Finish(run, spec.Succeeded)
		served += c.MustRun("logs", run.ID) + c.MustRun("show", run.ID, "--environment", "0")
		wantText(t, served, "[0] [secret:HF_TOKEN]\n", "HF_TOKEN=[secret:HF_TOKEN]", "MASTER_PORT=2")
		if strings.Contains(served, value[:9]) {
			t.Errorf("the secret was served:\n%s", served)
		}
		other := c.ClientFor(testcluster.Must(c.Client.CreateToken(c.Context(), spec.Identity{Name: "bob", Role: spec.RoleMember}))(t).Token)
		if _, err := other.Submit(c.Context(), run.Spec); client.Status(err) != http.StatusUnprocessableEntity {
			t.Errorf("another user got the secret: %v", err)
		}
		if _, err := other.Environment(c.Context(), run.ID, 0, 0); client.Status(err) != http.StatusForbidden {
			t.Errorf("another user read the environment: %v", err)
		}
	})
}

func TestSeriesComeFromOutputAPatternOrTheMetricsFile(t *testing.T) {
	t.Parallel()
	testcluster.OnEachDatabase(t, testcluster.Options{}, func(t *testing.T, c *testcluster.Cluster) {
		submit := func(keys, script string) spec.Run {
			quoted, _ := json.Marshal(script)
			return c.Submit("kind: command\nnodes: 2\ncommand: %s\n%s", quoted, keys)
		}
		want := func(run spec.Run, name, points string) {
			t.Helper()
			if got := fmt.Sprint(c.Series(run, name)); got != points {
				t.Errorf("%s of run %s is %s, want %s", name, run.ID, got, points)
			}
		}
		run := c.Finish(submit("on_nonfinite: fail", `echo "step 1 loss 3 grad_norm nan"; echo "step 2 loss 2 grad_norm 1"; printf "step 3 loss 1"`), spec.Succeeded)
		want(run, "loss", "[{1 3} {2 2} {3 1}]")
		want(run, "grad_norm", "[{1 NaN} {2 1}]")
		want(c.Finish(submit(`metrics_pattern: '(?P<step>\d+) -> (?P<reward>\S+)'`, `echo "5 -> 0.5"`), spec.Succeeded), "reward", "[{5 0.5}]")

		run = c.Finish(submit("", `printf '{"step": 3, "loss": NaN}\noops\n{"step": 4, "acc": 1}' >>$RINGSIDE_METRICS`), spec.Succeeded)
		want(run, "loss", "[{3 NaN}]")
		want(run, "acc", "[{4 1}]")
		wantText(t, c.MustRun("show", run.ID), "WARNING  nonfinite-loss", "line 2 of RINGSIDE_METRICS is not a JSON object")

		run = c.Finish(submit("on_nonfinite: fail", `[ $RANK = 1 ] && echo "step 7 loss: nan"; sleep 1000`), spec.Failed)
		wantCause(t, run, spec.CauseNonfiniteLoss, 1, "node-2", "loss: nan")
		if *run.Cause.Step != 7 {
			t.Errorf("blamed step %d", *run.Cause.Step)
		}
	})
}

func TestTheCauseIsTheFirstFailureAndItsTellingLine(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, testcluster.Options{})
	wait, open := latch(c.Machine, "reset")
	run := c.Submit(`{kind: command, nodes: 2, command: 'if [ $RANK = 1 ]; then echo hello; echo "RuntimeError: CUDA out of memory."; echo bye; sleep 1000; fi; %s;
		echo "RuntimeError: gloo Connection reset by peer"; exit 1'}`, wait)
	c.AwaitLog(run, "bye", 1)
	open()
	run = c.Finish(run, spec.Failed)
	wantCause(t, run, spec.CauseCUDAOOM, 1, "node-2", "CUDA out of memory.")
	if run.Cause.Line != 2 {
		t.Errorf("the line is %d", run.Cause.Line)
	}
}

func TestAPortClashIsRetriedOnNewPortsAndSpendsNoRestart(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, testcluster.Options{})
	const clash = `{kind: command, nodes: 2, command: 'echo $MASTER_PORT; [ $RINGSIDE_ATTEMPT -gt %d ] || { echo "OSError: Address already in use"; exit 1; }'}`
	if run := c.Finish(c.Submit(clash, 2), spec.Succeeded); run.Attempt != 3 || run.Attempts[0].Cause.Code != spec.CausePortInUse {
		t.Errorf("got %+v", run.Attempts)
	}
	if run := c.Finish(c.Submit(clash, 99), spec.Failed); run.Attempt != 4 || run.Cause.Code != spec.CausePortInUse {
		t.Errorf("got %+v", run.Attempts)
	}
}

func TestExecLooksInsideALiveRunAndLeavesItAlone(t *testing.T) {
	t.Parallel()
	testcluster.OnEachDatabase(t, testcluster.Options{}, func(t *testing.T, c *testcluster.Cluster) {
		wait, open := latch(c.Machine, "done")
		run := c.AwaitState(c.Submit("kind: command\nnodes: 2\nranks_per_node: 2\ncommand: '%s'", wait), spec.Running)
		wantExit(t, c.Run("exec", run.ID, "--rank", "3", "--", "echo $RANK $LOCAL_RANK $RINGSIDE_NODE; seq 100000; exit 9"), 9, "3 1 node-2\n1\n", "\n100000\n")
		wantExit(t, c.Run("exec", run.ID, "--", "no-such-program"), 127, "not found")
		wantExit(t, c.Run("exec", run.ID, "--rank", "4", "--", "true"), 2, "use 0 to 3")
		pause, goOn := latch(c.Machine, "restarted")
		patient := c.Start("exec", run.ID, "--", "echo before; "+pause+"; echo after")
		patient.Await("before\n")
		c.Server.Kill()
		goOn()
		c.StartServer()
		if code := patient.Wait(); code != 0 || patient.Stdout.String() != "before\nafter\n" {
			t.Errorf("through a restart it exited with %d and %q", code, patient.Stdout.String())
		}

		sleeper := c.Start("exec", run.ID, "--", "echo pid $$; exec sleep 1000")
		pid := decode[int](t, sleeper.Await(`pid (\d+)\n`)[1])
		sleeper.Signal(syscall.SIGINT)
		testenv.Eventually(t, "Ctrl-C ends the command", func() bool { return commandLine(pid) == "" })
		other := c.ClientFor(testcluster.Must(c.Client.CreateToken(c.Context(), spec.Identity{Name: "bob", Role: spec.RoleMember}))(t).Token)
		if _, err := other.Exec(c.Context(), run.ID, spec.Exec{Command: []string{"true"}}, os.Stdout); client.Status(err) != http.StatusForbidden {
			t.Errorf("another user got in: %v", err)
		}
		open()
		c.Finish(run, spec.Succeeded)
		if c.Log(run, client.LogQuery{}) != "" {
			t.Error("the commands' output is in the run's log")
		}
		wantExit(t, c.Run("exec", run.ID, "--", "true"), 1, "only a running one")
	})
}

func TestOutputPastTheQuotaKeepsItsHeadAndTail(t *testing.T) {
	t.Parallel()
	if testing.Short() {
		t.Skip("150 MB is too much for -short")
	}
	c := testcluster.Start(t, testcluster.Options{})
	flood := c.Submit(`{kind: command, command: 'printf "head \377\n"; head -c 150000000 /dev/zero | tr "\0" x; printf "\nloss: 0.5\n"'}`)
	c.Finish(c.Submit("kind: command\ncommand: 'true'"), spec.Succeeded)
	c.Finish(flood, spec.Succeeded)
	log := c.Log(flood, client.LogQuery{Rank: new(0)})
	if !strings.HasPrefix(log, "head \377\nxxx") || !strings.HasSuffix(log, "xxx\nloss: 0.5\n") || !strings.Contains(log, "past the log quota") || len(log) > 140<<20 {
		t.Errorf("the log has %d bytes", len(log))
	}
	if loss := c.Series(flood, "loss"); len(loss) != 1 {
		t.Errorf("read %v", loss)
	}
}
