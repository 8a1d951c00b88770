package compat

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"ringside/client"
	"ringside/internal/released"
	"ringside/internal/testcluster"
	"ringside/internal/testenv"
	"ringside/internal/testenv/testdb"
	"ringside/spec"
)

// countingSpec has one rank on each of two nodes. Each prints numbered lines, and a point with each line, until
// a file tells it to stop. It also copies its lines to a file that no part of Ringside reads.
// The ranks report different series, so that neither's points can make up for the other's.
const countingSpec = `
kind: command
nodes: 2
command: |
  step=0
  if [ $RANK = 0 ]; then series=loss; else series=reward; fi
  until [ -e "$HOME/stop" ]; do
    step=$((step + 1))
    echo "rank $RANK line $step"
    echo "{\"step\": $step, \"$series\": $step.5}" >>"$RINGSIDE_METRICS"
    echo "rank $RANK line $step" >>"$HOME/printed-$RANK"
    sleep 0.03
  done
`

var upgradedNodes = []string{"node-1", "node-2"}

func TestUpgradeUnderARunningJobStoresEveryLineAndPointOnce(t *testing.T) {
	if !testenv.Full() {
		t.Skip("compiles the released programs; set RINGSIDE_TEST_FULL to run it")
	}
	t.Parallel()
	for name, commit := range map[string]string{"v1": released.V1, "latest": released.Latest} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			program := released.Build(t, commit)
			testdb.Each(t, func(t *testing.T, database string) { testUpgrade(t, program, database) })
		})
	}
}

func testUpgrade(t *testing.T, releasedProgram, database string) {
	u := startRelease(t, releasedProgram, database)
	u.run = u.AwaitState(u.Submit(countingSpec), spec.Running)
	u.awaitMoreStored()
	pids := u.rankPIDs()
	followingAllAlong := u.releasedCLI.Start("logs", "-f", "--rank", "0", u.run.ID)
	followingAllAlong.Await("line 1\n")

	// The server goes first. The ranks print while it is down.
	u.Server.Kill()
	u.awaitMorePrinted()
	u.Program = testcluster.Program(t)
	u.StartServer()
	u.awaitMoreStored()
	u.checkReleasedCLI()
	followingSinceUpgrade := u.releasedCLI.Start("logs", "-f", "--rank", "1", u.run.ID)
	followingSinceUpgrade.Await("line 1\n")

	// The workers go one at a time, so for a while the job has one of each build.
	for _, node := range upgradedNodes {
		u.Workers[node].Kill()
		u.awaitMorePrinted()
		u.StartWorker(node)
		u.awaitMoreStored()
	}
	if now := u.rankPIDs(); !slices.Equal(now, pids) {
		t.Errorf("the ranks have the pids %v, want %v as before the upgrade", now, pids)
	}

	u.write("stop", "")
	u.Finish(u.run, spec.Succeeded)
	for rank, follower := range []*testcluster.Process{followingAllAlong, followingSinceUpgrade} {
		printed := u.printed(rank)
		if diff := cmp.Diff(printed, u.stored(rank)); diff != "" {
			t.Errorf("rank %d's log differs (-printed +stored):\n%s", rank, diff)
		}
		if code := follower.Wait(); code != 0 {
			t.Errorf("the released `logs -f --rank %d` exited with %d, want 0", rank, code)
		}
		if diff := cmp.Diff(printed, follower.Stdout.String()); diff != "" {
			t.Errorf("the released `logs -f --rank %d` differs (-printed +shown):\n%s", rank, diff)
		}
	}
	u.checkSeries(0, spec.SeriesLoss)
	u.checkSeries(1, "reward")
	u.checkReleasedCLI()
}

// upgrade is a cluster that starts on a release, with the job that runs throughout.
type upgrade struct {
	*testcluster.Cluster
	releasedCLI testcluster.Machine
	run         spec.Run
}

