package e2e

import (
	"bytes"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"ringside/client"
	"ringside/internal/testcluster"
	"ringside/internal/testenv"
	"ringside/spec"
)

func startSleeper(c *testcluster.Cluster, keys string) spec.Run {
	c.T.Helper()
	return c.AwaitState(c.Submit(`{kind: command, command: 'exec sleep 1000', %s}`, keys), spec.Running)
}

func startWithInput(c *testcluster.Cluster, input io.Reader, args ...string) *testcluster.Process {
	c.T.Helper()
	cmd := c.Command(args...)
	cmd.Stdin = input
	return testcluster.StartProcess(c.T, cmd)
}

func runWithInput(c *testcluster.Cluster, input string, args ...string) testcluster.Result {
	c.T.Helper()
	return resultOf(startWithInput(c, strings.NewReader(input), args...))
}

func awaitGone(t *testing.T, pid string) {
	t.Helper()
	number := testcluster.Must(strconv.Atoi(pid))(t)
	testenv.Eventually(t, "process "+pid+" has ended", func() bool { return commandLine(number) == "" })
}

// endless is input that never ends.
type endless struct{}

func (endless) Read(p []byte) (int, error) { return len(p), nil }

// setPrompt replaces bash's prompt, and is spelled so that its own echo does not match prompt.
const (
	setPrompt = `PS1='rea''dy> '` + "\r"
	prompt    = `ready> `
)

