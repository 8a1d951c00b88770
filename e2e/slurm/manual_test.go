package slurm

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"ringside/formats/sbatch"
	srun "ringside/formats/slurm"
	"ringside/internal/testcluster"
	"ringside/internal/testenv"
)

func manual(t *testing.T) string {
	return string(testcluster.Must(os.ReadFile(inCheckout("docs/slurm.md")))(t))
}

func TestTheManualListsTheOptionsThatAreRefused(t *testing.T) {
	for command, options := range map[string]sbatch.Table{"sbatch": sbatch.Options, "srun": srun.SrunOptions} {
		var refused []string
		for _, option := range options {
			if option.Handling == sbatch.Refused {
				refused = append(refused, "`--"+option.Name+"`")
			}
		}
		slices.Sort(refused)
		if row := "| `" + command + "`'s options | " + strings.Join(refused, ", ") + " |\n"; !strings.Contains(manual(t), row) {
			t.Errorf("docs/slurm.md lacks the row:\n%s", row)
		}
	}
}

func TestTheManualsFirstExampleWorks(t *testing.T) {
	t.Parallel()
	python := testenv.NeedDir(t, "RINGSIDE_TEST_PYTHON", "a Python")
	c := testcluster.Start(t, testcluster.Options{})
	must(t, os.CopyFS(filepath.Join(c.Home, "examples/sbatch"), os.DirFS(examples)))
	shell := exec.Command("bash", "-ec", regexp.MustCompile("(?s)```sh\n(.*?)```").FindStringSubmatch(manual(t))[1])
	shell.Dir = c.Home
	shell.Env = append(slices.Clone(c.Env), "PATH="+filepath.Dir(c.Program)+":"+python+"/bin:/usr/bin:/bin", "SLURM_CONF=/dev/null")
	process := testcluster.StartProcess(t, shell)
	if code := process.Wait(); code != 0 {
		t.Fatalf("exited with %d", code)
	}
	if got := strings.Count(process.Stdout.String(), "step 5 loss"); got != 3 {
		t.Errorf("the last step is there %d times, want both tasks' in the file and one in the log", got)
	}
}
