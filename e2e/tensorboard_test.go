package e2e

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"ringside/client"
	"ringside/formats/tfevents/tfeventstest"
	"ringside/internal/testcluster"
	"ringside/internal/testenv"
	"ringside/spec"
)

// wantComputed compares all of a run's series with those that its script computed, to the precision of a float32.
func wantComputed(t *testing.T, c *testcluster.Cluster, run spec.Run, computed map[string][]spec.Point) {
	t.Helper()
	same := func(got, want spec.Point) bool {
		return got.Step == want.Step && math.Abs(float64(got.Value-want.Value)) <= min(1e-7*math.Abs(float64(want.Value)), 0.1)
	}
	for name, want := range computed {
		if got := c.Series(run, name); !slices.EqualFunc(got, want, same) {
			t.Errorf("run %s has the %s %v, want %v", run.ID, name, got, want)
		}
	}
	for _, series := range testcluster.Must(c.Client.Metrics(c.Context(), run.ID, client.MetricQuery{Rank: new(-1)}))(t).Series {
		if computed[series.Name] == nil && !series.Probe {
			t.Errorf("run %s has the series %s, which its script did not log", run.ID, series.Name)
		}
	}
	if len(run.Warnings) > 0 {
		t.Errorf("run %s has the warnings %+v", run.ID, run.Warnings)
	}
}

func TestSummaryWritersScalarsAreChartedLiveAndByImport(t *testing.T) {
	t.Parallel()
	if testing.Short() {
		t.Skip("PyTorch is too slow for -short")
	}
	python := testenv.NeedDir(t, "RINGSIDE_TEST_LOGGERS_PYTHON", "a Python with PyTorch and TensorBoard") + "/bin/python"
	shared := t.TempDir()
	c := testcluster.Start(t, testcluster.Options{ServerArgs: []string{"--shared-dir", shared}})
	wait, open := latch(c.Machine, "halfway")
	script := filepath.Join(testenv.Root(), "e2e", "testdata", "summary_writer.py")
	run := c.Submit(`{kind: command, hosts: [node-1, node-2], env: {OMP_NUM_THREADS: "1"}, expect: [{metric: {name: train/accuracy, min: 0.95}}],
		command: 'if [ $RANK = 0 ]; then %s; else %s %s %s/halfway && cp -r runs $RINGSIDE_RUN_DIR; fi'}`, wait, python, script, c.Home)
	c.AwaitRun(run, "has half its losses", func(spec.Run) bool { return len(c.Series(run, spec.SeriesLoss)) == 10 })
	c.Workers["node-2"].Kill()
	open()
	c.StartWorker("node-2")
	run = c.Finish(run, spec.Succeeded)

	runDir := testcluster.Must(filepath.Glob(shared + "/*"))(t)[0]
	computed := decode[map[string][]spec.Point](t, readFile(t, runDir+"/computed.json"))
	if len(computed) != 9 {
		t.Fatalf("the script computed %d series, want 9", len(computed))
	}
	wantComputed(t, c, run, computed)
	if own := testcluster.Must(c.Client.Metrics(c.Context(), run.ID, client.MetricQuery{Rank: new(0)}))(t).Series; len(own) > 0 {
		t.Errorf("rank 0 wrote nothing, and has the series %+v", own)
	}

	wantComputed(t, c, decode[[]spec.Run](t, c.MustRun("import", "--json", runDir))[0], computed)
	file := testcluster.Must(filepath.Glob(runDir + "/fit/*/validation/*"))(t)[0]
	wantComputed(t, c, decode[[]spec.Run](t, c.MustRun("import", "--json", file))[0], map[string][]spec.Point{"accuracy": computed["validation/accuracy"]})
}

// eventFile has values of one tag, from step 1.
func eventFile(tag string, values ...float32) string {
	content := tfeventstest.Header(time.Now())
	for i, value := range values {
		content = append(content, tfeventstest.AddScalar(tag, int64(i+1), value)...)
	}
	return string(content)
}

// ownEventFile is the name that a shell's process would give its event file.
const ownEventFile = "events.out.tfevents.1700000000.$(uname -n).$$.0"

