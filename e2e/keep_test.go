package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"ringside/client"
	"ringside/internal/testcluster"
	"ringside/internal/testenv"
	"ringside/spec"
)

// wantArtifacts compares the names and contents of all of a run's artifacts.
func wantArtifacts(t *testing.T, c *testcluster.Cluster, run spec.Run, want map[string]string) {
	t.Helper()
	got := map[string]string{}
	for _, artifact := range testcluster.Must(c.Client.Artifacts(c.Context(), run.ID))(t) {
		got[artifact.Name] = strings.TrimSpace(string(c.Artifact(run, artifact.Name)))
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("the artifacts differ (-want +got):\n%s", diff)
	}
}

func TestWhatAScriptWritesInItsWorkFolderIsKeptHoweverItEnds(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, testcluster.Options{Workers: 1})
	write(c.Machine, "code/same", "untouched")
	write(c.Machine, "code/edited", "old")
	const work = `mkdir out __pycache__; printf new >edited; echo model >out/model; echo x >__pycache__/a.pyc; ln -s out/model latest; echo ready; `
	all := map[string]string{"workdir/edited": "new", "workdir/out/model": "model", "workdir/latest": "out/model"}
	submit := func(keys, end string) spec.Run {
		return c.Submit("{kind: command, workdir: code, %s command: %q}", keys, work+end)
	}
	succeeded := c.Finish(submit("", "true"), spec.Succeeded)
	wantArtifacts(t, c, succeeded, all)
	wantArtifacts(t, c, c.Finish(submit("", "kill -9 $$"), spec.Failed), all)
	cancelled := submit("", "sleep 1000")
	c.AwaitLog(cancelled, "ready", 1)
	c.MustRun("cancel", cancelled.ID)
	wantArtifacts(t, c, c.Finish(cancelled, spec.Cancelled), all)

	wantArtifacts(t, c, c.Finish(submit(`keep: ["out/**"],`, "true"), spec.Succeeded), map[string]string{"workdir/out/model": "model"})
	wantArtifacts(t, c, c.Finish(submit(`keep: [],`, "true"), spec.Succeeded), map[string]string{})

	c.MustRun("download", succeeded.ID, "--to", "got")
	wantText(t, readFile(t, c.Home, "got/workdir/latest"), "model\n")
}

func TestTheNextAttemptFindsTheLastOnesFilesOnEveryNode(t *testing.T) {
	t.Parallel()
	testcluster.OnEachDatabase(t, testcluster.Options{Workers: 3, Slots: 1}, func(t *testing.T, c *testcluster.Cluster) {
		write(c.Machine, "code/job.sh", `
save() { echo "own $RANK" >own; [ $RANK = 1 ] || { mkdir step-1; echo weights >step-1/all; chmod +x step-1/all; }; exit 1; }
if [ $RINGSIDE_ATTEMPT = 1 ]; then trap save TERM; echo ready; sleep 1000 & wait; fi
echo "rank $RANK has $(cat own) and $(cat step-1/all)"
[ -x step-1/all ] || exit 1
[ $RANK = 1 ] || mv step-1 step-2
`)
		run := c.Submit("{kind: command, nodes: 2, preemptible: true, workdir: code, command: [bash, job.sh]}")
		c.AwaitLog(run, "ready", 2)
		first := c.AwaitState(run, spec.Running).Ranks[0].Node
		c.Submit("{kind: command, priority: 1, hosts: [%s], command: [sleep, 1000]}", first)
		run = c.Finish(run, spec.Succeeded)
		wantText(t, c.Log(run, client.LogQuery{}), "rank 0 has own 0 and weights", "rank 1 has own 1 and weights")
		second := run.Ranks[1].Node
		wantArtifacts(t, c, run, map[string]string{"workdir/own": "own 0", second + "/workdir/own": "own 1", "workdir/step-2/all": "weights"})
	})
}

