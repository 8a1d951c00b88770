package runlog

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"ringside/spec"
	"ringside/wire"
)

// records makes a line of each group of words such as "step=1 loss=2".
func records(groups string) string {
	var lines []string
	for group := range strings.SplitSeq(groups, ", ") {
		members := strings.NewReplacer("=", `": `, " ", `, "`).Replace(group)
		lines = append(lines, `{"`+members+"}")
	}
	return strings.Join(lines, "\n")
}

func stepsOf(g *gathered, name string) string {
	var steps []int64
	for _, curve := range g.run.List {
		for _, point := range curve.Points {
			if curve.Name == name {
				steps = append(steps, point.Step)
			}
		}
	}
	return fmt.Sprint(steps)
}

func TestStepsOfRecordsThatStartAgainGoOn(t *testing.T) {
	for _, c := range []struct{ what, launch, records, loss, acc string }{
		{"from 1", spec.LaunchPerRank, "step=1 loss=1, step=2 loss=1, step=1 loss=1, step=2 loss=1, step=1 loss=1", "[1 2 3 4 5]", "[]"},
		{"from 0", spec.LaunchPerRank, "step=0 loss=1, step=1 loss=1, step=0 loss=1, step=1 loss=1", "[0 1 2 3]", "[]"},
		{"at other steps", spec.LaunchPerRank, "step=10 loss=1, step=40 loss=1, step=70 loss=1, step=30 loss=1", "[10 40 70 100]", "[]"},
		{"one record in an epoch", spec.LaunchPerRank, "step=5 epoch=0 loss=1, step=5 epoch=1 loss=1", "[5 10]", "[]"},
		{"one step in two epochs", spec.LaunchPerRank, "step=1 epoch=0 loss=1, step=2 epoch=0 loss=1, step=2 epoch=1 loss=1, step=3 epoch=1 loss=1", "[1 2 3]", "[]"},
		{"a resume", spec.LaunchPerRank, "step=1 loss=1, step=2 loss=1, step=3 loss=1, step=2 loss=1, step=3 loss=1, step=4 loss=1", "[1 2 3 4]", "[]"},
		{"another count of steps", spec.LaunchPerRank, "step=10 loss=1, step=20 loss=1, step=1 acc=1, step=30 loss=1, step=2 acc=1", "[10 20 30]", "[1 2]"},
		{"an evaluation after each epoch", spec.LaunchPerRank, "step=1 loss=1, step=2 loss=1, step=2 acc=1, step=1 loss=1, step=2 loss=1, step=2 acc=1", "[1 2 3 4]", "[2 4]"},
		{"ranks in step", spec.LaunchPerNode, "step=1 loss=1, step=1 loss=1, step=2 loss=1, step=2 loss=1, step=1 loss=1, step=1 loss=1", "[1 2 3]", "[]"},
		{"a rank that is an epoch behind", spec.LaunchPerNode,
			"step=1 epoch=0 loss=1, step=2 epoch=0 loss=1, step=1 epoch=1 loss=1, step=1 epoch=0 loss=1, step=2 epoch=0 loss=1, step=2 epoch=1 loss=1, step=1 epoch=1 loss=1", "[1 2 3 4]", "[]"},
	} {
		_, got := readLines(t, (*Reading).WriteRecords, watchOf(c.launch), records(c.records))
		if loss, acc := stepsOf(got, "loss"), stepsOf(got, "acc"); loss != c.loss || acc != c.acc {
			t.Errorf("%s: the loss has the steps %s and the accuracy %s, want %s and %s", c.what, loss, acc, c.loss, c.acc)
		}
	}
}

func TestLoggedStepsAreCountedForEachSourceAndName(t *testing.T) {
	_, got := readLines(t, (*Reading).WriteLogged, watchOf(spec.LaunchPerRank), `{"source": "mlflow", "values": {"a": 1}}
{"source": "mlflow", "values": {"b": 1}}
{"source": "tensorboard", "step": 1, "values": {"c": 1}}
{"source": "tensorboard", "step": 2, "values": {"c": 1}}
{"source": "wandb", "step": 0, "values": {"c": 1}}
{"source": "tensorboard", "step": 3, "values": {"c": 1}}
{"source": "tensorboard", "step": 1, "values": {"c": 1}}
{"source": "mlflow", "values": {"a": 1}}`)
	for name, want := range map[string]string{"a": "[1 2]", "b": "[1]", "c": "[1 2 3 4]"} {
		if steps := stepsOf(got, name); steps != want {
			t.Errorf("%s has the steps %s, want %s", name, steps, want)
		}
	}
}