func startRelease(t *testing.T, program, database string) *upgrade {
	cluster := testcluster.Start(t, testcluster.Options{
		Database:    database,
		Workers:     len(upgradedNodes),
		BeforeStart: func(c *testcluster.Cluster) { c.Program = program },
	})
	return &upgrade{Cluster: cluster, releasedCLI: *cluster.Machine}
}

func (u *upgrade) write(name, content string) {
	u.T.Helper()
	if err := os.WriteFile(filepath.Join(u.Home, name), []byte(content), 0o600); err != nil {
		u.T.Fatal(err)
	}
}

// printed is a rank's own copy of its output.
func (u *upgrade) printed(rank int) string {
	text, _ := os.ReadFile(filepath.Join(u.Home, fmt.Sprint("printed-", rank))) // there is none before the first line
	return string(text)
}

func (u *upgrade) stored(rank int) string { return u.Log(u.run, client.LogQuery{Rank: &rank}) }

// awaitMore returns once output has, for each rank, ten lines more than that rank has printed so far.
func (u *upgrade) awaitMore(what string, output func(rank int) string) {
	u.T.Helper()
	var want []int
	for rank := range upgradedNodes {
		want = append(want, strings.Count(u.printed(rank), "\n")+10)
	}
	for rank, lines := range want {
		testenv.Eventually(u.T, fmt.Sprintf("%d lines of rank %d are %s", lines, rank, what), func() bool {
			return strings.Count(output(rank), "\n") >= lines
		})
	}
}

func (u *upgrade) awaitMorePrinted() { u.awaitMore("printed", u.printed) }

func (u *upgrade) awaitMoreStored() { u.awaitMore("stored", u.stored) }

func (u *upgrade) rankPIDs() (pids []int) {
	u.T.Helper()
	u.AwaitRun(u.run, "has a pid for each rank", func(run spec.Run) bool {
		pids = nil
		for _, rank := range run.Ranks {
			pids = append(pids, rank.PID)
		}
		return len(pids) == len(upgradedNodes) && !slices.Contains(pids, 0)
	})
	return pids
}

// checkReleasedCLI submits a run to both nodes, follows it to its end, and shows the long job.
func (u *upgrade) checkReleasedCLI() {
	u.T.Helper()
	u.write("hello.yaml", `{kind: command, nodes: 2, command: 'echo hello from $RINGSIDE_NODE'}`)
	output := u.releasedCLI.MustRun("submit", "hello.yaml")
	for _, node := range upgradedNodes {
		if count := strings.Count(output, "hello from "+node); count != 1 {
			u.T.Errorf("the released `submit` showed %s's line %d times, want once:\n%s", node, count, output)
		}
	}

	want := testcluster.Must(u.Client.Run(u.Context(), u.run.ID))(u.T).State
	if text := u.releasedCLI.MustRun("show", u.run.ID); !strings.Contains(text, string(want)) {
		u.T.Errorf("the released `show` does not say %s:\n%s", want, text)
	}
	var shown spec.Run
	if err := json.Unmarshal([]byte(u.releasedCLI.MustRun("show", "--json", u.run.ID)), &shown); err != nil {
		u.T.Fatal(err)
	}
	if len(shown.Ranks) != len(upgradedNodes) {
		u.T.Errorf("the released `show --json` lists %d ranks, want %d", len(shown.Ranks), len(upgradedNodes))
	}
}

// checkSeries wants one point for each line that a rank printed, in order.
func (u *upgrade) checkSeries(rank int, name string) {
	u.T.Helper()
	var want []spec.Point
	for i := range strings.Count(u.printed(rank), "\n") {
		step := int64(i + 1)
		want = append(want, spec.Point{Step: step, Value: spec.Float(step) + 0.5})
	}
	if diff := cmp.Diff(want, u.Series(u.run, name)); diff != "" {
		u.T.Errorf("%s differs (-reported +stored):\n%s", name, diff)
	}
}
