package train

import (
	"math"
	"slices"
	"testing"

	"ringside/spec"
)

func TestEachModelLearnsItsBuiltInData(t *testing.T) {
	skipLong(t)
	for _, c := range []struct {
		model    string
		settings []string
		accuracy float64
	}{
		{tinyMLP, []string{"train.steps=100", "train.precision=bf16", stage(1)}, 0.95},
		{tinyResNet, []string{"train.steps=60", "train.batch_size=32", "train.precision=bf16", stage(2)}, 0.6},
		{tinyClassifier, []string{"train.steps=100", "train.precision=fp16", stage(3)}, 0.9},
		{tinyBERT, []string{"train.steps=400", "train.batch_size=8", "train.exchange_padding=true", "train.optimizer.lr=0.005"}, 0.6},
	} {
		o := newTrial(t, c.model, append([]string{ranks(2), "train.optimizer.lr=0.01", "train.eval={}"}, c.settings...)...).succeed()
		loss := o.values(spec.SeriesLoss)
		accuracy := o.values(spec.SeriesEvalAccuracy)
		first, last := mean(loss[:5]), mean(loss[len(loss)-10:])
		t.Logf("%s: loss from %.3f to %.3f, accuracy %.3f", c.model, first, last, accuracy)
		if !(last < 0.6*first) || len(accuracy) != 1 || accuracy[0] < c.accuracy {
			t.Errorf("%s did not learn", c.model)
		}
	}
}

func TestFP16RecoversFromAHugeLossScale(t *testing.T) {
	skipLong(t)
	for _, zero := range []int{0, 3} {
		o := newTrial(t, tinyClassifier+", precision: fp16, loss_scale: {initial: 4294967296}, steps: 120, batch_size: 8, optimizer: {lr: 0.01}",
			ranks(3), stage(zero)).succeed()
		scale := o.values(spec.SeriesLossScale)
		skipped := o.values(spec.SeriesSkippedSteps)
		loss := o.values(spec.SeriesLoss)
		// At stage 0 a rank that had updated alone would have failed the replicas' check.
		overflows := slices.Index(o.values(spec.SeriesNonfiniteGrads), 0)
		for step := range overflows {
			if scale[step] != math.Ldexp(1, 32-step) || skipped[step] != float64(step+1) {
				t.Errorf("step %d has scale %g after %g skipped", step+1, scale[step], skipped[step])
			}
		}
		t.Logf("zero %d: %d overflows at first, %g in all; loss from %.3f to %.3f", zero, overflows, slices.Max(skipped), loss[0], mean(loss[110:]))
		if overflows < 10 || slices.Max(skipped) > 30 || !(mean(loss[110:]) < 0.5*loss[0]) {
			t.Errorf("at zero %d the run did not recover", zero)
		}
	}
}

func TestSkippedStepsLeaveNoTraceInAnyShard(t *testing.T) {
	const train = tinyBERT + ", precision: fp16, steps: 3, zero: 3, optimizer: {name: lamb, weight_decay: 0.1}"
	untrained := newTrial(t, train, "train.optimizer.lr=0").succeed()
	overflowed := newTrial(t, train, ranks(4), "train.loss_scale.initial=4294967296").succeed()
	if !slices.Equal(overflowed.model, untrained.model) {
		t.Error("the weights moved")
	}
}

func TestOverflowAtTheMinimumScaleIsAFault(t *testing.T) {
	cause := newTrial(t, tinyMLP+", precision: fp16, loss_scale: {initial: 4e9, min: 1e9}", ranks(2)).
		fail(spec.CauseNonfiniteGradient, "at its minimum, 1e+09")
	if *cause.Step != 3 {
		t.Errorf("the fault came at step %d", *cause.Step)
	}
}
