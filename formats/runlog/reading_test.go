package runlog

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"ringside/spec"
	"ringside/wire"
)

func watchOf(launch string) *Watch {
	return NewWatch(&spec.Spec{Kind: spec.KindCommand, Launch: launch, Nodes: 2, RanksPerNode: 2})
}

// gathered has the curves of the whole run, and those of each rank.
type gathered struct {
	run    Curves
	byRank map[int]*Curves
}

func (g *gathered) Add(name string, from wire.Origin, point spec.Point) {
	g.run.Add(name, from, point)
	if g.byRank == nil {
		g.byRank = map[int]*Curves{}
	}
	if g.byRank[from.WorldRank] == nil {
		g.byRank[from.WorldRank] = &Curves{}
	}
	g.byRank[from.WorldRank].Add(name, from, point)
}

// throughJSON stores a parser's state, and loads it into a new one.
func throughJSON[T any](t *testing.T, state *T) *T {
	t.Helper()
	stored, err := json.Marshal(state)
	if err != nil {
		t.Fatal(err)
	}
	loaded := new(T)
	if err := json.Unmarshal(stored, loaded); err != nil {
		t.Fatal(err)
	}
	return loaded
}

// readLines gives each line to write, and passes the reading through JSON in between.
func readLines(t *testing.T, write func(*Reading, []byte, *Watch, Emit), w *Watch, text string) (*Reading, *gathered) {
	t.Helper()
	reading := &Reading{}
	points := &gathered{}
	for line := range strings.Lines(text + "\n") {
		write(reading, []byte(line), w, points.Add)
		reading = throughJSON(t, reading)
	}
	return reading, points
}

func pointsOf(curves *Curves, name string) string {
	for _, curve := range curves.List {
		if curve.Name == name {
			return fmt.Sprint(curve.Points)
		}
	}
	return "[]"
}

// losses words the losses of the whole run, and then those of each rank.
func losses(g *gathered) string {
	words := []string{pointsOf(&g.run, spec.SeriesLoss)}
	for _, rank := range slices.Sorted(maps.Keys(g.byRank)) {
		points := pointsOf(g.byRank[rank], spec.SeriesLoss)
		switch {
		case points == "[]":
		case rank == UnknownRank:
			words = append(words, "?:"+points)
		default:
			words = append(words, fmt.Sprint(rank, ":", points))
		}
	}
	return strings.Join(words, " ")
}

func TestEachRanksPointsAreKeptApart(t *testing.T) {
	const twoRanks = "[{1 4} {2 1}] 0:[{1 4} {2 1}] 3:[{1 5} {2 2}]"
	const unknown = "[{1 4} {2 2}] ?:[{1 4} {2 2}]"
	for log, want := range map[string]string{
		"[rank0]: loss 4\n[rank3]: loss 5\n[rank3]: loss 2\n[rank0]: loss 1":                     twoRanks,
		"0: loss 4\n3: loss 5\n3: loss 2\n0: loss 1":                                             twoRanks,
		"rank 0 loss 4\n[Rank3] loss 5\nloss 2 global_rank=3\nINFO rank: 0 loss 1":               twoRanks,
		"[default0]:loss 4\n[default1]:loss 5\n[default1]:loss 2\n[default0]:loss 1":             "[{1 4} {2 1}] ?:[{1 4} {2 1}]",
		"local_rank 1 loss 4\nlora rank 2 loss 2":                                                unknown,
		"loss 4 rank 17\nloss 2 rank 1.5":                                                        unknown,
		"10: loss 4\n20: loss 2":                                                                 unknown,
		"10/80 [00:01, 9it/s]\n[rank0]: loss 3\n20/80 [00:02, 9it/s]\n[rank0]: loss 2":           "[{10 3} {20 2}] 0:[{10 3} {20 2}]",
		"rank 1 step 4 loss 3\nEpoch 1\nrank 1 step 4 loss 2":                                    "[{4 3} {8 2}] 1:[{4 3} {8 2}]",
		"rank 0 step 1 loss 4\nrank 0 step 2 loss 2\nrank 3 step 1 loss 5\nrank 3 step 2 loss 1": "[{1 4} {2 2}] 0:[{1 4} {2 2}] 3:[{1 5} {2 1}]",
	} {
		_, points := readLines(t, (*Reading).Write, watchOf(spec.LaunchPerNode), log)
		if got := losses(points); got != want {
			t.Errorf("%q:\n got %s\nwant %s", log, got, want)
		}
	}
}

