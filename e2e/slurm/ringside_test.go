package slurm

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"ringside/client"
	"ringside/internal/standin"
	"ringside/internal/testcluster"
	"ringside/spec"
)

// ringside is a server on the login host, and a worker with stand-in GPUs on each node.
type ringside struct {
	cluster *testcluster.Cluster
	seen    map[string]bool
}

func startRingside(t *testing.T, site *site) *ringside {
	// A job's TMPDIR is its worker's, and under Slurm always /tmp.
	env := append(standin.Build(t).Env(nodeGPUs), "TMPDIR=/tmp")
	c := testcluster.Start(t, testcluster.Options{Workers: -1, Network: site.network, WorkerEnv: env})
	for _, name := range nodeNames {
		c.WorkerPrefix = site.named(name)
		c.StartWorker(name, "--cpus", strconv.Itoa(nodeCPUs), "--memory", fmt.Sprint(nodeMemoryMB, "M"), "--label", "partition=gpu")
	}
	user := testcluster.Must(c.Client.CreateToken(c.Context(), spec.Identity{Name: "root", User: "root", Role: spec.RoleMember}))(t)
	c.Env = append(c.Env, "RINGSIDE_TOKEN="+user.Token)
	must(t, os.Mkdir(filepath.Join(c.Home, "bin"), 0o755))
	must(t, os.Symlink(c.Program, filepath.Join(c.Home, "bin/sbatch")))
	return &ringside{cluster: c, seen: map[string]bool{}}
}

// A job that found Slurm's srun in place of Ringside's would fail on the SLURM_CONF, without a search for a controller.
func (r *ringside) environment(path ...string) []string {
	return append(userEnvironment(r.cluster.Machine, append(path, filepath.Join(r.cluster.Home, "bin"))), "SLURM_CONF=/dev/null")
}

// warn brings the time limit near. The hold keeps the next attempt from starting under that limit.
func (r *ringside) warn(t *testing.T, id string) {
	c := r.cluster.ForSubtest(t)
	c.MustRun("update", id, "--hold", "--timeout", "2m1s")
	c.AwaitState(spec.Run{ID: id}, spec.Queued)
	c.MustRun("update", id, "--release", "--timeout", "4h")
}

func (r *ringside) cancel(t *testing.T, id string) { r.cluster.ForSubtest(t).MustRun("cancel", id) }

func (r *ringside) finish(t *testing.T) (jobs []job) {
	t.Helper()
	c := r.cluster.ForSubtest(t)
	arrays := map[string]string{} // the first run of each group
	listed := testcluster.Must(c.Client.Runs(c.Context(), client.RunQuery{Limit: 200}))(t).Runs
	for _, run := range listed {
		arrays[run.Group] = run.ID
	}
	for _, run := range listed {
		if r.seen[run.ID] {
			continue
		}
		r.seen[run.ID] = true
		testcluster.Must(c.Client.Wait(c.Context(), run.ID))(t)
		run = testcluster.Must(c.Client.Run(c.Context(), run.ID))(t)
		ended := job{id: run.ID, name: jobName(run.Spec.Slurm.JobName, run.Parameters[spec.ArrayTaskVariable]), end: ringsideEnd(run)}
		if run.Spec.Slurm.Array != nil {
			ended.arrayID = arrays[run.Group]
		}
		jobs = append(jobs, ended)
	}
	return jobs
}

func ringsideEnd(run spec.Run) string {
	if run.State == spec.Cancelled {
		return "cancelled"
	}
	if len(run.Ranks) == 0 || run.Ranks[0].ExitCode == nil {
		return run.Reason
	}
	code := *run.Ranks[0].ExitCode
	if (code == 0) != (run.State == spec.Succeeded) {
		return fmt.Sprintf("exit %d, but %s: %s", code, run.State, run.Reason)
	}
	return fmt.Sprint("exit ", code)
}
