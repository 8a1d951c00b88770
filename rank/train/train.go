// Package train is built-in training: data and tensor parallelism over a device and its
// communicators, with every step's gradients and weights checked.
package train

import (
	"cmp"
	"context"
	"fmt"

	"ringside/rank/device"
	"ringside/rank/session"
	"ringside/rank/train/loader"
	"ringside/spec"
)

// Run is one rank of a run of kind train or parity.
func Run(ctx context.Context, s *session.Session) error {
	if s.Job.Spec.Kind == spec.KindParity {
		return runParity(ctx, s)
	}
	t := &trainer{}
	if s.Job.Rank == 0 && s.Job.Spec.Train.MLLog {
		t.mlLog.to = s.Log
	}
	t.mlLog.start("init_start")
	// Open the inputs before the rendezvous, so that a bad input is not reported as a missing rank.
	e, err := prepare(s, s.Job.Spec.Train, s.Job.Spec.Train.TensorRanks())
	if err != nil {
		return err
	}
	defer e.close()
	t.engine = e
	if err := t.load(ctx); err != nil {
		return err
	}
	return together(ctx, t.train, e)
}

// prepare opens a configuration's inputs, and makes an engine that owns them and splits its model into parts.
func prepare(s *session.Session, t *spec.Train, parts int) (*engine, error) {
	in, err := openInputs(s.Job, t)
	if err != nil {
		return nil, err
	}
	e, err := newEngine(s, t, in, parts)
	if err != nil {
		in.close()
	}
	return e, err
}

// together joins the other ranks, readies the engines for their next step, and runs work. The reporter covers the first engine.
func together(ctx context.Context, work func(context.Context, *reporter) error, engines ...*engine) error {
	first := engines[0]
	mesh, err := first.Mesh(ctx, first.state.Places)
	if err != nil {
		return err
	}
	defer mesh.Close() // the outcome is known by then, and this cannot change it
	report := startReporter(first)
	for _, e := range engines {
		e.leave = report.close
		e.state.Connect(mesh)
		if err := e.begin(ctx); err != nil {
			_ = report.close() // report the failure to begin instead
			return err
		}
	}
	first.describe()
	err = work(ctx, report)
	return cmp.Or(err, report.close())
}

func (e *engine) describe() {
	if e.Job.Rank != 0 {
		return
	}
	t := e.spec
	sharding := fmt.Sprint("zero ", t.Zero)
	if t.TensorRanks() > 1 {
		sharding += fmt.Sprint(", tensor_parallel ", t.TensorRanks())
	}
	fmt.Fprintf(e.Log, "%s with %d parameters on %s (%s), %s, %s: %s a step, of %d\n", t.Model, e.parameters(),
		spec.Count(e.ranks(), "rank"), e.Device.Info().Name, sharding, t.Precision, spec.Count(e.globalBatch(), "row"), e.inputs.train.Rows())
}

// trainer is a run of kind train: an engine's steps, and what happens between them.
type trainer struct {
	*engine
	mlLog       mlLog
	pace        paceWatch
	evalBatches *loader.Loader
	reached     bool // the target accuracy
}

// load starts from the checkpoint if there is one, and else from the beginning.
func (t *trainer) load(ctx context.Context) error {
	if resumed, err := t.resume(ctx); resumed || err != nil {
		return err
	}
	start, err := t.openInitializer(device.Float32)
	if err != nil {
		return err
	}
	defer start.close()
	return t.initWeights(start)
}

func (t *trainer) train(ctx context.Context, report *reporter) error {
	if t.inputs.eval != nil {
		t.evalBatches = loader.Eval(t.inputs.eval, t.model, t.partition())
		defer t.evalBatches.Close()
	}
	t.mlLog.settings(t.engine)
	t.mlLog.stop("init_stop", nil)
	t.mlLog.start("run_start")
	for t.step < t.spec.Steps && !t.reached {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if err := t.next(ctx, report); err != nil {
			return atStep(t.step, err)
		}
	}
	if err := report.close(); err != nil {
		return err
	}
	t.finish()
	return t.saveModel(ctx)
}

// next does one step, and what is due after it.
func (t *trainer) next(ctx context.Context, report *reporter) error {
	m, err := t.measure(ctx)
	if err != nil {
		return err
	}
	if err := t.conclude(ctx, &m, true); err != nil {
		return err
	}
	report.add(m.record)
	if err := t.judge(ctx, &m); err != nil {
		return err
	}
	if err := t.watchPace(ctx, m.record); err != nil {
		return err
	}
	if t.evalDue() {
		result, err := t.evaluate(ctx, t.evalBatches)
		if err != nil {
			return err
		}
		if err := t.reportEvaluation(result); err != nil {
			return err
		}
		t.mlLog.accuracy(t.engine, result.accuracy)
		target := t.spec.Eval.TargetAccuracy
		t.reached = target > 0 && result.accuracy >= target
	}
	if every := t.spec.CheckpointEvery; every > 0 && (t.step%every == 0 || t.step == t.spec.Steps || t.reached) {
		return t.checkpoint(ctx)
	}
	return nil
}

func (t *trainer) finish() {
	aimed := t.spec.Eval != nil && t.spec.Eval.TargetAccuracy > 0
	t.mlLog.finish(t.engine, aimed && !t.reached)
	switch {
	case !aimed || t.Job.Rank != 0:
	case t.reached:
		fmt.Fprintf(t.Log, "reached the target accuracy of %g at step %d\n", t.spec.Eval.TargetAccuracy, t.step)
	default:
		fmt.Fprintf(t.Log, "did not reach the target accuracy of %g in %s\n", t.spec.Eval.TargetAccuracy, spec.Count(t.step, "step"))
	}
}
