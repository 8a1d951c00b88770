package e2e

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"syscall"
	"testing"
	"time"

	"ringside/internal/testcluster"
	"ringside/internal/testenv"
	"ringside/spec"
)

func wantOneAttempt(t *testing.T, run spec.Run) {
	t.Helper()
	if run.Attempt != 1 {
		t.Errorf("the run took %d attempts: %s", run.Attempt, run.Attempts[0].Reason)
	}
}

// outlast returns once a timer of a run that has started would have fired.
func outlast(timer time.Duration) { time.Sleep(timer + time.Second) }

// startWorkerBehindProxy starts node-1, whose requests reach the server only if handle passes them on.
func startWorkerBehindProxy(t *testing.T, c *testcluster.Cluster, handle func(w http.ResponseWriter, r *http.Request, server http.Handler)) {
	t.Helper()
	server := httputil.NewSingleHostReverseProxy(testcluster.Must(url.Parse(c.URL))(t))
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { handle(w, r, server) }))
	t.Cleanup(proxy.Close)
	c.StartWorker("node-1", "--server", proxy.URL)
}

func TestRanksThatEndedInTimeSucceedAlthoughTheServerWasDownAtTheDeadline(t *testing.T) {
	t.Parallel() // it mostly waits
	c := testcluster.Start(t, testcluster.Options{Workers: 1})
	wait, open := latch(c.Machine, "down")
	run := c.AwaitState(c.Submit("{kind: command, timeout: 2s, max_restarts: 1, command: '%s'}", wait), spec.Running)
	c.Server.Kill()
	open()
	testenv.Eventually(t, "the rank has ended", func() bool { return commandLine(run.Ranks[0].PID) == "" })
	// The worker returns after the server has looked at its timers.
	c.Workers["node-1"].Kill()
	outlast(time.Until(run.StartedAt.Add(2 * time.Second)))
	c.StartServer()
	c.AwaitState(run, spec.Stopping)
	c.StartWorker("node-1")
	wantOneAttempt(t, c.Finish(run, spec.Succeeded))
}

func TestNoTimerRunsWhileArtifactsUpload(t *testing.T) {
	t.Parallel() // it mostly waits
	c := testcluster.Start(t, testcluster.Options{Workers: -1})
	const timer = 2 * time.Second
	startWorkerBehindProxy(t, c, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if strings.HasSuffix(r.URL.Path, "/artifacts") {
			outlast(timer)
		}
		server.ServeHTTP(w, r)
	})
	const job = "{kind: command, max_restarts: 1, %s: %v, command: 'echo 1 >$RINGSIDE_ARTIFACTS/out'}"
	for _, run := range []spec.Run{c.Submit(job, "timeout", timer), c.Submit(job, "stall_timeout", timer)} {
		wantOneAttempt(t, c.Finish(run, spec.Succeeded))
	}
}

func TestAPausedServerDoesNotTakeAChattyRunForStalled(t *testing.T) {
	t.Parallel() // it mostly waits
	c := testcluster.Start(t, testcluster.Options{Workers: 1})
	run := c.Submit("{kind: command, stall_timeout: 2s, command: 'until [ -e ~/enough ]; do echo busy; sleep 0.02; done; echo quiet; sleep 1000'}")
	c.AwaitLog(run, "busy", 1)
	c.Server.Signal(syscall.SIGSTOP)
	outlast(2 * time.Second)
	c.Server.Signal(syscall.SIGCONT)
	c.Finish(c.Submit("{kind: command, command: [true]}"), spec.Succeeded)
	write(c.Machine, "enough", "")
	// A real stall is still caught.
	c.AwaitLog(run, "quiet", 1)
	wantCause(t, c.Finish(run, spec.Failed), spec.CauseStalled, 0, "its last line: quiet")
}
