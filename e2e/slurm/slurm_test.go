package slurm

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"ringside/internal/testcluster"
	"ringside/internal/testenv"
)

// Job ids start high, so that no other number in a job's output looks like one.
const slurmConfig = `
ClusterName=ringside
SlurmctldHost=login
SlurmUser=root
AuthInfo=socket={dir}/munge.socket,cred_expire=5
StateSaveLocation={dir}/state
SlurmdSpoolDir={dir}/spool-%n
SlurmctldPidFile={dir}/slurmctld.pid
SlurmdPidFile={dir}/%n.pid
JobCompType=jobcomp/filetxt
JobCompLoc={dir}/ended
FirstJobId=7654001
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1
DependencyParameters=kill_invalid_depend
GresTypes=gpu
PartitionName=gpu Nodes=ALL Default=YES State=UP
`

// realSlurm is a controller on the login host, and a slurmd on each node.
type realSlurm struct {
	site    *site
	machine *testcluster.Machine
	// seen is how much of the record of ended jobs has been returned.
	seen int
}

func needSlurm(t *testing.T) {
	t.Helper()
	testenv.NeedTool(t, "slurmctld")
	if os.Geteuid() != 0 {
		testenv.Missing(t, "root, for Slurm's daemons")
	}
}

func startSlurm(t *testing.T, site *site) *realSlurm {
	s := &realSlurm{site: site, machine: testcluster.NewMachine(t)}
	dir := s.machine.Home
	nodes := fmt.Sprintf("NodeName=%s CPUs=%d RealMemory=%d Gres=gpu:%d\n", strings.Join(nodeNames, ","), nodeCPUs, nodeMemoryMB, nodeGPUs)
	writeFile(t, dir+"/slurm.conf", strings.ReplaceAll(slurmConfig, "{dir}", dir)+nodes)
	writeFile(t, dir+"/gres.conf", fmt.Sprintf("Name=gpu File=%s/gpu[0-%d] Flags=nvidia_gpu_env\n", dir, nodeGPUs-1))
	for i := range nodeGPUs {
		must(t, os.Symlink("/dev/null", fmt.Sprint(dir, "/gpu", i))) // Slurm takes any device for a GPU
	}
	must(t, os.WriteFile(dir+"/munge.key", []byte(rand.Text()+rand.Text()), 0o600))

	site.start(t, "login", dir, s.environment(), "munged", "--foreground", "--force", "--socket", dir+"/munge.socket",
		"--key-file", dir+"/munge.key", "--pid-file", dir+"/munge.pid", "--seed-file", dir+"/munge.seed").Await("Created .* work thread")
	site.start(t, "login", dir, s.environment(), "slurmctld", "-D").Await("Running as primary controller")
	for _, name := range nodeNames {
		site.start(t, name, dir, s.environment(), "slurmd", "-D", "-N", name)
	}
	s.run(t, `until [ "$(sinfo -ho '%D %t')" = '2 idle' ]; do sleep 0.1; done`)
	return s
}

func (s *realSlurm) environment(path ...string) []string {
	return append(userEnvironment(s.machine, path), "SLURM_CONF="+filepath.Join(s.machine.Home, "slurm.conf"))
}

func (s *realSlurm) run(t *testing.T, script string) {
	t.Helper()
	if code := s.site.start(t, "login", s.machine.Home, s.environment(), "sh", "-ec", script).Wait(); code != 0 {
		t.Fatalf("%s exited with %d", script, code)
	}
}

// Slurm looks at time limits only twice a minute, so this does not wait for one.
func (s *realSlurm) warn(t *testing.T, id string) { s.run(t, "scancel --batch --signal=USR1 "+id) }

func (s *realSlurm) cancel(t *testing.T, id string) { s.run(t, "scancel "+id) }

func (s *realSlurm) finish(t *testing.T) (jobs []job) {
	t.Helper()
	s.run(t, `while [ -n "$(squeue --noheader)" ]; do sleep 0.1; done`)
	ended := testcluster.Must(os.ReadFile(filepath.Join(s.machine.Home, "ended")))(t)
	for line := range strings.Lines(string(ended[s.seen:])) {
		fields := assignments(strings.Fields(line))
		if fields["JobState"] == "PENDING" { // it was requeued
			continue
		}
		jobs = append(jobs, job{id: fields["JobId"], arrayID: fields["ArrayJobId"], name: jobName(fields["Name"], fields["ArrayTaskId"]), end: slurmEnd(t, fields)})
	}
	s.seen = len(ended)
	return jobs
}

func slurmEnd(t *testing.T, fields map[string]string) string {
	if fields["JobState"] == "CANCELLED" {
		return "cancelled"
	}
	var code, signal int
	testcluster.Must(fmt.Sscanf(fields["ExitCode"], "%d:%d", &code, &signal))(t)
	if signal != 0 {
		code = 128 + signal
	}
	return fmt.Sprint("exit ", code)
}

func assignments(entries []string) map[string]string {
	values := map[string]string{}
	for _, entry := range entries {
		if name, value, ok := strings.Cut(entry, "="); ok {
			values[name] = value
		}
	}
	return values
}
