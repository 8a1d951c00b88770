package train

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"ringside/rank/device"
	"ringside/rank/session"
	"ringside/rank/train/arena"
	"ringside/rank/train/data"
	"ringside/rank/train/loader"
	"ringside/rank/train/model"
	"ringside/rank/train/zero"
	"ringside/spec"
)

// engine is one rank's part in training one model in one configuration.
type engine struct {
	*session.Session
	spec   *spec.Train
	inputs *inputs

	model    *model.Model
	state    *zero.State
	tally    tally
	pass     model.Pass
	group    group
	schedule schedule
	scaler   scaler
	batches  *loader.Loader // from begin on
	progress
	faults int // non-finite steps that the run continued after

	// leave is called before a fault ends the rank, to flush its last points.
	leave func() error
}

// progress is how far a run has come.
type progress struct {
	step    int   // the last that is done
	samples int64 // rows that were trained on
	skipped int   // steps whose update was left out
}

var precisions = map[string]device.DType{
	spec.PrecisionFP32: device.Float32, spec.PrecisionBF16: device.BFloat16, spec.PrecisionFP16: device.Float16,
}

// newEngine allocates all the memory that its steps will need. The ranks of a tensor-parallel
// group take the same rows, and split the model into parts: one for each of them, or just one.
func newEngine(s *session.Session, t *spec.Train, in *inputs, parts int) (*engine, error) {
	kind, ranks, places := precisions[t.Precision], s.Job.Spec.Ranks(), t.TensorRanks()
	m, err := model.New(model.Options{
		Name: t.Model, Config: in.config, Columns: in.train.Columns(), Rows: t.BatchSize, Type: kind,
		Recompute: t.ActivationCheckpointing, NoDropout: s.Job.Spec.Kind == spec.KindParity,
		Part: s.Job.Rank % parts, Parts: parts,
	})
	if err != nil {
		return nil, err
	}
	e := &engine{Session: s, spec: t, inputs: in, model: m, scaler: newScaler(t), leave: func() error { return nil }}
	e.schedule = newSchedule(t, in.train.Rows()/t.GlobalBatch(ranks))
	e.state = zero.New(m, zero.Options{
		Stage: t.Zero, Rank: s.Job.Rank / places, Ranks: ranks / places, Place: s.Job.Rank % places, Places: places, Type: kind,
		Passes: t.GradAccumulation, BucketBytes: int(t.BucketSize), Optimizer: t.Optimizer,
	})
	if err := e.allocate(); err != nil {
		return nil, err
	}
	e.pass = model.Pass{Device: s.Device, Weights: e.state, Group: &e.group, Sums: e.tally.sums()}
	return e, e.state.Attach(s.Device)
}

func (e *engine) reserve(a *arena.Arena) {
	e.state.Reserve(a)
	e.model.Reserve(a)
	e.tally.reserve(a, len(e.model.Params), e.ranks())
	e.group.checksum = a.Take(device.Uint64, 1)
}

func (e *engine) partition() loader.Partition {
	return loader.Partition{Rank: e.state.Rank, Ranks: e.state.Ranks, Passes: e.spec.GradAccumulation, Rows: e.spec.BatchSize, Balance: e.spec.ExchangePadding}
}

// ranks counts all ranks of the run. Under tensor parallelism that is more than the state's Ranks, which counts copies of the model.
func (e *engine) ranks() int { return e.Job.Spec.Ranks() }

func (e *engine) globalBatch() int { return e.spec.GlobalBatch(e.ranks()) }

// begin starts the loader and gathers the weights. Each rank must have loaded its own part, and the state must be connected.
func (e *engine) begin(ctx context.Context) error {
	set := e.inputs.train
	order := data.Order{Rows: set.Rows(), GlobalBatch: e.globalBatch(), Shuffle: *e.spec.Data.Shuffle, Seed: *e.spec.Seed}
	e.batches = loader.Train(set, e.model, e.partition(), order, e.step+1, e.spec.Steps)
	e.group.sum = func(t device.Tensor) error { return e.sumInGroup(ctx, t) }
	return e.state.Loaded(ctx)
}

func (e *engine) close() {
	if e.batches != nil {
		e.batches.Close()
	}
	e.inputs.close()
}

// measured is a step whose gradient is reduced, and whose update is still to come.
type measured struct {
	record
	scalars
	began time.Time
}

