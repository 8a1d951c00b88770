package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"ringside/client"
	"ringside/internal/testcluster"
	"ringside/internal/testenv"
	"ringside/spec"
)

func TestARunFallsBackFromTheHalfCheckpointThatALostNodeLeaves(t *testing.T) {
	t.Parallel()
	options := testcluster.Options{Workers: 3, Slots: 1, ServerArgs: []string{"--node-timeout", "2s"}}
	testcluster.OnEachDatabase(t, options, func(t *testing.T, c *testcluster.Cluster) {
		// Each rank saves a shard, and needs both of the latest checkpoint to resume. The shard stays open, so no snapshot has it.
		write(c.Machine, "job.sh", `
last=$(ls -d step-* | tail -1)
if [ $last ]; then cat $last/0 $last/1 || exit 1; fi
[ $RINGSIDE_ATTEMPT -lt 3 ] || exit 0
mkdir step-$RINGSIDE_ATTEMPT
exec 3>step-$RINGSIDE_ATTEMPT/$RANK
echo "shard $RANK of attempt $RINGSIDE_ATTEMPT" >&3
rm -rf $last
echo saved
sleep 1000`)
		run := c.Submit("{kind: command, nodes: 2, preemptible: true, max_restarts: 1, command: bash ~/job.sh}")
		c.AwaitLog(run, "saved", 2)
		c.Finish(c.Submit("{kind: command, nodes: 3, priority: 1, command: [true]}"), spec.Succeeded)
		run = c.AwaitRun(run, "runs again", func(run spec.Run) bool { return run.Attempt == 2 && run.State == spec.Running })
		testenv.Eventually(t, "both ranks have saved again", func() bool { return strings.Count(c.Log(run, client.LogQuery{Attempt: 2}), "saved") == 2 })
		c.Workers[run.Ranks[0].Node].Kill()

		run = c.Finish(run, spec.Succeeded)
		wantText(t, c.Log(run, client.LogQuery{Attempt: 4}), "shard 0 of attempt 1", "shard 1 of attempt 1")
		wantText(t, c.MustRun("show", run.ID), spec.CausePartialFiles, "attempt 3 failed with the files of attempt 2")
		wantText(t, string(c.Artifact(run, "workdir/step-2/1")), "shard 1 of attempt 2")
	})
}

func TestAnOverwrittenFileOutlastsAFailureThatMayHaveTornTheNewOne(t *testing.T) {
	t.Parallel()
	testcluster.OnEachDatabase(t, testcluster.Options{Workers: 1}, func(t *testing.T, c *testcluster.Cluster) {
		run := c.Submit(`{kind: command, max_restarts: 2, command: 'echo "version $RINGSIDE_ATTEMPT" >model; exit 1'}`)
		wantArtifacts(t, c, c.Finish(run, spec.Failed), map[string]string{"workdir/model": "version 3", "attempt-2/workdir/model": "version 2"})
	})
}

func TestNoOlderVersionStandsInForAFileThatAnotherNodeHolds(t *testing.T) {
	t.Parallel()
	testenv.NeedTool(t, "truncate")
	testcluster.OnEachDatabase(t, testcluster.Options{}, func(t *testing.T, c *testcluster.Cluster) {
		write(c.Machine, "job.sh", `
case $RINGSIDE_ATTEMPT$RANK in
10) echo small >model; exit 1 ;;
20) truncate -s 5G model; exit 1 ;;
3?) echo "rank $RANK has $(wc -c <model || echo no) bytes" ;;
esac`)
		run := c.Finish(c.Submit("{kind: command, hosts: [node-1, node-2], max_restarts: 2, command: bash ~/job.sh}"), spec.Succeeded)
		wantText(t, c.Log(run, client.LogQuery{}), "rank 0 has 5368709120 bytes", "rank 1 has no bytes")
		wantArtifacts(t, c, run, map[string]string{"workdir/model": "small"})
	})
}

func TestWhatALostNodeHoldsAfterItsRunWentOnIsSetApart(t *testing.T) {
	t.Parallel()
	testenv.NeedTool(t, "truncate")
	c := testcluster.Start(t, testcluster.Options{ServerArgs: []string{"--node-timeout", "2s"}})
	run := c.Submit(`{kind: command, max_restarts: 1, command: '[ $RINGSIDE_ATTEMPT = 2 ] || { truncate -s 5G model; echo saved; sleep 1000; }'}`)
	c.AwaitLog(run, "saved", 1)
	lost := c.AwaitState(run, spec.Running).Ranks[0].Node
	c.Workers[lost].Kill()
	c.Finish(run, spec.Succeeded)
	c.StartWorker(lost)
	c.AwaitNode(lost, "is free", func(node spec.Node) bool { return node.Free == node.Slots })
	run = c.Finish(run, spec.Succeeded)
	if len(run.HeldFiles) != 1 {
		t.Fatalf("the run has the held files %+v, want those of %s", run.HeldFiles, lost)
	}
	testcluster.Must(os.Stat(filepath.Join(run.HeldFiles[0].Path, "attempt-1/workdir/model")))(t)
}

func TestLinksWithinTheWorkFolderLastThroughARestartAndADownload(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, testcluster.Options{Workers: 1})
	write(c.Machine, "job.sh", `
[ $RINGSIDE_ATTEMPT = 1 ] || exec cat latest/model best/model
mkdir step-1 best
echo weights >step-1/model
ln -s $PWD/step-1 latest
ln -s ../step-1/model best/model
ln -s /mnt/data data
exit 1`)
	run := c.Finish(c.Submit("{kind: command, max_restarts: 1, command: bash ~/job.sh}"), spec.Succeeded)
	wantExit(t, c.Run("download", run.ID, "--to", "got"), 0, `was a link to "/mnt/data"`)
	wantText(t, readFile(t, c.Home, "got/workdir/latest/model"), "weights")
	wantText(t, readFile(t, c.Home, "got/workdir/best/model"), "weights")
}

func TestAForcedCancelEndsAnUploadThatNeverWouldAndHoldsTheFile(t *testing.T) {
	t.Parallel() // it mostly waits
	c := testcluster.Start(t, testcluster.Options{Workers: -1})
	startWorkerBehindProxy(t, c, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if r.URL.Query().Get("name") == "model" {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		server.ServeHTTP(w, r)
	})
	run := c.Submit("{kind: command, command: 'echo weights >model; echo saved'}")
	c.AwaitLog(run, "saved", 1)
	c.MustRun("cancel", "--force", run.ID)
	run = c.Finish(run, spec.Cancelled)
	if len(run.HeldFiles) != 1 {
		t.Fatalf("the run has the held files %+v, want those of node-1", run.HeldFiles)
	}
	wantText(t, readFile(t, run.HeldFiles[0].Path, "workdir/model"), "weights")
}
