package train

import (
	"encoding/json"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/nlpodyssey/safetensors"

	"ringside/spec"
)

func TestEvaluationCoversEachRowOnceHoweverRanksDivideThem(t *testing.T) {
	// With no update, and all 11 rows in the step, the evaluation's loss is the step's.
	path := writeFile(t, text(safetensors.I16, 11).encode(t))
	settings := []string{"train.data.path=" + path, "train.eval.path=" + path, "train.steps=1", "train.optimizer.lr=0",
		"train.config.hidden_dropout_prob=0", "train.config.attention_probs_dropout_prob=0", "train.config.initializer_range=0.3", "train.seed=3"}
	whole := newTrial(t, tinyBERT, append(settings, "train.batch_size=11")...).succeed()
	for _, split := range [][]string{{"train.batch_size=4"}, {ranks(3), "train.batch_size=3", stage(3)}, {ranks(5), "train.batch_size=1", stage(1)}} {
		o := newTrial(t, tinyBERT, slices.Concat(settings, split)...).succeed()
		loss := o.values(spec.SeriesEvalLoss)[0]
		want := whole.values(spec.SeriesLoss)[0]
		if math.Abs(loss-want) > 1e-5 || o.values(spec.SeriesEvalAccuracy)[0] != whole.values(spec.SeriesEvalAccuracy)[0] {
			t.Errorf("with %v the loss is %g, want %g, and the accuracy %v", split, loss, want, o.values(spec.SeriesEvalAccuracy))
		}
	}
}

func TestEvaluationDoesNotChangeTraining(t *testing.T) {
	for zero, train := range []string{tinyResNet, tinyResNet, tinyBERT, tinyBERT} {
		plain := newTrial(t, train+", steps: 3", ranks(2), stage(zero)).succeed()
		if o := newTrial(t, train+", steps: 3, eval: {every_samples: 16}", ranks(2), stage(zero)).succeed(); !slices.Equal(o.model, plain.model) {
			t.Errorf("%s at zero %d gave another model", train, zero)
		}
	}
}

type mlLine struct {
	Namespace string
	Time      int64  `json:"time_ms"`
	Type      string `json:"event_type"`
	Key       string
	Value     any
	Metadata  map[string]any
}

func (o *outcome) mlLines() (keys string, last map[string]mlLine) {
	last = map[string]mlLine{}
	for line := range strings.Lines(o.log) {
		if object, ok := strings.CutPrefix(line, ":::MLLOG "); ok {
			var l mlLine
			if err := json.Unmarshal([]byte(object), &l); err != nil || l.Time == 0 || l.Namespace == "" || l.Metadata == nil {
				o.t.Errorf("%v in %s", err, line)
			}
			keys += " " + l.Key
			last[l.Key] = l
		}
	}
	return keys, last
}

func TestTargetAccuracyEndsTheRun(t *testing.T) {
	const train = tinyMLP + ", steps: 300, batch_size: 6, mllog: true, optimizer: {name: lamb, lr: 0.01}, eval: {every_samples: 100}"
	o := newTrial(t, train, ranks(2), "train.eval.target_accuracy=0.9").succeed()
	points := o.series[spec.SeriesEvalAccuracy]
	for i, p := range points {
		if want := (100*(i+1) + 11) / 12; int(p.Step) != want || (p.Value >= 0.9) != (i == len(points)-1) {
			t.Errorf("evaluation %d is %v, want it at step %d", i+1, p, want)
		}
	}
	stop := points[len(points)-1]
	keys, last := o.mlLines()
	if len(points) < 2 || len(o.series[spec.SeriesLoss]) != int(stop.Step) || last["train_samples"].Value != float64(12*stop.Step) ||
		last["eval_accuracy"].Value != float64(stop.Value) || last["run_stop"].Metadata["status"] != "success" || last["run_stop"].Type != "INTERVAL_END" {
		t.Errorf("the run stopped at %v:\n%s", stop, o.log)
	}
	wantText(t, keys, " init_start submission_benchmark seed global_batch_size", "opt_lamb_beta_1", "init_stop run_start eval_accuracy eval_accuracy", "eval_samples run_stop")

	missed := newTrial(t, train, "train.steps=2", "train.eval.target_accuracy=1").succeed()
	if _, last := missed.mlLines(); last["run_stop"].Metadata["status"] != "aborted" || !strings.Contains(missed.log, "did not reach") {
		t.Errorf("a run that missed its target printed:\n%s", missed.log)
	}
	if keys, _ := newTrial(t, tinyMLP+", steps: 1").succeed().mlLines(); keys != "" {
		t.Errorf("without mllog the log has%s", keys)
	}
}