func TestTheBareNameIsTheFirstNodesAndNoEarlierAttemptPassesForALaterOne(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, testcluster.Options{})
	// The first node's file comes last. In the second attempt the other node writes none.
	write(c.Machine, "job.sh", `
note() { echo "attempt $RINGSIDE_ATTEMPT on $RINGSIDE_NODE" >$RINGSIDE_ARTIFACTS/result.txt; }
case $RINGSIDE_ATTEMPT$RANK in
11) note ;;
10) until [ -e ~/stored ]; do sleep 0.02; done; note; exit 1 ;;
20) note ;;
esac`)
	run := c.Submit("{kind: command, hosts: [node-1, node-2], max_restarts: 1, command: bash ~/job.sh}")
	c.AwaitRun(run, "has a file", func(spec.Run) bool { return len(testcluster.Must(c.Client.Artifacts(c.Context(), run.ID))(t)) == 1 })
	write(c.Machine, "stored", "")
	wantArtifacts(t, c, c.Finish(run, spec.Succeeded), map[string]string{
		"result.txt": "attempt 2 on node-1", "attempt-1/result.txt": "attempt 1 on node-1", "attempt-1/node-2/result.txt": "attempt 1 on node-2",
	})
}

func TestWhatIsTooLargeStaysOnItsNodeUntilTheRunIsDeleted(t *testing.T) {
	t.Parallel()
	testenv.NeedTool(t, "truncate")
	testcluster.OnEachDatabase(t, testcluster.Options{Workers: 1}, func(t *testing.T, c *testcluster.Cluster) {
		run := c.Finish(c.Submit(`{kind: command, max_restarts: 1, command: 'test -s huge || { truncate -s 5G huge $RINGSIDE_ARTIFACTS/model; exit 1; }'}`), spec.Succeeded)
		if len(run.HeldFiles) != 1 || run.HeldFiles[0].Node != "node-1" || run.HeldFiles[0].Bytes != 10<<30 {
			t.Fatalf("the run has the held files %+v, want 10 GiB on node-1", run.HeldFiles)
		}
		folder := run.HeldFiles[0].Path
		wantText(t, c.MustRun("show", run.ID), spec.CauseHeldOnNode, folder)
		c.Workers["node-1"].Kill()
		c.StartWorker("node-1")
		wantText(t, c.MustRun("nodes"), "holds 10 GiB")
		for _, name := range []string{"workdir/huge", "attempt-1/artifacts/model"} {
			testcluster.Must(os.Stat(filepath.Join(folder, name)))(t)
		}

		c.Workers["node-1"].Kill()
		c.MustRun("rm", run.ID)
		c.StartWorker("node-1")
		c.AwaitNode("node-1", "holds nothing", func(node spec.Node) bool { return node.HeldBytes == 0 })
		if _, err := os.Stat(folder); err == nil {
			t.Errorf("%s outlives its run", folder)
		}
	})
}

func TestTheDashboardKillsARunAndShowsItsHeldFiles(t *testing.T) {
	t.Parallel()
	browser := needBrowser(t)
	c := testcluster.Start(t, testcluster.Options{Workers: 1})
	run := c.Submit(`{kind: command, grace: 8760h, command: 'trap "" TERM; echo 1 >small; truncate -s 5G huge; echo ready; sleep 1000'}`)
	c.AwaitLog(run, "ready", 1)
	wantPassed(t, browser.start(c.Machine, "files.js", c.URL+"/runs/"+run.ID))
}

