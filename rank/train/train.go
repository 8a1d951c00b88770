// Package train is built-in training: data parallelism over a device and a
// communicator, with every step's gradients checked for NaN and Inf.
package train

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"time"

	"ringside/rank/collective"
	"ringside/rank/device"
	"ringside/rank/session"
	"ringside/rank/train/data"
	"ringside/rank/train/model"
	"ringside/rank/train/tensorfile"
	"ringside/spec"
)

// ModelFile is the artifact that holds the trained weights.
const ModelFile = "model.safetensors"

// builtInRows is the size of the built-in data, unless one global batch is larger.
const builtInRows = 8192

// Run trains the job's model as one of its ranks.
func Run(ctx context.Context, s *session.Session) error {
	t := &trainer{Session: s, spec: s.Job.Spec.Train}
	defer t.close()
	// Inputs come first, so that a bad one is not reported as a rank that never came.
	if err := t.prepare(); err != nil {
		return err
	}
	world, err := s.World(ctx)
	if err != nil {
		return err
	}
	t.world = world
	t.report = startReporter(t)
	return cmp.Or(t.train(ctx), t.report.close())
}

// trainer is one rank's state.
type trainer struct {
	*session.Session
	spec *spec.Train

	model     model.Model
	weights   *flatWeights
	optimizer *adam
	tally     *tally
	loader    *data.Loader
	dataFile  *tensorfile.File // nil for built-in data
	world     collective.Communicator
	report    *reporter
	findings  device.Buffer // see exchange
	skipped   int           // steps whose update was left out
}

func (t *trainer) globalBatch() int { return t.Job.Spec.Ranks() * t.spec.BatchSize }

func (t *trainer) prepare() (err error) {
	if t.model, err = model.New(t.spec); err != nil {
		return err
	}
	if t.weights, err = newFlatWeights(t.Device, t.model.Params()); err != nil {
		return err
	}
	if err = t.initWeights(); err != nil {
		return err
	}
	if err = t.prepareData(); err != nil {
		return err
	}
	if t.optimizer, err = newAdam(t.Device, t.spec.Optimizer, t.weights.values.Len()); err != nil {
		return err
	}
	if t.tally, err = newTally(t.Device, len(t.weights.params)); err != nil {
		return err
	}
	return t.model.Prepare(t.Device, t.spec.BatchSize)
}

func (t *trainer) open(key string, path spec.Path) (*tensorfile.File, error) {
	return tensorfile.Open(t.Job.File(path), fmt.Sprintf("%s (%s)", key, path))
}

func (t *trainer) initWeights() error {
	if t.spec.Init == "" {
		t.weights.draw(*t.spec.Seed)
		return nil
	}
	file, err := t.open("train.init", t.spec.Init)
	if err != nil {
		return err
	}
	defer file.Close()
	return t.weights.load(file)
}

func (t *trainer) prepareData() (err error) {
	columns := t.model.Columns()
	set := data.Generate(max(builtInRows, t.globalBatch()), *t.spec.Seed, t.model.Sample)
	if path := t.spec.Data.Path; path != "" {
		if t.dataFile, err = t.open("train.data.path", path); err != nil {
			return err
		}
		if set, err = data.FromFile(t.dataFile, columns, t.globalBatch()); err != nil {
			return err
		}
	}
	order := data.Order{Rows: set.Rows(), GlobalBatch: t.globalBatch(), Shuffle: *t.spec.Data.Shuffle, Seed: *t.spec.Seed}
	t.loader, err = data.NewLoader(t.Device, set, order, columns, t.Job.Rank, t.spec.BatchSize)
	return err
}

// close drops its errors: the run's outcome is known, and these cannot change it.
func (t *trainer) close() {
	if t.world != nil {
		_ = t.world.Close()
	}
	if t.dataFile != nil {
		_ = t.dataFile.Close()
	}
}

func (t *trainer) train(ctx context.Context) error {
	for step := 1; step <= t.spec.Steps; step++ {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if err := t.step(ctx, step); err != nil {
			if cause, ok := errors.AsType[*spec.Cause](err); ok {
				cause.Step = new(int64(step))
			}
			return fmt.Errorf("step %d: %w", step, err)
		}
	}
	if t.Job.Rank != 0 {
		return t.Device.Sync(ctx)
	}
	return t.weights.save(ctx, filepath.Join(t.Job.Artifacts, ModelFile))
}

func (t *trainer) step(ctx context.Context, step int) error {
	start, d, w := time.Now(), t.Device, t.weights
	t.loader.Load(step)
	d.Zero(w.grads)
	d.Zero(t.tally.all)
	t.model.Backprop(model.Pass{Weights: w, Batch: t.loader.Batch, GlobalRows: t.globalBatch(), Loss: t.tally.loss()})
	if err := t.drill(ctx, step); err != nil {
		return err
	}
	// After the reduction one rank's NaN is everyone's, so this is the moment to look.
	d.CountNonfinite(t.tally.counts(), device.Floats(w.grads), w.ends)

	waited, err := t.reduce(ctx)
	if err != nil {
		return err
	}
	d.SumSquares(t.tally.squares(), device.Floats(w.grads), w.whole)
	seen, err := t.tally.read(ctx)
	if err != nil {
		return err
	}
	if seen.finite() {
		t.optimizer.update(w.values, w.grads, w.whole)
	} else {
		t.skipped++
	}
	t.report.add(record{
		step: step, loss: seen.global.loss, gradNorm: math.Sqrt(seen.squares), lr: t.optimizer.lr,
		nonfinite: seen.global.nonfinite(), skipped: t.skipped, took: time.Since(start), waited: waited,
		stateBytes: w.values.Len() + w.grads.Len() + t.optimizer.stateBytes(),
	})
	if seen.finite() {
		return nil
	}
	return t.onNonfinite(ctx, step, seen)
}

// reduce sums the gradients and the tallies over the ranks. It returns the time
// that this took beyond the rank's own computing.
func (t *trainer) reduce(ctx context.Context) (time.Duration, error) {
	grads, start := t.weights.grads, time.Now()
	err := t.world.Start(ctx,
		collective.Call{Kind: collective.AllReduce, Send: grads, Recv: grads, Count: device.Floats(grads).Count(), Type: device.Float32},
		t.tally.reduction())
	if err != nil {
		return 0, err
	}
	starting := time.Since(start)
	if err := t.Device.Sync(ctx); err != nil {
		return 0, err
	}
	computed := time.Now()
	err = t.world.Wait(ctx)
	return starting + time.Since(computed), err
}
