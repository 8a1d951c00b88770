package train

import (
	"fmt"
	"testing"

	"ringside/internal/testenv"
	"ringside/rank/device"
	"ringside/rank/session"
	"ringside/spec"
)

// colossal is the configuration of ColossalAI's test.
var colossal = []string{"kind=parity", "train.zero=3", "train.precision=fp16", "train.activation_checkpointing=true"}

// parityModels are ColossalAI's three. ResNet has its full width only on request.
func parityModels() []string {
	if testenv.Full() {
		return []string{tinyMLP, tinyClassifier, "model: resnet18"}
	}
	return []string{tinyMLP, tinyClassifier, "model: resnet18, config: {width: 4}"}
}

func (o *outcome) wantChecks(what string, passed map[string]bool) {
	o.t.Helper()
	o.t.Logf("%s: gradient %s; update %s", what, o.checks["gradient error"].Detail, o.checks["update error"].Detail)
	for name, want := range passed {
		if check, ok := o.checks[name]; !ok || check.Passed != want {
			o.t.Errorf("%s: the check %q is %+v", what, name, check)
		}
	}
}

var allPass = map[string]bool{"finite gradients": true, "gradient error": true, "update error": true, "ColossalAI's check": true}

func TestParityPassesForColossalAIsMatrix(t *testing.T) {
	skipLong(t)
	for _, model := range parityModels() {
		for _, n := range []int{1, 2, 4} {
			for _, precision := range []string{spec.PrecisionFP32, spec.PrecisionFP16} {
				o := newTrial(t, model, append(colossal, ranks(n), "train.precision="+precision)...).succeed()
				o.wantChecks(fmt.Sprintf("%s on %d at %s", model, n, precision), allPass)
				if len(o.values(spec.SeriesReferenceLoss)) != 5 {
					t.Errorf("reference_loss is %v", o.values(spec.SeriesReferenceLoss))
				}
			}
		}
	}
}

func TestParityFailsForAnEngineThatSkipsItsUpdateOrDropsAGradient(t *testing.T) {
	skipLong(t)
	for _, model := range parityModels() {
		for fault, want := range map[string]map[string]bool{
			// ColossalAI's check alone passes an engine that never trains.
			spec.FaultSkipUpdate: {"gradient error": true, "update error": false, "ColossalAI's check": true},
			spec.FaultDropGrad:   {"gradient error": false},
		} {
			inject := fmt.Sprintf("train.inject={step: 1, rank: 2, fault: %s}", fault)
			newTrial(t, model, append(colossal, ranks(4), inject)...).succeed().wantChecks(model+" with "+fault, want)
		}
	}
}

// halfBlind is a device whose optimizer does nothing with 16-bit gradients: a fault that the engine knows nothing of.
type halfBlind struct{ device.Device }

func (d halfBlind) Adam(s device.Shard, step device.Step) {
	if s.Grads.Type == device.Float32 {
		d.Device.Adam(s, step)
	}
}

func TestParityFindsABrokenKernel(t *testing.T) {
	tr := newTrial(t, tinyClassifier, append(colossal, ranks(2))...)
	tr.prepare = func(s *session.Session) { s.Device = halfBlind{s.Device} }
	o := tr.succeed()
	o.wantChecks("without Adam", map[string]bool{"update error": false})
	wantText(t, o.checks["update error"].Detail, "1 after 5 steps")
}

func TestParityHoldsWithDropoutAccumulationAndOverflows(t *testing.T) {
	const train = tinyBERT + ", grad_accumulation: 3, exchange_padding: true, optimizer: {name: lamb}"
	for zero := range 4 {
		newTrial(t, train, append(colossal, ranks(3), stage(zero))...).succeed().wantChecks(stage(zero), allPass)
	}
	late := newTrial(t, tinyMLP, append(colossal, "train.steps=12", "train.loss_scale={initial: 4e6, hysteresis: 1}")...).succeed()
	late.wantChecks("after overflows", allPass)
	if late.values(spec.SeriesSkippedSteps)[0] != 1 {
		t.Error("nothing overflowed")
	}
	never := newTrial(t, tinyMLP, append(colossal, "train.loss_scale.initial=1e20")...).succeed()
	never.wantChecks("with only overflows", map[string]bool{"finite gradients": false})
}

func TestParityReportsBF16WithoutJudging(t *testing.T) {
	o := newTrial(t, tinyClassifier, append(colossal, ranks(2), "train.precision=bf16")...).succeed()
	o.wantChecks("bf16", allPass)
	wantText(t, o.checks["gradient error"].Detail, "not judged")
}
