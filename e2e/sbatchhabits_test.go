package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"ringside/client"
	"ringside/internal/testcluster"
	"ringside/internal/testenv"
	"ringside/internal/testenv/testdb"
	"ringside/spec"
)

func gpuScriptRunsOnCPUSlots(t *testing.T, s *submitter) {
	s.write("job.sh", `#!/bin/sh -e
#SBATCH -N2 --ntasks-per-node=2 --gpus-per-task=1 -o out
echo $SLURM_GPUS_ON_NODE
srun sh -c 'echo $SLURM_PROCID:$SLURM_GPUS_ON_NODE' | sort
srun -N1 -n1 --gres=gpu:1 sh -c 'echo $SLURM_GPUS_ON_NODE'
`)
	s.Finish(s.submit("job.sh"), spec.Succeeded)
	wantSame(t, "the output", readFile(t, s.dir, "out"), "2\n0:2\n1:2\n2:2\n3:2\n1\n")
}

func causesShowNoPrivatePath(t *testing.T, s *submitter) {
	const private = "/a-private-project/bin"
	s.env = []string{"PATH=/usr/bin:/bin:" + private}
	for _, script := range []string{"#!/bin/sh\nsrun no-such-program", "#!no-such-program\n:"} {
		s.stdin = script
		wantText(t, s.Finish(s.submit(), spec.Failed).Reason, `cannot start "no-such-program": not found on PATH`)
	}
	wantNoFileWith(t, s.Home, private)
}

func bashStartsAsItWouldAlone(t *testing.T, s *submitter) {
	s.stdin = "#!/bin/bash -eux\necho ${GREETING-none}\n"
	s.write("startup", "GREETING=hello")
	for file, want := range map[string]string{"startup": "hello", "only-on-the-login-node": "none"} {
		s.env = []string{"BASH_ENV=" + filepath.Join(s.dir, file)}
		s.Finish(s.submit("-o", "out"), spec.Succeeded)
		wantSame(t, "the output", readFile(t, s.dir, "out"), fmt.Sprintf("+ echo %s\n%[1]s\n", want))
	}
}

func arrayIsChangedWholeOrByTask(t *testing.T, s *submitter) {
	array := s.submit("--array=2-8:2", "--hold", "--wrap", "echo task $SLURM_ARRAY_TASK_ID")
	want := func(states string) {
		t.Helper()
		var got []string
		for _, run := range testcluster.Must(s.Client.Group(s.Context(), array.Group))(t).Runs {
			got = append(got, fmt.Sprint(run.State, ":", run.Spec.Priority))
		}
		wantSame(t, "the array", strings.Join(got, " "), states)
	}
	s.MustRun("cancel", array.ID+"_2")
	s.MustRun("update", array.ID+"_4", "--release")
	s.MustRun("wait", array.ID+"_4")
	wantSame(t, "the second task's log", s.MustRun("logs", array.ID+"_4", "--rank", "0"), "task 4\n")
	s.MustRun("update", array.ID, "--priority", "3")
	want("cancelled:0 succeeded:0 queued:3 queued:3")
	wantExit(t, s.Run("cancel", array.ID+"_3"), 1, array.ID+"_3")
	wantText(t, s.MustRun("cancel", array.ID), "group "+array.Group)
	want("cancelled:0 succeeded:0 cancelled:3 cancelled:3")
}

