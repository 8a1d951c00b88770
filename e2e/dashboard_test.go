package e2e

import (
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"ringside/internal/testcluster"
	"ringside/internal/testenv"
	"ringside/spec"
)

// browser runs the scripts in web/e2e, which use the dashboard in Chromium and
// hold the assertions.
type browser struct{ node, chromium, scripts string }

func needBrowser(t *testing.T) browser {
	t.Helper()
	if testing.Short() {
		t.Skip("a browser is too slow for -short")
	}
	web := filepath.Join(testenv.Root(), "web")
	b := browser{node: testenv.NeedTool(t, "node"), chromium: testenv.NeedTool(t, "chromium"), scripts: filepath.Join(web, "e2e")}
	if _, err := os.Stat(filepath.Join(web, "node_modules", "playwright-core")); err != nil {
		testenv.Missing(t, "the packages that `npm ci` installs in web/")
	}
	return b
}

func (b browser) start(m *testcluster.Machine, script, url string) *testcluster.Process {
	m.T.Helper()
	cmd := exec.Command(b.node, filepath.Join(b.scripts, script), b.chromium, url)
	cmd.Env = slices.Clone(m.Env)
	cmd.Dir = m.Home
	return testcluster.StartProcess(m.T, cmd)
}

func TestDashboardOpensByTheLinkAndShowsTheDemo(t *testing.T) {
	t.Parallel()
	b := needBrowser(t)
	m := testcluster.NewMachine(t)
	link := m.Start("up", "--demo", "--listen", "127.0.0.1:0").Await(`Open (\S+)\n`)[1]
	wantPassed(t, b.start(m, "demo.js", link))
}

func TestDashboardDoesWhatTheCommandLineDoes(t *testing.T) {
	t.Parallel()
	b := needBrowser(t)
	receiver := httptest.NewServer(http.NotFoundHandler())
	defer receiver.Close()
	c := testcluster.Start(t, testcluster.Options{ServerArgs: []string{"--webhook-hosts", receiver.Listener.Addr().String()}})
	c.Env = append(c.Env, "WEBHOOK_URL="+receiver.URL+"/hidden")
	wantPassed(t, b.start(c.Machine, "tasks.js", c.URL))
}

func TestDashboardShowsRunsAndFaultsOfStandInGPUs(t *testing.T) {
	t.Parallel()
	b := needBrowser(t)
	f := startGPUFleet(t, 4, 2, 2)
	f.hosts["node-2"].Set("mlx5_1", "speed", 0.5)
	script := b.start(f.Machine, "gpus.js", f.URL)
	script.Await("request: heat a GPU")
	f.hosts["node-3"].Set(1, "temperature", 71)
	f.hosts["node-3"].SetPortErrors(0, 0)
	f.hosts["node-3"].SetPortErrors(1, 12)
	script.Await("request: break a GPU")
	f.MustRun("drain", "node-1")
	f.MustRun("drain", "node-2") // so that the breaker keeps node-4
	f.xid("node-4", 1, fallenOff)
	wantPassed(t, script)
}

func TestDashboardMapsThousandsOfSimulatedRanks(t *testing.T) {
	b := needBrowser(t)
	c := testcluster.Start(t, testcluster.Options{Workers: 1})
	wantPassed(t, b.start(c.Machine, "ranks.js", c.URL))
}

func TestDashboardShowsTheREADMEsHangUntilItIsWithdrawn(t *testing.T) {
	t.Parallel()
	b := needBrowser(t)
	c := pythonCluster(t)
	run := showTheREADMEsHang(t, c)
	script := b.start(c.Machine, "hang.js", c.URL+"/runs/"+run.ID)
	script.Await("request: resume")
	c.MustRun("exec", run.ID, "--rank", "2", "--", "touch", "resume")
	wantPassed(t, script)
}

func TestDashboardShowsTheDDPDrillsStragglerAndNaN(t *testing.T) {
	needFull(t)
	b := needBrowser(t)
	c := pythonCluster(t)
	for _, fault := range []string{"slow", "nan"} {
		run := decode[spec.Run](t, c.MustRun("submit", example("ddp/"+fault+".yaml"), "--detach", "--json"))
		wantPassed(t, b.start(c.Machine, fault+".js", c.URL+"/runs/"+run.ID))
	}
}

func TestDashboardFollowsRunsLiveAndThroughARestart(t *testing.T) {
	t.Parallel()
	b := needBrowser(t)
	c := testcluster.Start(t, testcluster.Options{})
	script := b.start(c.Machine, "cluster.js", c.URL)
	script.Await("request: kill the server")
	c.Server.Kill()
	script.Await("request: start the server")
	c.StartServer()
	wantPassed(t, script)
}

func TestDashboardPagesThroughThousandsOfSeries(t *testing.T) {
	b := needBrowser(t)
	c := testcluster.Start(t, testcluster.Options{Workers: 1})
	wantPassed(t, b.start(c.Machine, "series.js", c.URL))
}