func TestEachRanksRecordsAreKeptApart(t *testing.T) {
	const records = `{"rank": 0, "loss": 4}
{"world_rank": 3, "loss": 5}
{"world_rank": 3, "loss": 2}
{"rank": 0, "loss": 1}`
	for launch, want := range map[string]string{
		spec.LaunchPerNode: "[{1 4} {2 1}] 0:[{1 4} {2 1}] 3:[{1 5} {2 2}]",
		spec.LaunchPerRank: "[{1 4} {2 5} {3 2} {4 1}] ?:[{1 4} {2 5} {3 2} {4 1}]",
	} {
		_, points := readLines(t, (*Reading).WriteRecords, watchOf(launch), records)
		if got := losses(points); got != want {
			t.Errorf("%s:\n got %s\nwant %s", launch, got, want)
		}
	}
}

func TestALabelMeansNothingInAProcessThatIsOneRank(t *testing.T) {
	_, points := readLines(t, (*Reading).Write, watchOf(spec.LaunchPerRank), "0: loss 4\n1: loss 2")
	if got, want := losses(points), "[{1 4} {2 2}] ?:[{1 4} {2 2}]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestANaNHasAWorldRankUnlessAnotherHadItByThatStep(t *testing.T) {
	const first = "[rank3]: step 5 loss nan\n"
	for second, named := range map[string]bool{"[rank2]: step 6 loss nan": true, "[rank2]: step 5 loss nan": false} {
		reading, _ := readLines(t, (*Reading).Write, watchOf(spec.LaunchPerNode), first+second)
		worldRank := reading.Warnings(1, "a")[0].WorldRank
		if got := worldRank != nil && *worldRank == 3; got != named {
			t.Errorf("after %q, got rank 3 named %v, want %v", second, got, named)
		}
	}
}

func TestAReadingOfNothingNotableIsSmall(t *testing.T) {
	reading, _ := readLines(t, (*Reading).Write, watchOf(spec.LaunchPerRank), "starting\nready")
	stored, _ := json.Marshal(reading)
	if want := `{"lines":{"newlines":2}}`; string(stored) != want {
		t.Errorf("got %s, want %s", stored, want)
	}
}

func TestAReadingThatAReleasedServerStoredGoesOn(t *testing.T) {
	const stored = `{"lines":{"newlines":40},"signs":{"first":[{"code":"cuda-oom","rank":3,"line":39,"evidence":"CUDA out of memory","advice":"a"},null,null,null,null]},
		"train":{"started":true,"first":1,"last":30},"records":{},"nonfinite":{"code":"nonfinite-loss","rank":null,"step":7,"evidence":"loss nan","advice":"a"},"loss_step":30}`
	var reading Reading
	if err := json.Unmarshal([]byte(stored), &reading); err != nil {
		t.Fatal(err)
	}
	var points gathered
	reading.Write([]byte("[rank2]: loss 4\n"), watchOf(spec.LaunchPerNode), points.Add)
	if got, want := losses(&points), "[{31 4}] 2:[{31 4}]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if cause := reading.Failures.Cause(); cause == nil || cause.Code != spec.CauseCUDAOOM || cause.Line != 39 {
		t.Errorf("got %+v, want cuda-oom at line 39", cause)
	}
	if warnings := reading.Warnings(0, "a"); len(warnings) != 1 || *warnings[0].Step != 7 {
		t.Errorf("got %+v, want the NaN of step 7", warnings)
	}
}

// BenchmarkStep reads what one rank writes in a step: a line, a progress bar and a record.
func BenchmarkStep(b *testing.B) {
	const (
		output = "step 1234 | loss 2.4135 | lr 3.00e-04 | grad_norm 0.871 | 51234 tokens/s\n" +
			"\r 12%|█▏        | 1234/10000 [05:08<36:31,  4.00it/s]"
		record = `{"step": 1234, "loss": 2.4135, "lr": 0.0003, "tokens_per_s": 51234.5}` + "\n"
	)
	var log, records Reading
	w := watchOf(spec.LaunchPerRank)
	discard := func(string, wire.Origin, spec.Point) {}
	b.ReportAllocs()
	for b.Loop() {
		log.Write([]byte(output), w, discard)
		records.WriteRecords([]byte(record), w, discard)
	}
}
