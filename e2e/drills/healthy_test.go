package drills

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"ringside/client"
	"ringside/internal/testenv"
	"ringside/spec"
)

// What healthy scripts do that could pass for a fault.
const (
	evaluates    = " --eval-every 25 --save-every 40"
	reportsAlone = " --report-at 50"
	uploadsAlone = " --upload-seconds 12"
	accumulates  = " --accumulate 3"
	logsAlways   = " --log-every 1 --log-seconds 0.015"
	logsSlowly   = " --log-seconds 0.3"
	uneven       = " --uneven"
	loadsAhead   = " --loader-workers 1"
	overflows    = " --fp16"
)

func (j job) that(habits string) job {
	j.args += " --steps 130" + habits
	return j
}

// healthyJobs begins with the one of the short form, and ends with the one whose steps are real computation.
var healthyJobs = []job{
	ddp.that(evaluates + reportsAlone + accumulates + logsSlowly + uneven + overflows),
	hfTrainer.that(evaluates + reportsAlone + uneven + logsSlowly),
	hfTrainer.that(evaluates + accumulates + logsAlways),
	hfTrainer.that(uneven + loadsAhead + uploadsAlone),
	lightning.that(evaluates + reportsAlone + overflows),
	lightning.that(evaluates + accumulates + uneven + logsSlowly),
	lightning.that(logsAlways + loadsAhead),
	mesh.that(evaluates + reportsAlone + uneven),
	mesh.that(accumulates + logsSlowly),
	mesh.that(evaluates + logsAlways + uploadsAlone),
	pipeline.that(evaluates + reportsAlone + logsSlowly),
	pipeline.that(logsAlways),
	chain.that(evaluates + uploadsAlone),
	fsdp.that(evaluates + reportsAlone + accumulates),
	fsdp.that(evaluates + uneven + logsAlways),
	fsdp.that(overflows + logsSlowly),
	ddp.that(uneven + logsAlways + uploadsAlone),
	ddp.that(evaluates + overflows + loadsAhead),
	ddp.that(evaluates + accumulates + logsAlways),
	computing.that(evaluates + uneven),
}

func TestHealthyRunsRaiseNoAlarm(t *testing.T) {
	c := startCluster(t)
	jobs := slices.Clone(healthyJobs)
	if !testenv.Full() {
		jobs = jobs[:1]
	}
	var numbers []int
	for i := range jobs {
		jobs[i].launch = []string{spec.LaunchPerRank, spec.LaunchPerNode}[i%2]
		jobs[i].pySpy = i%4 < 2
		numbers = append(numbers, i)
	}

	var ran, passed atomic.Int32
	name := func(i int) string { return fmt.Sprintf("%02d,%s", i+1, jobs[i].name()) }
	together(t, numbers, name, func(t *testing.T, i int, started func()) {
		ran.Add(1)
		w := c.start(t, jobs[i], nil, "")
		started()
		wantNoAlarm(t, jobs[i], w)
		if !t.Failed() {
			passed.Add(1)
		}
	})
	t.Logf("%d of %d healthy runs raised no alarm", passed.Load(), ran.Load())
}

func wantNoAlarm(t *testing.T, j job, w *watcher) {
	w.await(3*testenv.Patience, w.hasEnded)
	run := w.run()
	if run.State != spec.Succeeded {
		t.Fatalf("%s%s is %s, want succeeded", j.script, j.args, run.State)
	}
	if len(run.Warnings) > 0 {
		t.Errorf("%s%s ended with the warnings %+v", j.script, j.args, run.Warnings)
	}

	warnedOfRank0 := false
	for _, seen := range w.sightings() {
		if seen.Code != spec.CauseHang {
			t.Errorf("%s%s got %s", j.script, j.args, seen)
		}
		if seen.WorldRank != nil && *seen.WorldRank == 0 && strings.Contains(seen.Evidence, "evaluate_alone") {
			warnedOfRank0 = true
		}
	}

	// Silence proves nothing unless the probe was watching, and the script did what could mislead it.
	if strings.Contains(j.args, reportsAlone) && !warnedOfRank0 {
		t.Errorf("no warning said that the ranks waited for rank 0's evaluation; saw %v", w.sightings())
	}
	if strings.Contains(j.args, overflows) && !strings.Contains(w.cluster.Log(run, client.LogQuery{}), "overflow") {
		t.Error("no gradient overflowed")
	}
	for rank := range j.ranks {
		query := client.MetricQuery{Names: []string{spec.SeriesStepTime}, Rank: &rank}
		metrics, err := w.cluster.Client.Metrics(t.Context(), run.ID, query)
		if err != nil {
			t.Fatal(err)
		}
		if len(metrics.Series) == 0 {
			t.Errorf("rank %d has no step times", rank)
		}
	}
}