func TestInteractiveExec(t *testing.T) {
	t.Parallel()
	cluster := testcluster.Start(t, testcluster.Options{Slots: 8})
	run := startSleeper(cluster, "nodes: 2, env: {COLOUR: teal}")
	subtest := subtestsOn(t, cluster)

	subtest("a shell has the rank's environment, the window's size, Ctrl-C and job control", func(t *testing.T, c *testcluster.Cluster) {
		p := c.StartInTerminal(t, "exec", run.ID, "--rank", "1", "-it")
		p.Type(setPrompt)
		p.Expect(prompt)
		p.Type("echo $RANK $RINGSIDE_NODE $COLOUR $TERM $(stty size)\r")
		p.Expect(`1 node-2 teal vt100 30 100\r\n`)
		p.Resize(50, 132)
		p.Type("until [ \"$(stty size)\" = '50 132' ]; do sleep 0.02; done; echo re''sized\r")
		p.Expect(`resized`)
		p.Type("sh -c 'echo sle\"\"eping; exec sleep 1000'\r")
		p.Expect(`sleeping`)
		p.Type("\x1a")
		p.Expect(`(?s)Stopped.*` + prompt)
		p.Type("kill -KILL %1; sh -c 'echo sle\"\"eping; exec sleep 1000'\r")
		p.Expect(`sleeping`)
		p.Type("\x03")
		p.Expect(prompt)
		p.Type("echo code $?; exit 7\r")
		p.Expect(`code 130`)
		p.WantExit(7)
		wantText(t, c.MustRun("audit"), `rank 1 on node-2: "sh" with a terminal`)
		if log := c.Log(run, client.LogQuery{}); log != "" {
			t.Errorf("the run's log has %q", log)
		}
	})

	subtest("any bytes pass both ways, with the error output apart", func(t *testing.T, c *testcluster.Cluster) {
		data := make([]byte, 8<<20)
		_, _ = rand.NewChaCha8([32]byte{}).Read(data)
		input := "~.\r\n~.\x03\x04\x00" + string(data)
		result := runWithInput(c, input, "exec", "-i", run.ID, "--", "cat; echo aside >&2; exit 3")
		if result.Stdout != input {
			t.Errorf("%d bytes came back, which are not the %d that went", len(result.Stdout), len(input))
		}
		if result.Stderr != "aside\n" || result.Code != 3 {
			t.Errorf("exited with %d and %q, want 3 and aside", result.Code, result.Stderr)
		}
	})

	subtest("the last output comes before the exit", func(t *testing.T, c *testcluster.Cluster) {
		for _, flag := range []string{"-i", "-t"} {
			result := c.Run("exec", flag, run.ID, "--", "seq", "30000")
			if lines := strings.Fields(result.Stdout); len(lines) != 30000 || result.Code != 0 {
				t.Errorf("with %s it exited with %d after %d lines, want 0 after 30000", flag, result.Code, len(lines))
			}
		}
	})

	subtest("exit codes are those of ssh", func(t *testing.T, c *testcluster.Cluster) {
		wantExit(t, c.Run("exec", "-i", run.ID, "--", "kill -TERM $$"), 143)
		wantExit(t, c.Run("exec", "-t", run.ID, "--", "no-such-program"), 127, `cannot start "no-such-program"`)
		wantExit(t, c.Run("exec", "-i", run.ID, "--rank", "2", "--", "true"), 2, "use 0 to 1")
		wantExit(t, c.Run("exec", "-i", "999", "--", "true"), 255, "run 999")
		wantExit(t, resultOf(startWithInput(c, endless{}, "exec", "-i", run.ID, "--", "true")), 0)
	})

	subtest("with no local terminal, -t gives one whose input ends", func(t *testing.T, c *testcluster.Cluster) {
		wantExit(t, runWithInput(c, "stty size\n(exit 4)\n", "exec", "-it", run.ID, "--", "bash"), 4, "24 80")
	})

	subtest("a background process does not keep a terminal open", func(t *testing.T, c *testcluster.Cluster) {
		wantExit(t, c.Run("exec", "-t", run.ID, "--", `trap "" HUP; sleep 1000 & echo left`), 0, "left")
	})

	subtest("a process that reads nothing gets SIGHUP when its client is killed", func(_ *testing.T, c *testcluster.Cluster) {
		p := startWithInput(c, endless{}, "exec", "-i", run.ID, "--", `trap 'touch ~/hung-up' HUP; head -c 1000000 >/dev/null; echo full; sleep 1000 & wait`)
		p.Await("full")
		p.Kill()
		awaitFile(c, "hung-up")
	})

	subtest("a closed output ends the client and the process", func(t *testing.T, c *testcluster.Cluster) {
		r, w, err := os.Pipe()
		if err != nil {
			t.Fatal(err)
		}
		cmd := c.Command("exec", "-i", run.ID, "--", "echo pid $$ >&2; exec yes")
		cmd.Stdout = w
		p := testcluster.StartProcess(t, cmd)
		w.Close()
		testcluster.Must(io.CopyN(io.Discard, r, 1<<20))(t)
		pid := p.Await(`pid (\d+)`)[1]
		r.Close()
		wantExit(t, resultOf(p), 141)
		awaitGone(t, pid)
	})

	subtest("the escape and a signal both restore the terminal and hang up", func(t *testing.T, c *testcluster.Cluster) {
		for code, leave := range map[int]func(*testcluster.Terminal){
			255: func(p *testcluster.Terminal) { p.Type("\r~.") },
			143: func(p *testcluster.Terminal) { p.Signal(syscall.SIGTERM) },
		} {
			p := c.StartInTerminal(t, "exec", "-t", run.ID, "--", "echo pid $$.; exec sleep 1000")
			pid := p.Expect(`pid (\d+)\.`)[1]
			leave(p)
			p.WantExit(code)
			awaitGone(t, pid)
		}
	})

	subtest("a cancel ends a shell that ignores SIGTERM, and what it detached", func(t *testing.T, c *testcluster.Cluster) {
		own := startSleeper(c, "grace: 1h")
		p := c.StartInTerminal(t, "exec", "-it", own.ID)
		p.Type("(setsid sh -c 'echo pid $$.; exec sleep 1000' &)\r")
		pid := p.Expect(`pid (\d+)\.`)[1]
		c.MustRun("cancel", own.ID)
		p.Expect("ringside: .*(ended|stopping|cancelled)")
		p.WantExit(255)
		c.Finish(own, spec.Cancelled)
		awaitGone(t, pid)
	})

	subtest("it counts against the run's memory", func(t *testing.T, c *testcluster.Cluster) {
		own := startSleeper(c, "memory: 32M")
		wantExit(t, c.Run("exec", "-i", own.ID, "--", "dd if=/dev/zero bs=96M count=1 | sleep 1000"), 255)
		wantText(t, c.Finish(own, spec.Failed).Reason, "its limit of 32M", "in an exec session")
	})

	subtest("it is for the owner, and ends when the token is revoked", func(t *testing.T, c *testcluster.Cluster) {
		admin := c.Client
		token := testcluster.Must(admin.CreateToken(c.Context(), spec.Identity{Name: "member", Role: spec.RoleMember}))(t)
		c.Env = append(c.Env, "RINGSIDE_TOKEN="+token.Token)
		c.Client = c.ClientFor(token.Token)
		wantExit(t, c.Run("exec", "-i", run.ID, "--", "true"), 255, "belongs to admin")
		p := c.StartInTerminal(t, "exec", "-t", startSleeper(c, "").ID, "--", "echo pid $$.; exec sleep 1000")
		pid := p.Expect(`pid (\d+)\.`)[1]
		if err := admin.RevokeToken(c.Context(), token.ID); err != nil {
			t.Fatal(err)
		}
		p.Expect("revoked")
		p.WantExit(255)
		awaitGone(t, pid)
	})
}

func shellRun(p *testcluster.Terminal) spec.Run { return spec.Run{ID: p.Expect(`run (\d+) \(`)[1]} }

