//go:build record

package compat

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"ringside/internal/testcluster"
	"ringside/internal/testenv"
	"ringside/spec"
)

const pipelineFile = `
{kind: command, name: prepare, tags: [sweep], command: 'echo rows >data.txt'}
---
{kind: command, name: train, after: [prepare], matrix: {LR: [0.1, 0.01]}, max_parallel: 1, command: 'echo step 1 loss $LR'}
`

// waitingJob succeeds only if its submitter's variable, which is stored sealed, still opens.
const waitingJob = `#!/bin/sh
#SBATCH --chdir=/ --output=/dev/null
[ "$SUBMITTERS" = own ]
`

// recordTeamsWork stores a sweep, a schedule, limits, a restarted script and a batch job that waits for the adopted run.
// It returns calls that read them. No answer to those may depend on the date.
func recordTeamsWork(t *testing.T, c *testcluster.Cluster) []string {
	for name, text := range map[string]string{"pipeline.yaml": pipelineFile, "code/job.sh": waitingJob} {
		path := filepath.Join(c.Home, name)
		testcluster.Must(0, os.MkdirAll(filepath.Dir(path), 0o700))(t)
		testcluster.Must(0, os.WriteFile(path, []byte(text), 0o600))(t)
	}
	c.MustRun("submit", "pipeline.yaml")
	c.MustRun("schedule", "add", "centennial", "@every 876000h", "pipeline.yaml")
	c.MustRun("limit", "set", "--default", "--max-priority", "10", "--max-timeout", "3d")
	c.MustRun("quota", "set", "ada", "8", "--cpus", "16")
	script := "/runs/" + recordRestartedScript(t, c).ID
	c.Env = append(c.Env, "SUBMITTERS=own")
	c.MustRun("sbatch", "--dependency=afterok:"+adopted.ID, "code/job.sh")

	reads := []string{
		"/groups", "/groups/1", "/groups/1/results", "/groups/1/junit.xml", "/runs?tag=sweep", "/schedules", "/limits", "/quotas",
		"/usage?by=tag&from=2020-01-01&to=" + time.Now().UTC().Format(time.RFC3339),
		script, script + "/timeline", script + "/rank-times", script + "/artifacts", script + "/logs?rank=1&attempt=1",
		script + "/metrics?name=loss", script + "/metrics?name=step_time&rank=1",
	}
	for i, path := range reads {
		reads[i] = "GET " + path
	}
	return reads
}

// recordRestartedScript runs DDP under the probe. It crashes once, and resumes from a kept file.
func recordRestartedScript(t *testing.T, c *testcluster.Cluster) spec.Run {
	// The link keeps the place of this machine's Python out of the fixtures.
	python := filepath.Join(c.Home, "python")
	testcluster.Must(0, os.Symlink(testenv.NeedDir(t, "RINGSIDE_TEST_PYTHON", "a Python with PyTorch"), python))(t)
	source := testcluster.Must(os.ReadFile(filepath.Join(testenv.Root(), "examples/ddp/train.py")))(t)
	testcluster.Must(0, os.WriteFile(filepath.Join(c.Home, "code/train.py"), source, 0o600))(t)
	command := python + "/bin/python train.py --steps 30 --checkpoint saved.pt --crash-at 15"
	run := c.Submit("{kind: command, ranks_per_node: 2, max_restarts: 1, workdir: code, env: {GLOO_SOCKET_IFNAME: lo}, command: %s}", command)
	c.Finish(run, spec.Succeeded)
	c.MustRun("update", run.ID, "--tag", "baseline", "--notes", "resumed once")
	return run
}
