package train

import (
	"encoding/json"
	"fmt"
	"io"
	"time"

	"ringside/spec"
)

// mlLog prints MLPerf's log lines. The zero value prints nothing.
type mlLog struct{ to io.Writer }

type metadata = map[string]any

func (l mlLog) event(kind, key string, value any, about metadata) {
	if l.to == nil {
		return
	}
	if about == nil {
		about = metadata{}
	}
	// All values are ours and finite, so they can be encoded.
	valueText, _ := json.Marshal(value)
	aboutText, _ := json.Marshal(about)
	fmt.Fprintf(l.to, `:::MLLOG {"namespace": "ringside", "time_ms": %d, "event_type": %q, "key": %q, "value": %s, "metadata": %s}`+"\n",
		time.Now().UnixMilli(), kind, key, valueText, aboutText)
}

func (l mlLog) start(key string) { l.event("INTERVAL_START", key, nil, nil) }

func (l mlLog) stop(key string, about metadata) { l.event("INTERVAL_END", key, nil, about) }

func (l mlLog) point(key string, value any) { l.event("POINT_IN_TIME", key, value, nil) }

// settings prints a run's hyperparameters under the keys of MLPerf's BERT.
func (l mlLog) settings(e *engine) {
	t, o := e.spec, e.spec.Optimizer
	l.point("submission_benchmark", t.Model)
	l.point("seed", *t.Seed)
	l.point("global_batch_size", e.globalBatch())
	l.point("d_batch_size", t.BatchSize)
	l.point("gradient_accumulation_steps", t.GradAccumulation)
	l.point("opt_name", o.Name)
	l.point("opt_base_learning_rate", *o.LR)
	l.point("opt_learning_rate_training_steps", t.Steps)
	if t.Schedule.Name == spec.ScheduleWarmupLinear {
		l.point("opt_learning_rate_warmup_steps", t.Schedule.WarmupSteps)
		l.point("num_warmup_steps", t.Schedule.WarmupSteps)
		l.point("start_warmup_step", t.Schedule.StartWarmupStep)
	}
	if o.Name == spec.OptimizerLAMB {
		l.point("opt_epsilon", *o.Eps)
		l.point("opt_lamb_beta_1", o.Betas[0])
		l.point("opt_lamb_beta_2", o.Betas[1])
		l.point("opt_lamb_weight_decay_rate", *o.WeightDecay)
	}
}

// accuracy follows MLPerf's BERT in giving the samples so far as the epoch's number.
func (l mlLog) accuracy(e *engine, accuracy float64) {
	l.event("POINT_IN_TIME", "eval_accuracy", accuracy, metadata{"epoch_num": e.samples, "step_num": e.step})
}

// finish logs the end of the run. As in MLPerf, a run that missed its target counts as aborted.
func (l mlLog) finish(e *engine, missed bool) {
	l.point("train_samples", e.samples)
	if e.inputs.eval != nil {
		l.point("eval_samples", e.inputs.eval.Rows())
	}
	status := "success"
	if missed {
		status = "aborted"
	}
	l.stop("run_stop", metadata{"status": status})
}
