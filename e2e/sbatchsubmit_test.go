package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"ringside/client"
	"ringside/internal/testcluster"
	"ringside/spec"
)

// submitter runs sbatch in a folder of its own.
type submitter struct {
	*testcluster.Cluster
	t     *testing.T
	dir   string
	env   []string
	stdin string
}

func (s *submitter) sbatch(args ...string) testcluster.Result {
	cmd := s.Command(append([]string{"sbatch"}, args...)...)
	cmd.Dir = s.dir
	cmd.Env = append(cmd.Env, s.env...)
	cmd.Stdin = strings.NewReader(s.stdin)
	return resultOf(testcluster.StartProcess(s.t, cmd))
}

func (s *submitter) submit(args ...string) spec.Run {
	s.t.Helper()
	result := s.sbatch(append([]string{"--parsable"}, args...)...)
	if result.Code != 0 {
		s.t.Fatalf("sbatch %q exited with %d: %s", args, result.Code, result.Stderr)
	}
	return testcluster.Must(s.Client.Run(s.Context(), strings.TrimSpace(result.Stdout)))(s.t)
}

func (s *submitter) write(name, text string) {
	if err := os.WriteFile(filepath.Join(s.dir, name), []byte(text), 0o644); err != nil {
		s.t.Fatal(err)
	}
}

func TestSbatchSubmitsAsSlurmsDoes(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, testcluster.Options{})
	for name, test := range map[string]func(*testing.T, *submitter){
		"a script is copied, and runs in its shared folder": scriptRunsInItsSharedFolder,
		"a path that is another folder on the nodes":        samePathIsNoEvidence,
		"only its owner reads the environment":              environmentIsPrivate,
		"an array's id stands for all its tasks":            arrayIDStandsForAllItsTasks,
		"an array is changed whole, or by task":             arrayIsChangedWholeOrByTask,
		"a script for GPUs runs on CPU slots":               gpuScriptRunsOnCPUSlots,
		"no cause shows the submitter's PATH":               causesShowNoPrivatePath,
		"bash starts as it would alone":                     bashStartsAsItWouldAlone,
		"faults":                                            faultsComeAtOnce,
	} {
		t.Run(name, func(t *testing.T) {
			test(t, &submitter{Cluster: c.ForSubtest(t), t: t, dir: t.TempDir()})
		})
	}
}

func scriptRunsInItsSharedFolder(t *testing.T, s *submitter) {
	wait, open := latch(s.Machine, "busy")
	busy := s.AwaitState(s.Submit("{kind: command, nodes: 2, ranks_per_node: 4, command: '%s'}", wait), spec.Running)
	s.write("job.sh", "\uFEFF#!/bin/bash\r\n#SBATCH -p gpu --mail-type=ALL -o out.txt\r\necho \"$1|$2|$PWD\"\r\n")
	result := s.sbatch("--hold", "job.sh", "--nodes=9", "a b")
	wantExit(t, result, 0, "job.sh:2: --mail-type changes nothing", `--partition "gpu" does not choose nodes`, "2 of the 2 nodes asked saw a file")
	id, found := strings.CutPrefix(strings.TrimSuffix(result.Stdout, "\n"), "Submitted batch job ")
	if !found {
		t.Fatalf("it printed %q", result.Stdout)
	}
	s.write("job.sh", "exit 9")
	open()
	s.Finish(busy, spec.Succeeded)
	wantText(t, s.MustRun("show", id), "held by admin")
	s.MustRun("update", id, "--release")
	s.Finish(spec.Run{ID: id}, spec.Succeeded)
	wantText(t, readFile(t, s.dir, "out.txt"), "--nodes=9|a b|"+s.dir+"\n")
	if entries, _ := os.ReadDir(s.dir); len(entries) != 2 {
		t.Errorf("the folder has %v, want only the script and its output", entries)
	}
}

func samePathIsNoEvidence(t *testing.T, s *submitter) {
	s.write("input.txt", "uploaded")
	s.stdin = "#!/bin/sh\ncat $SLURM_SUBMIT_DIR/input.txt > made.txt\nexit 7\n"
	// Each process has a folder of its own at this path.
	result := s.sbatch("--wait", "--parsable", "--chdir=/proc/self/cwd")
	wantExit(t, result, 7, "starts in an upload", "does not see a file")
	if made := s.Artifact(spec.Run{ID: strings.TrimSpace(result.Stdout)}, "workdir/made.txt"); string(made) != "uploaded" {
		t.Errorf("the script read %q", made)
	}
	s.write(".ssh", "")
	s.env = []string{"HOME=" + s.dir}
	wantExit(t, s.sbatch("--chdir=/proc/self/cwd"), 2, ".ssh, and every user can read an upload")
	if run := s.submit("--folder=upload", "--hold"); !run.Spec.Workdir.IsBlob() {
		t.Errorf("--folder=upload gave the workdir %s", run.Spec.Workdir)
	}
}