func TestShell(t *testing.T) {
	t.Parallel()
	cluster := testcluster.Start(t, testcluster.Options{Slots: 12})
	cluster.StartWorker("drained")
	cluster.MustRun("drain", "drained", "--reason", "new fan")
	subtest := subtestsOn(t, cluster)

	subtest("it succeeds whatever its code, keeps its files and stores nothing typed", func(t *testing.T, c *testcluster.Cluster) {
		p := c.StartInTerminal(t, "shell", "--ranks-per-node", "2")
		run := shellRun(p)
		p.Type("echo $WORLD_SIZE $TERM $(stty size) | tee notes.txt; echo only''-on-screen; exit 5\r")
		p.Expect(`2 vt100 30 100\r\nonly-on-screen`)
		p.WantExit(5)
		run = c.Finish(run, spec.Succeeded)
		wantText(t, run.Reason, "the shell exited with code 5")
		wantArtifacts(t, c, run, map[string]string{"workdir/notes.txt": "2 vt100 30 100"})
		if log := c.Log(run, client.LogQuery{}); log != "" {
			t.Errorf("the run's log has %q", log)
		}
		files := testcluster.Must(filepath.Glob(filepath.Join(c.ServerDir(), "*.db*")))(t)
		if len(files) == 0 {
			t.Error("found no database")
		}
		for _, file := range files {
			if data, _ := os.ReadFile(file); bytes.Contains(data, []byte("-on-screen")) {
				t.Errorf("%s has what was typed", file)
			}
		}
	})

	subtest("without a terminal it takes a script, and a quick command loses no output", func(t *testing.T, c *testcluster.Cluster) {
		result := runWithInput(c, "seq 30000; echo $RINGSIDE_NODE >&2; exit 2", "shell", "--nodes", "2")
		wantExit(t, testcluster.Result{Code: result.Code, Stderr: result.Stderr}, 2, "node-", "succeeded")
		if lines := strings.Fields(result.Stdout); len(lines) != 30000 {
			t.Errorf("got %d lines, want 30000", len(lines))
		}
		wantExit(t, c.Run("shell", "--", "no-such-program"), 127, "failed", "not found on PATH")
	})

	subtest("Python stops at a breakpoint of rank 0", func(t *testing.T, c *testcluster.Cluster) {
		python := testenv.NeedTool(t, "python3")
		script := write(c.Machine, "train.py", "import os, time\nloss = 6 * 7\nif os.environ['RANK'] == '0':\n    breakpoint()\n    print('went on with', loss)\n"+
			"else:\n    time.sleep(1000)\n")
		p := c.StartInTerminal(t, "shell", "--launch", "per_rank", "--ranks-per-node", "2", "--", python, script)
		run := shellRun(p)
		p.Expect(`\(Pdb\) `)
		p.Type("p loss\r")
		p.Expect(`(?s)42\r\n.*\(Pdb\) `)
		p.Type("loss += 1\rcontinue\r")
		p.Expect(`went on with 43`)
		p.WantExit(0)
		c.Finish(run, spec.Succeeded)
	})

	subtest("a killed client's slots are freed", func(t *testing.T, c *testcluster.Cluster) {
		p := c.StartInTerminal(t, "shell", "--client-timeout", "4s", "--set", "grace=1h")
		run := shellRun(p)
		p.Type("echo pid $$.\r")
		pid := p.Expect(`pid (\d+)\.`)[1]
		p.Kill()
		wantText(t, c.Finish(run, spec.Cancelled).Reason, "no client for 4s")
		awaitGone(t, pid)
	})

	subtest("a queued one says why, and Ctrl-C cancels it", func(t *testing.T, c *testcluster.Cluster) {
		p := c.StartInTerminal(t, "shell", "--set", "hosts=[drained]", "--client-timeout", "1h")
		run := shellRun(p)
		p.Expect("is queued: .*new fan")
		p.Type("\x03")
		p.WantExit(130)
		c.Finish(run, spec.Cancelled)
	})

	subtest("its user gets back in, and a later client takes over", func(t *testing.T, c *testcluster.Cluster) {
		first := c.StartInTerminal(t, "shell")
		run := shellRun(first)
		wait, open := latch(c.Machine, "left")
		first.Type("kept=yes; echo wai''ting; " + wait + "; seq 100000; touch ~/printed\r")
		first.Expect("waiting")
		first.Type("\r~.")
		first.Expect("ringside shell --attach " + run.ID)
		first.WantExit(255)
		open()
		awaitFile(c, "printed")
		second := c.StartInTerminal(t, "shell", "--attach", run.ID)
		second.Expect(`\n100000\r`)
		third := c.StartInTerminal(t, "shell", "--attach", run.ID)
		second.Expect("another client has attached")
		second.WantExit(255)
		third.Type("echo kept $kept; exit\r")
		third.Expect("kept yes")
		third.WantExit(0)
		c.Finish(run, spec.Succeeded)
	})

	subtest("an admin does not get in, and trying leaves it alone", func(t *testing.T, c *testcluster.Cluster) {
		token := testcluster.Must(c.Client.CreateToken(c.Context(), spec.Identity{Name: "operator", Role: spec.RoleAdmin}))(t)
		p := c.StartInTerminal(t, "shell")
		run := c.AwaitState(shellRun(p), spec.Running)
		c.Env = append(c.Env, "RINGSIDE_TOKEN="+token.Token)
		wantExit(t, c.Run("shell", "--attach", run.ID), 255, "only they may have a terminal")
		p.Type("exit 6\r")
		p.WantExit(6)
		c.Finish(run, spec.Succeeded)
	})

	subtest("what does not apply is refused", func(t *testing.T, c *testcluster.Cluster) {
		wantExit(t, c.Run("shell", "--set", "max_restarts=2"), 2, "max_restarts does not apply to a shell")
		wantExit(t, c.Run("shell", "--set", "stall_timeout=1m"), 2, "stall_timeout does not apply to a shell")
		wantExit(t, c.Run("shell", "--client-timeout", "100h"), 2, "--client-timeout", "to 12h")
		wantExit(t, c.Run("shell", "--attach", startSleeper(c, "").ID), 2, "is not a shell")
	})
}