func TestFilesThatWereWrittenWhileTheNodeWasLostAreNotDeleted(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, testcluster.Options{Workers: 3, ServerArgs: []string{"--node-timeout", "2s"}})
	wait, open := latch(c.Machine, "away")
	const job = `{kind: command, hosts: [%s], command: '%s; echo late | tee out >$RINGSIDE_ARTIFACTS/result; touch ~/$RINGSIDE_NODE.wrote'}`
	var runs []spec.Run
	for _, node := range []string{"node-1", "node-2"} {
		runs = append(runs, c.AwaitState(c.Submit(job, node, wait), spec.Running))
		c.Workers[node].Kill()
	}
	open()
	for _, run := range runs {
		c.Finish(run, spec.Failed)
	}
	testenv.Eventually(t, "both ranks have written", func() bool { return len(testcluster.Must(filepath.Glob(c.Home+"/*.wrote"))(t)) == 2 })
	c.StartWorker("node-1")
	c.AwaitNode("node-1", "is free", func(node spec.Node) bool { return node.Free == node.Slots })
	wantArtifacts(t, c, runs[0], map[string]string{"result": "late", "workdir/out": "late"})

	// The server no longer expects anything of a node that it was told to forget.
	c.MustRun("forget", "node-2")
	c.StartWorker("node-2")
	testenv.Eventually(t, "node-2 has settled the attempt", func() bool {
		return len(testcluster.Must(os.ReadDir(filepath.Join(c.WorkerDir("node-2"), "shares")))(t)) == 0
	})
	c.AwaitNode("node-2", "holds both files", func(node spec.Node) bool { return node.HeldBytes == 2*int64(len("late\n")) })
	c.MustRun("rm", runs[1].ID)
	c.AwaitNode("node-2", "holds nothing", func(node spec.Node) bool { return node.HeldBytes == 0 })
}

func TestEachRunGetsALastingFolderInTheSharedDir(t *testing.T) {
	t.Parallel()
	shared := filepath.Join(t.TempDir(), "shared")
	c := testcluster.Start(t, testcluster.Options{ServerArgs: []string{"--shared-dir", shared}})
	const job = `{kind: command, nodes: 2, command: 'echo $RINGSIDE_RUN_ID >>"$RINGSIDE_RUN_DIR/ranks"'}`
	for range 2 {
		run := c.Finish(c.Submit(job), spec.Succeeded)
		if got, want := readFile(t, run.RunDir, "ranks"), strings.Repeat(run.ID+"\n", 2); got != want || !strings.HasPrefix(run.RunDir, shared+"/") {
			t.Errorf("%s has %q, want %q in a folder of %s", run.RunDir, got, want, shared)
		}
	}
	if err := os.RemoveAll(shared); err != nil {
		t.Fatal(err)
	}
	wantCause(t, c.Finish(c.Submit(job), spec.Failed), spec.CauseMissingPath, -1, "--shared-dir")
}

func TestARunWhoseCheckpointAnotherWaitsForIsNotDeleted(t *testing.T) {
	t.Parallel()
	testcluster.OnEachDatabase(t, testcluster.Options{Workers: 1}, func(t *testing.T, c *testcluster.Cluster) {
		first := c.Finish(c.Submit("{kind: train, train: {model: repeated_mlp, steps: 2, checkpoint_every: 2}}"), spec.Succeeded)
		c.MustRun("drain", "node-1")
		second := c.Submit("{kind: train, train: {model: repeated_mlp, steps: 4, resume: %q}}", first.ID)
		wantExit(t, c.Run("rm", first.ID), 1, fmt.Sprintf("run %s resumes from the checkpoint of run %s", second.ID, first.ID))
		c.MustRun("resume", "node-1")
		c.Finish(second, spec.Succeeded)
		c.MustRun("rm", first.ID)
	})
}

func TestUpStartsOnABackupThatWasTakenDuringARun(t *testing.T) {
	t.Parallel()
	m := testcluster.NewMachine(t)
	m.Start("up", "--listen", "127.0.0.1:0").Await("Open ")
	m.Start("run", "--", "echo busy; sleep 1000").Await("busy\n")
	m.MustRun("backup", "saved.db")

	fresh := testcluster.NewMachine(t)
	fresh.MustRun("restore", filepath.Join(m.Home, "saved.db"))
	fresh.Start("up", "--listen", "127.0.0.1:0").Await("Open ")
	wantText(t, fresh.MustRun("logs", "1"), "busy")
	wantExit(t, fresh.Run("run", "--", "echo again"), 0, "again")
	runs := decode[spec.RunList](t, fresh.MustRun("ls", "--json")).Runs
	if slices.ContainsFunc(runs, func(run spec.Run) bool { return !run.State.Ended() }) {
		t.Errorf("a run of the backup is still going: %+v", runs)
	}
}
