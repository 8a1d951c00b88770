package train

import (
	"context"
	"fmt"

	"ringside/rank/collective"
	"ringside/rank/device"
	"ringside/rank/train/loader"
	"ringside/rank/train/model"
	"ringside/rank/train/zero"
	"ringside/spec"
	"ringside/wire"
)

// evaluation is the outcome of one pass over the evaluation rows.
type evaluation struct{ accuracy, loss float64 }

// evalDue reports whether the step that is done crossed a multiple of eval.every_samples, or was the last.
func (e *engine) evalDue() bool {
	if e.spec.Eval == nil {
		return false
	}
	every := e.spec.Eval.EverySamples
	return e.step == e.spec.Steps || every > 0 && e.samples/every > (e.samples-int64(e.globalBatch()))/every
}

// evaluate scores the model as it would be saved, which is with rank 0's batch-norm statistics.
func (e *engine) evaluate(ctx context.Context, batches *loader.Loader) (result evaluation, err error) {
	if running := e.model.Running; running.Len() > 0 {
		call := collective.Call{Kind: collective.Broadcast, Send: running.Buffer, Recv: running.Buffer, Count: running.Count(), Type: device.Float32}
		if err := e.state.Call(ctx, call); err != nil {
			return result, err
		}
	}
	p, predictions := &e.pass, 0
	p.Eval = true
	p.LossScale = 1
	e.Device.Zero(e.tally.local.Buffer)
	for range loader.EvalPasses(e.inputs.eval.Rows(), e.partition()) {
		p.Batch, err = batches.Next(ctx)
		if err != nil {
			return result, err
		}
		predictions += p.Batch.Predictions
		for stage := range e.model.Uses {
			if err := e.state.Enter(ctx, zero.Pass{}, stage); err != nil {
				return result, err
			}
			e.model.Forward(p, stage)
			if e.group.err != nil {
				return result, e.group.err
			}
		}
	}
	// Evaluation has no gradients, so the tally's first count is free to sum the predictions.
	e.Device.Upload(e.tally.counts(), device.BytesOf([]float64{float64(predictions)}))
	seen, err := e.agree(ctx, false)
	if err != nil {
		return result, err
	}
	counts := model.Counts{Rows: e.inputs.eval.Rows(), Masked: int(seen.global.counts[0]) / e.state.Places}
	return evaluation{accuracy: seen.global.sums[model.SumHits] / float64(max(counts.Masked, 1)), loss: counts.Loss(seen.global.sums)}, nil
}

func (e *engine) reportEvaluation(result evaluation) error {
	if e.Job.Rank != 0 {
		return nil
	}
	fmt.Fprintf(e.Log, "step %d/%d  eval_accuracy %.4f  eval_loss %.4f  after %d samples\n", e.step, e.spec.Steps, result.accuracy, result.loss, e.samples)
	point := func(name string, value float64) spec.Series {
		return spec.Series{Name: name, Points: []spec.Point{{Step: int64(e.step), Value: spec.Float(value)}}}
	}
	return e.Emit(wire.Event{Series: []spec.Series{point(spec.SeriesEvalAccuracy, result.accuracy), point(spec.SeriesEvalLoss, result.loss)}})
}