func TestALoggedLossIsAlsoTheLossAndIsWatched(t *testing.T) {
	reading, got := readLines(t, (*Reading).WriteLogged, watchOf(spec.LaunchPerNode),
		`{"source": "wandb", "world_rank": 3, "step": 7, "values": {"train/loss": "NaN", "eval/loss": 2}}`)
	for name, want := range map[string]string{"loss": "[{7 NaN}]", "train/loss": "[{7 NaN}]", "eval/loss": "[{7 2}]"} {
		if points := pointsOf(&got.run, name); points != want {
			t.Errorf("%s is %s, want %s", name, points, want)
		}
	}
	if warnings := reading.Warnings(1, "a"); len(warnings) != 1 || *warnings[0].WorldRank != 3 {
		t.Errorf("got the warnings %+v, want a NaN on rank 3", warnings)
	}
}

func TestALoggedLineCannotClaimAnotherSource(t *testing.T) {
	reading, got := readLines(t, (*Reading).WriteLogged, watchOf(spec.LaunchPerRank), `{"source": "posted", "values": {"a": 1}}`)
	if len(got.run.List) != 0 || reading.Unreadable == nil {
		t.Errorf("got %v and the warning %v, want only a warning", got.run.List, reading.Unreadable)
	}
}

func TestRecordsMayEndAsAnySystemEndsLines(t *testing.T) {
	for _, end := range []string{"\n", "\r\n", "\r"} {
		_, got := readLines(t, (*Reading).WriteRecords, watchOf(spec.LaunchPerRank), "\ufeff"+strings.Repeat(`{"loss": 1}`+end, 2))
		if steps := stepsOf(got, "loss"); steps != "[1 2]" {
			t.Errorf("with %q the steps are %s, want [1 2]", end, steps)
		}
	}
}

func wideRecord(names int) string {
	var record strings.Builder
	for i := range names {
		fmt.Fprintf(&record, `"layer%d/norm": 1, `, i)
	}
	return `{"step": 1, ` + record.String() + `"loss": 2}` + "\n"
}

func TestARecordMayHaveThousandsOfNamesWhereverItIsCut(t *testing.T) {
	var reading Reading
	var curves Curves
	for chunk := range slices.Chunk([]byte(wideRecord(5000)), 7001) {
		reading.WriteRecords(chunk, watchOf(spec.LaunchPerRank), curves.Add)
	}
	if len(curves.List) != 5001 {
		t.Errorf("got %d series, want 5001", len(curves.List))
	}
	if counters := len(reading.Records.Counters); counters != 1 {
		t.Errorf("the state has %d counters, want 1", counters)
	}
}

func TestASavedFileKeepsItsLossPastTheLimitOnNames(t *testing.T) {
	saved := NewSaved(&spec.Spec{Kind: spec.KindCommand})
	for i := range MaxSeries + 1 {
		saved.AddLogged(wire.Logged{Source: spec.SourceTensorBoard, Values: map[string]spec.Float{fmt.Sprint("s", i): 1}})
	}
	saved.AddLogged(wire.Logged{Source: spec.SourceTensorBoard, Values: map[string]spec.Float{"loss": 1}})
	saved.Finish()
	if last := saved.Series[len(saved.Series)-1].Name; len(saved.Series) != MaxSeries+1 || last != "loss" {
		t.Errorf("got %d series that end with %s, want %d that end with the loss", len(saved.Series), last, MaxSeries+1)
	}
	if saved.Dropped == nil {
		t.Error("got no warning")
	}
}

func TestACurveIsTheSameInWhateverOrderOriginsTakeTurns(t *testing.T) {
	bestFirst := []wire.Origin{
		{Source: spec.SourceRecorded, Process: 5, WorldRank: 5},
		{Source: spec.SourceTrainer, WorldRank: 1},
		{Source: spec.SourceTrainer, Alias: "train/loss"},
		{Source: spec.SourceWandb},
		{Source: spec.SourcePrinted, WorldRank: UnknownRank},
		{Source: spec.SourcePrinted, WorldRank: UnknownRank, Label: "default2"},
		{Source: spec.SourcePrinted, WorldRank: UnknownRank, Label: "default10"},
		{Source: spec.SourcePrinted, WorldRank: 2},
		{Source: spec.SourcePrinted, Process: 1, WorldRank: UnknownRank},
	}
	random := rand.New(rand.NewPCG(1, 2))
	for best := range bestFirst {
		var curves Curves
		var want []spec.Point
		steps := map[int]int64{}
		for range 200 {
			i := best + random.IntN(len(bestFirst)-best)
			steps[i] += int64(1 + i)
			point := spec.Point{Step: steps[i], Value: spec.Float(i)}
			curves.Add("loss", bestFirst[i], point)
			if i == best {
				want = append(want, point)
			}
		}
		if got := curves.List[0].Points; !slices.Equal(got, want) {
			t.Errorf("got %v, want the points of %+v: %v", got, bestFirst[best], want)
		}
	}
}

