package slurm

import (
	"maps"
	"strings"
	"testing"

	"ringside/internal/standin"
	"ringside/internal/testcluster"
)

// onBoth starts both schedulers on one site, for a top-level test.
func onBoth(t *testing.T, body func(site *site, slurm *realSlurm, ours *ringside)) {
	t.Parallel()
	needSlurm(t)
	standin.Build(t)
	testcluster.InOwnNetwork(t, func(network *testcluster.Network) {
		site := newSite(t, network)
		body(site, startSlurm(t, site), startRingside(t, site))
	})
}

// shellJobs use nothing but a shell. Each states what real Slurm makes of it, so that two failures alike do not pass as agreement.
var shellJobs = []struct {
	name, command string
	processes     int
	// ends has the jobs that do not exit with 0.
	ends map[string]string
}{
	{"no options", "sbatch tasks.sh", 2, nil},
	{"a task on each node", "sbatch -N2 tasks.sh", 3, nil},
	{"tasks on one node", "sbatch -n3 --mem-per-cpu=100M tasks.sh", 4, nil},
	{"uneven tasks", "sbatch -N2 -n3 tasks.sh", 4, nil},
	{"nodes from the tasks", "sbatch -n4 --ntasks-per-node=2 -c2 --mem=1G -p gpu -A research -t 5 tasks.sh", 5, nil},
	{"fewer tasks than nodes", "sbatch -N2 -n1 tasks.sh", 2, nil},
	{"named nodes", "sbatch -w node-2,node-1 tasks.sh", 3, nil},
	{"an excluded node", "sbatch -x node-1 --gres=gpu:1 tasks.sh", 2, nil},
	{"GPUs for each task", "sbatch -N2 --ntasks-per-node=2 --gpus-per-task=1 tasks.sh", 5, nil},
	{"whole nodes", "sbatch -N2 -n5 --exclusive --gpus-per-node=2 tasks.sh", 6, nil},
	{"steps", "sbatch steps.sh", 38, nil},
	{"steps side by side", "sbatch together.sh", 3, nil},
	{"exit codes", "sbatch exits.sh", 1, map[string]string{"exits.sh": "exit 7"}},
	{"streams", "RECORD=$(command -v record) sbatch streams.sh 'two words' ''", 1, nil},
	{"signals", "sbatch signals.sh", 1, map[string]string{"signals.sh": "exit 137"}},
	{"exports", "mkdir elsewhere; A=1 sbatch --chdir=elsewhere --parsable --wrap 'record; srun --export=ALL,B=2 record'", 2, nil},
	{"waiting", "sbatch --wait --wrap 'record; exit 3'", 1, map[string]string{"wrap": "exit 3"}},
	{"an array", `sbatch -a 1-5:2%1 -w node-2 -J array --wrap 'srun record; exit $((SLURM_ARRAY_TASK_ID / 4))'`, 3, map[string]string{"array[5]": "exit 1"}},
	{"dependencies", "bash dependencies.sh", 3, map[string]string{"first": "exit 2", "afterok": "cancelled"}},
}

func TestShellJobsDoWhatTheyDoUnderSlurm(t *testing.T) {
	onBoth(t, func(site *site, slurm *realSlurm, ours *ringside) {
		for _, test := range shellJobs {
			t.Run(test.name, func(t *testing.T) {
				what := submission{folder: inCheckout("e2e/slurm/testdata/jobs"), command: test.command}
				want := site.submit(t, slurm, what)
				wantFromSlurm(t, want, test.processes, test.ends)
				got := site.submit(t, ours, what)
				wantSameJobs(t, got, want)
				wantSameText(t, got, want)
			})
		}
	})
}

func wantFromSlurm(t *testing.T, got outcome, processes int, failures map[string]string) {
	t.Helper()
	failed := ends(got)
	maps.DeleteFunc(failed, func(_, end string) bool { return end == "exit 0" })
	if len(got.processes) != processes || !maps.Equal(failed, failures) {
		t.Fatalf("Slurm itself ran %d processes with the failures %q, want %d with %q:\n%s", len(got.processes), failed, processes, failures, allText(got))
	}
}

func allText(o outcome) string {
	var text strings.Builder
	for name, content := range o.files {
		text.WriteString("==> " + name + "\n" + content)
	}
	return text.String()
}
