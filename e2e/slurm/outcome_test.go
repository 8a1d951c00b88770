package slurm

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"ringside/internal/testcluster"
)

// submission is what a user types in a folder of scripts.
type submission struct {
	folder  string
	command string
	// programs is the folder whose python, torchrun, accelerate and deepspeed run. Without it they only record their variables.
	programs string
	// meanwhile is called with the id that the command printed, and the folder in which it ran.
	meanwhile func(t *testing.T, s scheduler, id, dir string)
}

// outcome is all that a submission left behind.
type outcome struct {
	code    int
	printed string
	jobs    []job
	// processes has the environment of each that called `record`, by its job, step and task.
	processes map[string]map[string]string
	// files has the new ones.
	files map[string]string
}

// submit runs a submission to its end. Both schedulers get a fresh copy of its folder at the same path.
func (s *site) submit(t *testing.T, to scheduler, what submission) outcome {
	t.Helper()
	work := filepath.Join(s.dir, "work")
	records := filepath.Join(s.dir, "records")
	must(t, os.RemoveAll(work))
	must(t, os.RemoveAll(records))
	must(t, os.CopyFS(work, os.DirFS(what.folder)))
	must(t, os.Mkdir(records, 0o755))

	env := append(to.environment(inCheckout("e2e/slurm/testdata/bin")), "HOME="+s.dir, "RECORDS="+records, "PROGRAMS="+what.programs,
		"HF_HUB_OFFLINE=1", "HF_HUB_DISABLE_TELEMETRY=1", "PYTHONDONTWRITEBYTECODE=1", "AWKWARD=two words,\n'quotes' and $dollars=")
	user := s.start(t, "login", work, env, "bash", "-c", what.command)
	got := outcome{code: user.Wait(), printed: user.Stdout.String()}
	if what.meanwhile != nil {
		what.meanwhile(t, to, user.Await(`job (\d+)`)[1], work)
	}
	got.jobs = to.finish(t)
	got.processes = readRecords(t, records, got.jobs)
	got.files = newFiles(t, work, what.folder)
	return got
}

func readRecords(t *testing.T, dir string, jobs []job) map[string]map[string]string {
	processes := map[string]map[string]string{}
	for _, file := range testcluster.Must(os.ReadDir(dir))(t) {
		text := testcluster.Must(os.ReadFile(filepath.Join(dir, file.Name())))(t)
		env := assignments(strings.Split(string(text), "\x00"))
		name := processName(env)
		if processes[name] != nil {
			t.Errorf("%s ran twice", name)
		}
		processes[name] = env
		own := slices.IndexFunc(jobs, func(j job) bool { return j.name == jobName(env["SLURM_JOB_NAME"], env["SLURM_ARRAY_TASK_ID"]) })
		for _, variable := range []string{"SLURM_JOB_ID", "SLURM_JOBID"} {
			if own >= 0 && env[variable] == jobs[own].id {
				env[variable] = "the job's id"
			}
		}
	}
	return processes
}

func processName(env map[string]string) string {
	name := jobName(env["SLURM_JOB_NAME"], env["SLURM_ARRAY_TASK_ID"])
	if restarts := env["SLURM_RESTART_COUNT"]; restarts != "" {
		name += " restart " + restarts
	}
	if env["SLURM_STEP_ID"] == "" {
		return name + " script"
	}
	return fmt.Sprintf("%s step %s task %s", name, cmp.Or(env["STEP_NAME"], env["SLURM_STEP_ID"]), env["SLURM_PROCID"])
}

func newFiles(t *testing.T, dir, original string) map[string]string {
	files := map[string]string{}
	must(t, fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		if _, err := os.Stat(filepath.Join(original, path)); err == nil {
			return nil
		}
		text, err := os.ReadFile(filepath.Join(dir, path))
		files[path] = string(text)
		return err
	}))
	return files
}