func environmentIsPrivate(t *testing.T, s *submitter) {
	const private = "only-for-ada"
	token := testcluster.Must(s.Client.CreateToken(s.Context(), spec.Identity{Name: "ada", Role: spec.RoleMember}))(t).Token
	s.env = []string{
		"RINGSIDE_TOKEN=" + token, "COPY=Bearer " + token, "MINE=" + private, "LINES_OF_TEXT=a\nb", "BASH_FUNC_module%%=() { echo loaded $2; }",
		"HOME=/Users/ada", "PATH=/opt/homebrew/bin", "SLURM_NTASKS=99", "SHOWN=in the log",
	}
	wait, open := latch(s.Machine, "private")
	s.write("job.sh", "#!/bin/bash\nsrun bash -c 'module load cuda' > task.txt\ncat task.txt\necho \"[$SHOWN|$LINES_OF_TEXT|${#MINE}|$COPY$RINGSIDE_TOKEN$SLURM_NTASKS|$HOME|$(basename x)]\"\n"+wait)
	run := s.submit("job.sh")
	s.AwaitLog(run, "]\n", 1)
	wantText(t, s.Log(run, client.LogQuery{Rank: new(0)}), "loaded cuda\n[in the log|a\nb|12||"+s.Home+"|x]")
	wantExit(t, s.Run("exec", run.ID, "--", "env"), 1, "only they may read")
	wantNoFileWith(t, s.Home, private)
	open()
	s.Finish(run, spec.Succeeded)

	for reader, want := range map[string]string{token: private, testcluster.AdminToken: "[private]"} {
		_, environment := fetch(s.Cluster, reader, "/api/v1/runs/"+run.ID+"/environment")
		wantText(t, environment, `"MINE":"`+want+`"`)
	}
	wantNoFileWith(t, s.Home, private)

	if _, err := s.Client.Submit(s.Context(), run.Spec); err == nil || !strings.Contains(err.Error(), "another user's job") {
		t.Errorf("another user submitted the spec again, and got the error %v", err)
	}
	again := s.Finish(testcluster.Must(s.ClientFor(token).Submit(s.Context(), run.Spec))(t), spec.Succeeded)
	wantText(t, s.Log(again, client.LogQuery{}), "[in the log|")
	if none := s.submit("--export=NONE", "--hold", "job.sh"); none.Spec.SubmitEnv != "" {
		t.Error("--export=NONE took an environment along")
	}
}

func arrayIDStandsForAllItsTasks(t *testing.T, s *submitter) {
	wait, open := latch(s.Machine, "array")
	array := s.submit("--array=1-5:2", "--hold", "--wrap", `[ $SLURM_ARRAY_TASK_ID = 1 ] || `+wait+`; echo $SLURM_ARRAY_JOB_ID $SLURM_ARRAY_TASK_COUNT $SLURM_ARRAY_TASK_STEP`)
	whole := s.submit("-d", "afterok:"+array.ID, "--wrap", "cat slurm-"+array.ID+"_[135].out")
	s.MustRun("update", array.ID, "--release")
	s.Finish(s.submit("-d", "afterany:"+array.ID+"_1", "--wrap", "true"), spec.Succeeded)
	wantText(t, s.MustRun("show", whole.ID), "waiting for group "+array.Group+" to succeed")
	waiter := s.Start("wait", array.ID, "--json")
	open()
	wantPassed(t, waiter)
	if runs := decode[[]spec.Run](t, waiter.Stdout.String()); len(runs) != 3 || runs[2].State != spec.Succeeded {
		t.Errorf("waiting for the array gave %+v, want its 3 tasks", runs)
	}
	wantText(t, s.Log(s.Finish(whole, spec.Succeeded), client.LogQuery{Rank: new(0)}), strings.Repeat(array.ID+" 3 2\n", 3))
	wantExit(t, s.sbatch("-W", "-a", "3,4", "--wrap", "exit $SLURM_ARRAY_TASK_ID"), 4)
}

func faultsComeAtOnce(t *testing.T, s *submitter) {
	s.write("bad.sh", "#!/bin/sh\n#SBATCH --reboot\n#SBATCH --time=soon\n")
	wantExit(t, s.sbatch("bad.sh"), 2, "bad.sh:2: --reboot is not supported", `bad.sh:3: --time "soon"`)
	s.write("late.sh", "#!/bin/sh\n#SBATCH -d afterok:9999\n")
	wantExit(t, s.sbatch("late.sh"), 2, "late.sh:2: --dependency names job 9999")
	s.write("away.sh", "#!/bin/sh\n#SBATCH --server=http://127.0.0.1:0\n")
	wantExit(t, s.sbatch("away.sh"), 2, "away.sh:2: --server is for the command line only")
	for _, name := range []string{"A", "B", "C", "D", "E"} {
		s.env = append(s.env, name+"="+strings.Repeat(name, 120<<10))
	}
	wantExit(t, s.sbatch("--wrap=true"), 2, "over the limit of 512KiB", `"E"`)
}