func FuzzRecordsGiveOnlyWhatCanBeStored(f *testing.F) {
	f.Add(`{"source": "wandb", "world_rank": 1e30, "label": 3, "step": 4503599627370495, "values": {"a,b": 1, "epoch": NaN, "train/loss": "inf"}}`)
	f.Add(records("step=4503599627370495 loss=1, step=0 loss=1, step=4503599627370495 loss=1, step=0 epoch=1e300 loss=1, loss=1"))
	f.Fuzz(func(t *testing.T, text string) {
		check := func(name string, _ wire.Origin, p spec.Point) {
			if !spec.ValidSeriesName(name) || p.Step < 0 || p.Step >= 1<<53 {
				t.Fatalf("emitted %q at %d", name, p.Step)
			}
		}
		var recorded, logged Reading
		recorded.WriteRecords([]byte(text+"\n"), watchOf(spec.LaunchPerNode), check)
		logged.WriteLogged([]byte(text+"\n"), watchOf(spec.LaunchPerNode), check)
	})
}

func TestCountedStepsRankBetweenStatedAndInferredOnes(t *testing.T) {
	order := []wire.Origin{
		{Source: spec.SourceWandb},
		{Source: spec.SourcePrinted},
		{Source: spec.SourceMLflow, Counted: true},
		{Source: spec.SourceWandb, Counted: true},
		{Source: spec.SourceInferred},
	}
	for i := range order[1:] {
		if CompareOrigins(order[i], order[i+1]) >= 0 {
			t.Errorf("%+v does not come before %+v", order[i], order[i+1])
		}
	}
}

func TestNoValueIsLostWhenALibrarysRecordsAreGroupedDifferently(t *testing.T) {
	for _, c := range []struct{ what, records, want string }{
		{"cut by a flush", `"step": 1, "values": {"a": 1}; "step": 1, "values": {"b": 1}; "step": 2, "values": {"a": 1, "b": 1}; ` +
			`"step": 1, "values": {"a": 1, "b": 1}; "step": 2, "values": {"a": 1}; "step": 2, "values": {"b": 1}`, "[1 2 3 4]"},
		{"ahead of the other name", `"values": {"a": 1}; "values": {"b": 1}; "values": {"b": 1}; "values": {"a": 1, "b": 1}; "values": {"b": 1}`, "[1 2 3 4]"},
		{"behind the other name", `"values": {"a": 1}; "values": {"b": 1}; "values": {"a": 1}; "values": {"a": 1, "b": 1}; "values": {"b": 1}`, "[1 3 4]"},
	} {
		const start = `{"source": "mlflow", `
		_, got := readLines(t, (*Reading).WriteLogged, watchOf(spec.LaunchPerRank), start+strings.ReplaceAll(c.records, "; ", "}\n"+start)+"}")
		if steps := stepsOf(got, "b"); steps != c.want {
			t.Errorf("%s: the steps are %s, want %s", c.what, steps, c.want)
		}
	}
}

// nameOfLoss logs a value for each name in turn, and returns the name that the loss's curve is taken from.
func nameOfLoss(t *testing.T, names []string) string {
	t.Helper()
	var lines []string
	for i, name := range names {
		lines = append(lines, fmt.Sprintf(`{"source": "wandb", "step": 1, "values": {%q: %d}}`, name, i))
	}
	_, got := readLines(t, (*Reading).WriteLogged, watchOf(spec.LaunchPerRank), strings.Join(lines, "\n"))
	for _, curve := range got.run.List {
		if curve.Name == spec.SeriesLoss {
			return names[int(curve.Points[0].Value)]
		}
	}
	return ""
}

func TestTheTrainingLossIsPickedWhateverTheOrder(t *testing.T) {
	for names, want := range map[string]string{
		"Loss,loss,train/loss":                                      "loss",
		"eval/loss,train/loss,train/train_loss":                     "train/loss",
		"Loss/train,Loss/test":                                      "Loss/train",
		"train_loss_epoch,train_loss_step,val_loss":                 "train_loss_step",
		"lm loss,lm loss vs samples,lm loss validation,loss-scale":  "lm loss",
		"actor/kl_loss,actor/loss,actor/pg_loss":                    "actor/loss",
		"actor/entropy_loss,actor/pg_loss,critic/vf_loss":           "actor/pg_loss",
		"train/CrossEntropyLoss,train/ZLoss":                        "train/CrossEntropyLoss",
		"loss_metrics/global_avg_loss,loss_metrics/global_max_loss": "loss_metrics/global_avg_loss",
		"total_loss,train_loss":                                     "total_loss",
		"box_loss,loss_cls,best_loss,losses,train,train/train_loss": "",
	} {
		list := strings.Split(names, ",")
		for range 2 {
			if got := nameOfLoss(t, list); got != want {
				t.Errorf("%q: got %q, want %q", list, got, want)
			}
			slices.Reverse(list)
		}
	}
}
