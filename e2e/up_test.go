package e2e

import (
	"net/http"
	"net/http/cookiejar"
	"strings"
	"syscall"
	"testing"

	"ringside/internal/testcluster"
	"ringside/internal/testenv"
	"ringside/spec"
)

func TestUpRunsTheDemoAndKeepsItsHistory(t *testing.T) {
	m := testcluster.NewMachine(t)
	up := m.Start("up", "--demo", "--listen", "127.0.0.1:0")
	link := up.Await(`Open ((\S+)/signin\S+)\n`)
	wantText(t, up.Stdout.String(), "2 workers")

	browser := http.Client{Jar: testcluster.Must(cookiejar.New(nil))(t)}
	status := func(url string) int {
		response := testcluster.Must(browser.Get(url))(t) //nolint:bodyclose // closed below
		defer response.Body.Close()
		return response.StatusCode
	}
	before := status(link[2] + "/api/v1/runs")
	page := status(link[1])
	after := status(link[2] + "/api/v1/runs")
	if before != 401 || page != 200 || after != 200 {
		t.Errorf("before the link, the link and after it: %d, %d, %d", before, page, after)
	}

	// The command line needs no settings beside up.
	up.Await(`run 1 succeeded(?s:.*)run 2 \(demo: training\)`)
	m.Start("logs", "-f", "2").Await(`step \d\d+/`)
	stubborn := m.Start("run", "--set", "grace=100ms", "--", `trap "" TERM; setsid sleep 1000 & echo ready; wait`)
	stubborn.Await("ready\n")
	m.MustRun("run", "--detach", "--nodes", "3", "--", "true")

	up.Signal(syscall.SIGINT)
	if code := up.Wait(); code != 0 {
		t.Errorf("up exited with %d", code)
	}
	for _, pid := range m.Processes() {
		if name := commandLine(pid); name != "" && !strings.HasPrefix(name, "run ") && !strings.HasPrefix(name, "logs ") {
			t.Errorf("up left a process behind: %s", name)
		}
	}

	m.Start("up", "--listen", "127.0.0.1:0").Await("Open ")
	runs := decode[spec.RunList](t, m.MustRun("ls", "--json")).Runs
	if len(runs) != 4 || runs[0].State != spec.Cancelled || runs[1].State != spec.Cancelled || !runs[2].State.Ended() || runs[3].State != spec.Succeeded {
		t.Fatalf("the second up shows %+v", runs)
	}
	wantText(t, m.MustRun("show", "1"), "67108864", "# Out of bounds values : 0 OK")
	wantText(t, m.MustRun("show", "2"), "loss", "nonfinite_grads")
}

func TestUpAndExecOutliveAHangupUnderNohup(t *testing.T) {
	t.Parallel()
	m := testcluster.NewMachine(t)
	underNohup := func(args ...string) *testcluster.Process {
		cmd := m.Command(args...)
		cmd.Path = testenv.NeedTool(t, "nohup")
		cmd.Args = append([]string{"nohup"}, cmd.Args...)
		return testcluster.StartProcess(t, cmd)
	}
	up := underNohup("up", "--listen", "127.0.0.1:0")
	up.Await("Open ")
	up.Signal(syscall.SIGHUP)
	m.MustRun("run", "--detach", "--", "sleep 1000")
	testenv.Eventually(t, "the run is running", func() bool { return strings.Contains(m.MustRun("show", "1"), "run 1 is running") })

	wait, open := latch(m, "hung-up")
	exec := underNohup("exec", "1", "--", "echo waiting; "+wait)
	exec.Await("waiting")
	exec.Signal(syscall.SIGHUP)
	open()
	if code := exec.Wait(); code != 0 {
		t.Errorf("exec exited with %d, want 0", code)
	}
}

func TestUpNamesWhatIsInItsWay(t *testing.T) {
	m := testcluster.NewMachine(t)
	address := m.Start("up", "--listen", "127.0.0.1:0").Await(`up at http://(\S+),`)[1]
	for want, args := range map[string][]string{
		"another server, at http://" + address: {"up", "--listen", "127.0.0.1:0"},
		address + " is in use":                 {"up", "--listen", address, "--data", t.TempDir()},
	} {
		result := m.Run(args...)
		wantText(t, result.Stderr, want)
		if result.Code != 1 {
			t.Errorf("%v exited with %d", args, result.Code)
		}
	}
}