func TestEventFilesGiveAnAttemptOnlyItsOwnValues(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, testcluster.Options{Workers: 1})
	wantAccuracy := func(run spec.Run, want string) {
		t.Helper()
		if got := fmt.Sprint(c.Series(run, "accuracy")); got != want {
			t.Errorf("run %s has the accuracy %s, want %s", run.ID, got, want)
		}
	}
	write(c.Machine, "code/logs/events.out.tfevents.1.laptop", eventFile("accuracy", 9))
	write(c.Machine, "code/1", eventFile("accuracy", 0.25))
	write(c.Machine, "code/2", eventFile("accuracy", 0.5, 0.75))
	wantAccuracy(c.Finish(c.Submit(`{kind: command, workdir: code, max_restarts: 1,
		command: 'cp $RINGSIDE_ATTEMPT logs/%s; [ $RINGSIDE_ATTEMPT = 2 ]'}`, ownEventFile), spec.Succeeded), "[{1 0.25} {1 0.5} {2 0.75}]")

	everyRank := c.Finish(c.Submit(`{kind: command, workdir: code, ranks_per_node: 2, expect: [{metric: {name: accuracy, max: 0.5}}],
		command: 'cp $((RANK + 1)) logs/%s'}`, ownEventFile), spec.Failed)
	wantText(t, everyRank.Reason, "0.75 at step 2 on rank 1")
	wantAccuracy(everyRank, "[{1 0.25}]")

	const elsewhere = `{kind: command, workdir: code, env: {LOGS: %s}, tensorboard: %s, command: 'mkdir $LOGS/tb; cp 1 $LOGS/tb/%s; cp 2 %[3]s'}`
	wantAccuracy(c.Finish(c.Submit(elsewhere, t.TempDir(), "[$LOGS/tb]", ownEventFile), spec.Succeeded), "[{1 0.25}]")
	wantAccuracy(c.Finish(c.Submit(elsewhere, t.TempDir(), "[]", ownEventFile), spec.Succeeded), "[]")
	wantExit(t, c.Run("run", "--set", "tensorboard=[s3://bucket/logs]", "--", "true"), 2, "is a URL")
}

func TestDamagedEventFilesAreNamedLiveAndByImport(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, testcluster.Options{Workers: 1})
	damaged := strings.Replace(eventFile("loss", 1, 2, float32(math.NaN())), "loss", "lost", 1)
	write(c.Machine, "code/saved/events.out.tfevents.1.laptop", damaged)
	live := c.Finish(c.Submit(`{kind: command, workdir: code, command: 'mkdir logs; cp saved/* logs'}`), spec.Succeeded)
	imported := decode[[]spec.Run](t, c.MustRun("import", "--json", "code"))[0]
	for _, run := range []spec.Run{live, imported} {
		wantText(t, fmt.Sprintf("%+v %+v", run.Cause, run.Warnings), "/events.out.tfevents.1.laptop", "does not match its checksum", spec.CauseNonfiniteLoss)
		if got, want := fmt.Sprint(c.Series(run, spec.SeriesLoss)), "[{2 2} {3 NaN}]"; got != want {
			t.Errorf("run %s has the loss %s, want %s", run.ID, got, want)
		}
	}
	wantExit(t, c.Run("import", t.TempDir()), 2, "without TensorBoard's event files")
	wantExit(t, c.Run("inspect", "log", write(c.Machine, "events.out.tfevents.2.laptop", eventFile("loss"))), 2, "no scalars")
}

func TestEventFilesAreReadWithTheRanksAccount(t *testing.T) {
	t.Parallel()
	if os.Geteuid() != 0 {
		testenv.Missing(t, "root, who alone can start processes as others")
	}
	c := testcluster.Start(t, testcluster.Options{Workers: -1})
	write(c.Machine, "code/own", eventFile("own", 1))
	admitOtherAccounts(c.Machine)
	if err := os.Mkdir(c.Home+"/closed", 0o700); err != nil {
		t.Fatal(err)
	}
	c.StartWorker("node-1", "--run-as", "daemon")
	wait, open := latch(c.Machine, "written")
	run := c.Submit(`{kind: command, workdir: code, tensorboard: [., link], command: 'ln -s %s/closed link; cp own %s; echo started; %s'}`, c.Home, ownEventFile, wait)
	c.AwaitLog(run, "started", 1)
	write(c.Machine, "closed/events.out.tfevents.1", eventFile("closed", 1))
	open()
	wantComputed(t, c, c.Finish(run, spec.Succeeded), map[string][]spec.Point{"own": {{Step: 1, Value: 1}}})
}
