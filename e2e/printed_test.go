package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"ringside/internal/testcluster"
	"ringside/spec"
)

// barLoops uses tqdm in the way that its argument names, and saves the values that it reported.
// The bar is drawn at each step, or with "write" only when tqdm.write makes it.
const barLoops = `
import json, math, sys
from tqdm import tqdm
way = sys.argv[1]
truth = {"loss": [], "accuracy": []}
def report(name, step):
    value = round(math.exp(-step / 7) + len(name), 4)
    truth[name].append([step, value])
    return str(value)
if way == "write":
    with tqdm(total=15, mininterval=1000) as bar:
        for step in range(1, 16):
            bar.update()
            if step % 5 == 0:
                tqdm.write(f"loss: {report('loss', step)}")
                tqdm.write(f"accuracy: {report('accuracy', step)}")
else:
    step = 0
    for epoch in range(3):
        bar = tqdm(range(4), desc=f"Epoch {epoch}", unit="batch", mininterval=0, miniters=1)
        for _ in bar:
            step += 1
            if way == "print":
                bar.set_postfix(loss=99)
                print(f"step {step} loss {report('loss', step)}")
            else:
                bar.set_postfix(loss=report("loss", step))
        print(f"Epoch {epoch}: loss 99, accuracy {report('accuracy', step)}")
with open(sys.argv[2], "w") as file:
    json.dump(truth, file)
`

func TestALoopWithTqdmGivesTheValuesThatItComputed(t *testing.T) {
	t.Parallel()
	c := pythonCluster(t)
	write(c.Machine, "code/loop.py", barLoops)
	for _, way := range []string{"postfix", "print", "write"} {
		path := filepath.Join(c.Home, way+".json")
		id := c.MustRun("run", "--detach", "--workdir", "code", "--set", "probe=false", "--", "python", "loop.py", way, path)
		run := c.Finish(spec.Run{ID: strings.TrimSpace(id)}, spec.Succeeded)
		var truth map[string][]spec.Point
		if err := json.Unmarshal(testcluster.Must(os.ReadFile(path))(t), &truth); err != nil {
			t.Fatal(err)
		}
		for _, name := range []string{"loss", "accuracy"} {
			if got := c.Series(run, name); len(got) == 0 || !slices.Equal(got, truth[name]) {
				t.Errorf("%s: got the %s %v, want %v", way, name, got, truth[name])
			}
		}
	}
}

func TestAnExtraPatternAddsToTheCommonSpellings(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, testcluster.Options{Workers: 1})
	run := c.Submit(`{kind: command, command: 'echo "step 4 loss 2"; echo "won 3 games"', extra_metrics_pattern: 'won (?P<wins>\d+)'}`)
	run = c.Finish(run, spec.Succeeded)
	for name, want := range map[string]string{"loss": "[{4 2}]", "wins": "[{4 3}]"} {
		if got := fmt.Sprint(c.Series(run, name)); got != want {
			t.Errorf("got the %s %s, want %s", name, got, want)
		}
	}
}

func TestABarsLastValuesAreChartedWhenTheRunEnds(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, testcluster.Options{Workers: 1})
	run := c.Finish(c.Submit(`{kind: command, command: 'echo "2/2 [00:01<00:00, 2it/s, loss=3]"', expect: [{metric: {name: loss, min: 3}}]}`), spec.Succeeded)
	if got := fmt.Sprint(c.Series(run, spec.SeriesLoss)); got != "[{2 3}]" {
		t.Errorf("got %s, want [{2 3}]", got)
	}
}