func TestAQueuedShellStaysOnlyWhileItsClientIsAwake(t *testing.T) {
	t.Parallel()
	testcluster.OnEachDatabase(t, testcluster.Options{Workers: -1}, func(t *testing.T, c *testcluster.Cluster) {
		p := c.StartInTerminal(t, "shell", "--client-timeout", "4s")
		run := shellRun(p)
		// This one never has a client, so its end shows that more than the first one's time has passed.
		c.Finish(c.Submit(`{kind: command, command: [sh], shell: {client_timeout: 5s}}`), spec.Cancelled)
		c.AwaitState(run, spec.Queued)
		p.Signal(syscall.SIGSTOP)
		wantText(t, c.Finish(run, spec.Cancelled).Reason, "no client for 4s")
		p.Signal(syscall.SIGCONT)
		p.Expect("cancelled: the shell had no client")
		p.WantExit(255)
		if audit := c.MustRun("audit"); strings.Contains(audit, "holdShell") {
			t.Errorf("the client's signs of life fill the audit record:\n%s", audit)
		}
	})
}

func TestAShellOutlivesRestartsAndAnExecSessionLeavesNoOrphan(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, testcluster.Options{Workers: 1})
	shell := c.StartInTerminal(t, "shell")
	run := shellRun(shell)
	shell.Type("kept=yes; echo fir''st\r")
	shell.Expect("first")
	beside := c.StartInTerminal(t, "exec", "-t", run.ID, "--", "echo pid $$.; exec sleep 1000")
	pid := beside.Expect(`pid (\d+)\.`)[1]

	c.Workers["node-1"].Kill()
	beside.Expect("the connection was lost")
	beside.WantExit(255)
	awaitGone(t, pid)
	c.AwaitNode("node-1", "is away", func(node spec.Node) bool { return !node.Connected })
	// A try to attach that fails must leave the shell alone.
	wantExit(t, c.Run("shell", "--attach", run.ID), 255, "node-1 is not connected")
	c.StartWorker("node-1")
	shell.Expect("reconnected")
	c.Server.Kill()
	shell.Expect("reconnecting")
	c.StartServer()
	shell.Type("echo kept $kept; exit 9\r")
	shell.Expect("kept yes")
	shell.WantExit(9)
	if screen := shell.Stdout.String(); strings.Count(screen, "first") != 1 {
		t.Errorf("output was repeated:\n%s", screen)
	}
	c.Finish(run, spec.Succeeded)
}

func TestATerminalBelongsToTheRanksAccount(t *testing.T) {
	t.Parallel()
	if os.Geteuid() != 0 {
		testenv.Missing(t, "root")
	}
	c := testcluster.Start(t, testcluster.Options{Workers: -1})
	for _, dir := range []string{c.Home, filepath.Dir(c.Home)} {
		if err := os.Chmod(dir, 0o755); err != nil {
			t.Fatal(err)
		}
	}
	c.StartWorker("node-1", "--run-as", "nobody")
	const script = `echo $(id -un) $(stat -Lc %U /dev/stdin) > /dev/stdout`
	wantExit(t, c.Run("exec", "-t", startSleeper(c, "").ID, "--", script), 0, "nobody nobody")
	wantExit(t, c.Run("shell", "--", script), 0, "nobody nobody")
}
