package slurm

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"ringside/internal/testcluster"
	"ringside/internal/testenv/testregistry"
	"ringside/spec"
)

// Debian's Slurm has no pyxis, so this script runs only under Ringside.
func TestThePyxisExampleRunsItsTasksInTheImage(t *testing.T) {
	t.Parallel()
	registry := testregistry.Start(t)
	digest := registry.Push(t, "team/shell:v1", testregistry.Image{})
	c := testcluster.Start(t, testcluster.Options{WorkerEnv: testregistry.WorkerEnv(t)})
	work := filepath.Join(c.Home, "work")
	must(t, os.CopyFS(work, os.DirFS(examples)))

	sbatch := c.Command("sbatch", "pyxis.sbatch")
	sbatch.Dir = work
	sbatch.Env = append(sbatch.Env, "IMAGE="+registry.Host+"#team/shell:v1")
	id := testcluster.StartProcess(t, sbatch).Await(`Submitted batch job (\d+)\n`)[1]
	run := c.Finish(spec.Run{ID: id}, spec.Succeeded)

	files := newFiles(t, work, examples)
	for task := range 2 {
		if got, want := files[fmt.Sprintf("results/task-%d.txt", task)], fmt.Sprintf("task %d of 2 ran in /workspace\n", task); got != want {
			t.Errorf("task %d saved %q, want %q", task, got, want)
		}
		if output, want := files["pyxis-"+id+".out"], fmt.Sprintf("%d: step 8 loss 0.100\n", task); !strings.Contains(output, want) {
			t.Errorf("no %q in the output:\n%s", want, output)
		}
	}
	if loss := c.Series(run, spec.SeriesLoss); len(loss) != 8 {
		t.Errorf("got the losses %v, want 8", loss)
	}
	if len(run.Images) != 1 || run.Images[0].Digest != digest {
		t.Errorf("got the images %+v, want one with the digest %s", run.Images, digest)
	}
}
