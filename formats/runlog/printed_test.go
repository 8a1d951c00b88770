package runlog

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"ringside/formats/internal/sample"
	"ringside/internal/testenv"
	"ringside/spec"
)

// readInChunks cuts a log at random places, and stores and restores the reading at each.
func readInChunks(t *testing.T, log []byte, w *Watch, random *rand.Rand) (*Reading, *Curves) {
	t.Helper()
	reading := &Reading{}
	curves := &Curves{}
	for len(log) > 0 {
		size := min(1+random.IntN(120), len(log))
		reading.Write(log[:size], w, curves.Add)
		log = log[size:]
		reading = throughJSON(t, reading)
	}
	if reading.Unfinished() {
		reading.Flush(w, curves.Add)
	}
	return reading, curves
}

type seriesCase struct {
	First    *spec.Float `json:"first_loss"`
	Last     *spec.Float `json:"last_loss"`
	LastStep int64       `json:"last_step"`
	Points   int         `json:"points"`
	Series   string      `json:"series"`
	Also     []string    `json:"also"`
}

func (want seriesCase) check(t *testing.T, series map[string][]spec.Point) {
	t.Helper()
	points := series[spec.SeriesLoss]
	if want.Series != "" {
		points = series[want.Series]
	}
	if len(points) == 0 || want.Points > 0 && len(points) != want.Points {
		t.Fatalf("got the points %v, want %d", points, want.Points)
	}
	if want.First != nil && points[0].Value != *want.First {
		t.Errorf("got %v, want %v first", points, *want.First)
	}
	if last := points[len(points)-1]; want.Last != nil && last != (spec.Point{Step: want.LastStep, Value: *want.Last}) {
		t.Errorf("got %v, want %v last, at step %d", points, *want.Last, want.LastStep)
	}
	for _, name := range want.Also {
		if len(series[name]) == 0 {
			t.Errorf("got no %s", name)
		}
	}
}

func TestEachCaseOfSeriesGivesItsAnswerSavedAndLive(t *testing.T) {
	read := func(name string) []byte {
		data, err := os.ReadFile(testenv.NeedData(t, "cases", name))
		if err != nil {
			t.Fatal(err)
		}
		return data
	}
	var cases map[string]seriesCase
	if err := json.Unmarshal(read("expected.json"), &cases); err != nil {
		t.Fatal(err)
	}
	for name, want := range cases {
		if want.Last == nil && want.Series == "" {
			continue
		}
		for form, log := range sample.Logged(read(name)) {
			t.Run(name+"/"+form, func(t *testing.T) {
				saved, err := ReadSaved(bytes.NewReader(log), &spec.Spec{Kind: spec.KindCommand, Nodes: 1, RanksPerNode: 1})
				if err != nil {
					t.Fatal(err)
				}
				series := map[string][]spec.Point{}
				for _, s := range saved.Series {
					series[s.Name] = s.Points
				}
				want.check(t, series)
				if strings.HasPrefix(form, "UTF-16") {
					return // only a saved file is decoded
				}
				for _, launch := range []string{spec.LaunchPerRank, spec.LaunchLeader} {
					_, curves := readInChunks(t, log, watchOf(launch), rand.New(rand.NewPCG(1, uint64(len(log)))))
					clear(series)
					for _, curve := range curves.List {
						series[curve.Name] = curve.Points
					}
					want.check(t, series)
				}
			})
		}
	}
}

func wordCurves(curves *Curves) string {
	var words []string
	for _, curve := range curves.List {
		words = append(words, fmt.Sprint(curve.Name, curve.Points))
	}
	slices.Sort(words)
	return strings.Join(words, " ")
}

func TestRanksShareWhatOneOfThemPrints(t *testing.T) {
	for log, want := range map[string]string{
		"rank 0 step 7 loss 3\nval loss 4\nEpoch 1 loss 9\n":                           "loss[{7 3}] val_loss[{7 4}]",
		"step 1 loss 3\n[rank0]: val loss 4\nstep 2 loss 2\n[rank0]: val loss 3\n":     "loss[{1 3} {2 2}] val_loss[{1 4} {2 3}]",
		"INFO [olmo.train:8, rank=0] [step=5/9]\n    train/loss=3\n":                   "loss[{5 3}] train/loss[{5 3}]",
		"[rank1]: 1/9 [00:01, 9it/s, loss=3]\n[rank1]: 2/9 [00:01, 9it/s, loss=2]\n":   "loss[{1 3} {2 2}]",
		"[rank0]: step 1 loss -1\n[rank1]: step 1 loss 3\n[rank0]: step 2 loss -1.0\n": "loss[{1 3}]",
		"loss 9\n1/9 [00:01, 9it/s, loss=3]\n2/9 [00:01, 9it/s, loss=2]\n":             "loss[{1 3} {2 2}]",
	} {
		_, curves := readInChunks(t, []byte(log), watchOf(spec.LaunchLeader), rand.New(rand.NewPCG(1, 2)))
		if got := wordCurves(curves); got != want {
			t.Errorf("%q:\n got %s\nwant %s", log, got, want)
		}
	}
}

func TestANaNThatWaitedForItsStepHasItsOwnLineAsEvidence(t *testing.T) {
	const log = "\r4/9 [00:01, 9it/s]\r      \r{'loss': nan, 'epoch': 0.5}\n\r5/9 [00:01, 9it/s]\n"
	reading, _ := readInChunks(t, []byte(log), watchOf(spec.LaunchPerRank), rand.New(rand.NewPCG(1, 2)))
	got := reading.Nonfinite
	if got == nil || *got.Step != 5 || got.Line != 1 || got.Evidence != "{'loss': nan, 'epoch': 0.5}" {
		t.Errorf("got %+v, want line 1 at step 5", got)
	}
}

func TestAReadingStaysSmallWhateverNamesArePrinted(t *testing.T) {
	var reading Reading
	var curves Curves
	for step := range 2000 {
		name := fmt.Sprintf("%s_%dx", strings.Repeat("n", 20), step)
		lines := fmt.Sprintf("step %d loss 1 %s_acc=1\nstep %[1]d %[2]s=1\nstep %[3]d %[2]s=2\n%[2]s_once: 3\n", step, name, step+1)
		reading.Write([]byte(lines), watchOf(spec.LaunchPerRank), curves.Add)
	}
	if stored, _ := json.Marshal(&reading); len(stored) > 2500 {
		t.Errorf("got %d bytes: %s", len(stored), stored)
	}
}

func TestACheckSeesAValueThatWasPrintedOnce(t *testing.T) {
	for _, name := range []string{"tflops", "foo"} {
		w := watchOf(spec.LaunchPerRank)
		w.checked = []string{name}
		var reading Reading
		var curves Curves
		reading.Write([]byte("step 1 "+name+" 5\n"), w, curves.Add)
		reading.Flush(w, curves.Add)
		var got []spec.Point
		for _, last := range reading.Last.of(name).ByOrigin {
			got = append(got, spec.Point{Step: last.Step, Value: last.Low})
		}
		if want := []spec.Point{{Step: 1, Value: 5}}; !slices.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", name, got, want)
		}
	}
}