func TestAJobsEnvironmentSurvivesABackup(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, testcluster.Options{Workers: -1})
	s := &submitter{Cluster: c, t: t, dir: t.TempDir(), env: []string{"MINE=only-for-its-owner"}}
	job := s.submit("--folder=shared", "--wrap", "echo ${#MINE}")
	c.MustRun("backup", "saved.db")
	wantNoFileWith(t, s.Home, "only-for-its-owner")
	restore := func(keepsKey bool) *testcluster.Cluster {
		return testcluster.Start(t, testcluster.Options{Workers: 1, BeforeStart: func(fresh *testcluster.Cluster) {
			fresh.MustRun("restore", filepath.Join(c.Home, "saved.db"), "--data", fresh.ServerDir())
			if keepsKey {
				fresh.Env = append(fresh.Env, "RINGSIDE_SECRETS_KEY="+strings.TrimSpace(readFile(t, c.ServerDir(), "secrets-key")))
			}
		}})
	}
	restored := restore(true)
	wantSame(t, "the log", restored.Log(restored.Finish(job, spec.Succeeded), client.LogQuery{Rank: new(0)}), "18\n")
	wantText(t, restore(false).Finish(job, spec.Failed).Reason, "key does not open the environment")
}

func TestSIGTERMToSrunEndsATaskThatIgnoresIt(t *testing.T) {
	t.Parallel()
	if !testenv.Full() {
		t.Skip("it waits 30 s; set RINGSIDE_TEST_FULL=1")
	}
	j := submitJob(t, testcluster.Start(t, testcluster.Options{Workers: 1}), "timeout: 50s\ngrace: 1s\nslurm: {}", `
srun sh -c 'trap "" TERM; touch up; sleep 600' &
until [ -e up ]; do sleep 0.05; done
kill $!
wait $!; echo $? > code
`).finish(spec.Succeeded)
	wantSame(t, "srun's exit code", j.file("code"), "137\n")
}

// The submitter's server is not the worker's, and the worker's ranks have another account than its own.
func TestAFolderIsSharedIfTheRanksAccountSeesItThroughAnyServer(t *testing.T) {
	t.Parallel()
	if os.Geteuid() != 0 {
		testenv.Missing(t, "root")
	}
	c := testcluster.Start(t, testcluster.Options{Database: testdb.Postgres(t), Workers: -1})
	s := &submitter{Cluster: c.AnotherServer(), t: t, dir: t.TempDir()}
	chmod := func(mode os.FileMode, dirs ...string) {
		for _, dir := range dirs {
			if err := os.Chmod(dir, mode); err != nil {
				t.Fatal(err)
			}
		}
	}
	chmod(0o755, c.Home, filepath.Dir(c.Home), filepath.Dir(s.dir))
	c.StartWorker("node-1", "--run-as", "nobody")
	s.env = []string{"MINE=mine"}
	s.stdin = "#!/bin/sh\nsrun sh -c 'echo $(id -un) $MINE'"

	chmod(0o777, s.dir)
	wantExit(t, s.sbatch("--wait", "-o", "out"), 0, "1 of the 1 node asked saw a file")
	wantSame(t, "the output", readFile(t, s.dir, "out"), "nobody mine\n")
	chmod(0o700, s.dir)
	wantExit(t, s.sbatch("--wait"), 0, "starts in an upload", "node-1 does not see a file")
}

func TestANodeThatDiesInAStepIsTheOneNamed(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, testcluster.Options{ServerArgs: []string{"--node-timeout", "5s"}})
	j := submitJob(t, c, "nodes: 2\ngrace: 1s\nslurm: {}", `srun -K sh -c 'echo $PPID $$ > pids-$SLURM_PROCID; echo $RINGSIDE_NODE > node-of-$SLURM_PROCID; echo up; exec sleep 600'`)
	c.AwaitLog(j.Run, "up", 2)
	dead := strings.TrimSpace(j.file("node-of-1"))
	c.Workers[dead].Kill()
	for pid := range strings.FieldsSeq(j.file("pids-1")) { // its supervisor, and its task
		_ = syscall.Kill(testcluster.Must(strconv.Atoi(pid))(t), syscall.SIGKILL)
	}
	j.finish(spec.Failed)
	if j.Cause.Code != spec.CauseNodeLost || j.Cause.Node != dead {
		t.Errorf("got %q, want that %s was lost", j.Reason, dead)
	}
}