// measure runs the next step's passes.
func (e *engine) measure(ctx context.Context) (m measured, err error) {
	e.step++
	m.began = time.Now()
	e.state.Waited = 0
	e.Device.Zero(e.tally.local.Buffer)
	if err := e.drillBefore(ctx); err != nil {
		return m, err
	}
	for pass := range e.spec.GradAccumulation {
		if err := e.backpropagate(ctx, pass); err != nil {
			return m, err
		}
	}
	if err := e.state.AlignGroup(ctx); err != nil {
		return m, err
	}
	if err := e.drillAfter(ctx); err != nil {
		return m, err
	}
	e.state.SumSquares(e.tally.squares())
	m.scalars, err = e.agree(ctx, e.state.Replicated())
	if err != nil {
		return m, err
	}
	loss := e.pass.Batch.Global.Loss(m.global.sums)
	norm := math.Sqrt(total(m.global.squares)) / e.scaler.Scale
	if !isFinite(norm) && e.ranks() == 1 { // see backpropagate
		e.state.CountNonfinite(e.tally.counts())
		m.scalars, err = e.agree(ctx, false)
	}
	e.samples += int64(e.globalBatch())
	m.record = record{
		step: e.step, loss: loss, gradNorm: norm, lr: e.schedule.at(e.step), nonfinite: total(m.global.counts),
		lossScale: e.scaler.Scale, stateBytes: e.state.Bytes,
	}
	return m, err
}

// finite reports whether the step's values are finite. It reads only reduced values, so all ranks agree.
func (r record) finite() bool { return r.nonfinite == 0 && isFinite(r.loss) && isFinite(r.gradNorm) }

func (e *engine) backpropagate(ctx context.Context, index int) (err error) {
	p, stages := &e.pass, len(e.model.Uses)
	p.Batch, err = e.batches.Next(ctx)
	if err != nil {
		return err
	}
	p.Eval = false
	// The reduction is a mean, so scale by the number of its terms to keep the same margin from underflow as on one rank.
	p.LossScale = e.scaler.Scale * float64(e.state.Ranks)
	p.Key = data.Mix(data.Mix(data.Mix(uint64(*e.spec.Seed))+uint64(e.step)) + uint64(e.state.Rank*e.spec.GradAccumulation+index))
	pass := zero.Pass{Index: index}
	if e.ranks() > 1 { // with one rank, measure searches the reduced gradient instead, and only if its norm is not finite
		pass.Nonfinite = e.tally.counts()
	}
	for v := range 2 * stages {
		if err := e.state.Enter(ctx, pass, v); err != nil {
			return err
		}
		if v < stages {
			e.model.Forward(p, v)
		} else {
			e.model.Backward(p, 2*stages-1-v)
		}
		if e.group.err != nil {
			return e.group.err
		}
	}
	return e.state.Finish(ctx, pass)
}

// conclude ends a measured step. It applies the update if update is set and the step showed no fault.
func (e *engine) conclude(ctx context.Context, m *measured, update bool) (err error) {
	switch {
	case !m.finite():
		e.skipped++
	case update && m.checksums.agree() && !e.drills(spec.FaultSkipUpdate):
		clip := 1.0
		if limit := e.spec.MaxGradNorm; limit > 0 {
			clip = min(1, limit/(m.gradNorm+1e-6))
		}
		err = e.state.Update(ctx, m.lr, clip/m.lossScale)
	}
	m.skipped = e.skipped
	m.took = time.Since(m.began)
	m.waited = e.state.Waited
	return err
}

// judge returns the fault that a concluded step shows, if any.
func (e *engine) judge(ctx context.Context, m *measured) error {
	if !m.checksums.agree() {
		return e.blameReplicas(ctx, m.checksums)
	}
	overflowed := m.nonfinite > 0 || !isFinite(m.gradNorm)
	if routine := e.scaler.observe(overflowed); routine || m.finite() {
		return nil
	}
	return e.onNonfinite(ctx, m.scalars)
}

// atStep adds the step to an error.
func atStep(step int, err error) error {
	if cause, ok := errors.AsType[*spec.Cause](err); ok && cause.Step == nil {
		cause.Step = new(int64(step))
	}
	return fmt.Errorf("step %d: %w", step, err)
}
