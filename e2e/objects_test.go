package e2e

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"ringside/client"
	"ringside/internal/testcluster"
	"ringside/internal/testenv"
	"ringside/internal/testenv/testdb"
	"ringside/internal/testenv/tests3"
	"ringside/spec"
)

// onS3 has a cluster keep its objects in an S3 server.
func onS3(s3 *tests3.Server, options testcluster.Options) testcluster.Options {
	options.ServerArgs = append(options.ServerArgs, "--objects", s3.URL("cluster"))
	options.BeforeStart = func(c *testcluster.Cluster) { c.Env = append(c.Env, tests3.Env()...) }
	return options
}

// inFolder has a cluster keep its objects in a folder.
func inFolder(dir string, options testcluster.Options) testcluster.Options {
	options.ServerArgs = append(options.ServerArgs, "--objects", "file://"+dir)
	return options
}

// countObjects counts a folder's objects of one kind: runs or blobs.
func countObjects(dir, kind string) (count int) {
	// The server may delete a directory during the walk.
	_ = fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, _ error) error {
		if entry != nil && !entry.IsDir() && strings.Contains(path, "/"+kind+"/") {
			count++
		}
		return nil
	})
	return count
}

func storeWord(c *testcluster.Cluster, word string) spec.Run {
	return c.Finish(c.Submit("{kind: command, command: 'echo %s | tee $RINGSIDE_ARTIFACTS/word'}", word), spec.Succeeded)
}

func wantWord(t *testing.T, c *testcluster.Cluster, run spec.Run, word string) {
	t.Helper()
	wantText(t, c.Log(run, client.LogQuery{}), word)
	wantText(t, string(c.Artifact(run, "word")), word)
}

func restoreCluster(t *testing.T, backup string, options testcluster.Options) *testcluster.Cluster {
	t.Helper()
	options.Workers = -1
	options.BeforeStart = func(fresh *testcluster.Cluster) { fresh.MustRun("restore", backup, "--data", fresh.ServerDir()) }
	return testcluster.Start(t, options)
}

func TestTurningObjectsOnLosesNothingAndBackupsHoldThem(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	options := testcluster.Options{Database: testdb.Postgres(t), Workers: 1}
	plain := testcluster.Start(t, options)
	before := storeWord(plain, "before")
	plain.Workers["node-1"].Kill()
	plain.Server.Kill()

	// The new server takes over the old one's data folder, and so its lease.
	options.Workers = -1
	options.ServerArgs = []string{"--data", plain.ServerDir()}
	c := testcluster.Start(t, inFolder(dir, options))
	c.StartWorker("node-2")
	after := c.Finish(c.Submit("{kind: command, hosts: [node-2], command: 'echo after | tee $RINGSIDE_ARTIFACTS/word'}"), spec.Succeeded)
	wantWord(t, c, before, "before")
	wantWord(t, c, after, "after")
	for _, kind := range []string{"runs", "blobs"} {
		if countObjects(dir, kind) == 0 {
			t.Errorf("the object store has nothing under %s", kind)
		}
	}
	another := []string{"server", "--db", options.Database, "--listen", "127.0.0.1:0"}
	wantExit(t, c.Run(another...), 1, "keeps logs and files in file://"+dir)
	wantExit(t, c.Run(append(another, "--objects", "file://"+t.TempDir())...), 1, "does not have this database's objects")
	wantExit(t, c.Run(append(another, "--objects", dir)...), 2, "--objects takes file:///DIR")

	c.MustRun("backup", "whole.db")
	c.MustRun("backup", "--without-objects", "index.db")
	index := filepath.Join(c.Home, "index.db")
	wantText(t, c.MustRun("restore", index, "--data", "unused"), "needs --objects file://"+dir)
	wantWord(t, restoreCluster(t, index, inFolder(dir, testcluster.Options{})), after, "after")

	c.MustRun("rm", after.ID)
	testenv.Eventually(t, "the deleted run's objects are freed", func() bool { return countObjects(dir, "runs")+countObjects(dir, "blobs") == 0 })
	restored := restoreCluster(t, filepath.Join(c.Home, "whole.db"), testcluster.Options{})
	wantWord(t, restored, before, "before")
	wantWord(t, restored, after, "after")
}

func TestOutputWaitsOnTheNodesWhileTheObjectStoreIsDown(t *testing.T) {
	t.Parallel()
	s3 := tests3.Start(t)
	c := testcluster.Start(t, onS3(s3, testcluster.Options{}))
	earlier := storeWord(c, "earlier")
	run := startCounting(c, "waiting")
	c.AwaitLog(run.Run, "line 2\n", 2)

	s3.Kill()
	c.Server.Await("the object store is unavailable")
	_, err := c.Client.Artifact(c.Context(), earlier.ID, "word")
	if err == nil || !strings.Contains(err.Error(), "the object store is unavailable") {
		t.Errorf("a download gave %v, want the cause", err)
	}
	// The server starts without the store, and still starts and stops runs.
	c.Server.Kill()
	c.StartServer()
	silent := c.AwaitState(c.Submit("{kind: command, command: [sleep, 1000]}"), spec.Running)
	c.MustRun("cancel", silent.ID)
	c.Finish(silent, spec.Cancelled)
	write(c.Machine, "enough", "")
	testenv.Eventually(t, "both ranks have counted to their end", func() bool {
		ended, _ := os.ReadFile(filepath.Join(c.Home, "ended-waiting"))
		return len(ended) == len("0\n1\n")
	})

	s3.Restart(t)
	run.wantAllOnceAndInOrder(t, c)
	wantWord(t, c, earlier, "earlier")
}
