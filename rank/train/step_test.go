package train

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"ringside/internal/oracle"
	"ringside/rank/collective"
	"ringside/rank/collective/collectivetest"
	"ringside/rank/device"
	"ringside/rank/session"
	"ringside/spec"
)

// steps makes a rank's engine and gives work a function that takes one step, with nothing reported.
func steps(s *session.Session, work func(e *engine, step func() error) error) error {
	ctx := context.Background()
	defer s.Device.Close()
	e, err := prepare(s, s.Job.Spec.Train, s.Job.Spec.Train.TensorRanks())
	if err != nil {
		return err
	}
	defer e.close()
	if err := (&trainer{engine: e}).load(ctx); err != nil {
		return err
	}
	return together(ctx, func(ctx context.Context, report *reporter) error {
		_ = report.close()
		return work(e, func() error {
			m, err := e.measure(ctx)
			if err != nil {
				return err
			}
			if err := e.conclude(ctx, &m, true); err != nil {
				return err
			}
			return e.judge(ctx, &m)
		})
	}, e)
}

func (tr *trial) eachRank(work func(e *engine, step func() error) error) {
	tr.t.Helper()
	sessions := tr.sessions()
	for _, err := range collectivetest.Each(len(sessions), func(rank int) error { return steps(sessions[rank], work) }) {
		if err != nil {
			tr.t.Fatal(err)
		}
	}
}

func TestSteadyStepAllocatesNothing(t *testing.T) {
	skipLong(t) // and the race detector allocates
	for i, model := range []string{tinyResNet, tinyMLP, tinyClassifier, tinyBERT + ", exchange_padding: true", tinyBERT + ", tensor_parallel: 2"} {
		zero := i % 4
		// The whole process is counted, loaders too, so one rank counts while the other keeps pace.
		const warm, counted = 5, 20
		var allocations float64
		newTrial(t, model+", precision: fp16, loss_scale: {initial: 8}, grad_accumulation: 2, activation_checkpointing: true, optimizer: {name: lamb}",
			ranks(2), stage(zero)).eachRank(func(e *engine, step func() error) (err error) {
			take := func() { err = errors.Join(err, step()) }
			for range warm {
				take()
			}
			if e.Job.Rank == 0 {
				allocations = testing.AllocsPerRun(counted-1, take)
			}
			if err != nil {
				return err
			}
			for e.step < warm+counted+1 {
				if err := step(); err != nil {
					return err
				}
			}
			return nil
		})
		if allocations != 0 {
			t.Errorf("%s at zero %d: %g allocations a step", model, zero, allocations)
		}
	}
}

// spy notes what a rank asks of its device and its transport.
type spy struct {
	device.Device
	collective.Transport
	up, down int // bytes through the host
	calls    []collective.Call
	sequence []string // "multiply", "wait" and the kinds of calls, without repeats
}

func (s *spy) note(what string) {
	if len(s.sequence) == 0 || s.sequence[len(s.sequence)-1] != what {
		s.sequence = append(s.sequence, what)
	}
}

func (s *spy) Upload(dst device.Buffer, src []byte) {
	s.up += len(src)
	s.Device.Upload(dst, src)
}

func (s *spy) Download(ctx context.Context, dst []byte, src device.Buffer) error {
	s.down += len(dst)
	return s.Device.Download(ctx, dst, src)
}

func (s *spy) MatMul(c, a, b device.Matrix, accumulate bool) {
	s.note("multiply")
	s.Device.MatMul(c, a, b, accumulate)
}

func (s *spy) Join(ctx context.Context, group collective.Group) (collective.Communicator, error) {
	c, err := s.Transport.Join(ctx, group)
	return &lazy{Communicator: c, spy: s}, err
}

// lazy makes its calls as late as it may: when they are waited for.
type lazy struct {
	collective.Communicator
	spy    *spy
	queued []collective.Call
}

func (l *lazy) Start(_ context.Context, calls ...collective.Call) error {
	for _, call := range calls {
		l.spy.note(call.Kind.String())
	}
	l.queued = append(l.queued, calls...)
	l.spy.calls = append(l.spy.calls, calls...)
	return nil
}

func (l *lazy) Wait(ctx context.Context) error {
	l.spy.note("wait")
	defer func() { l.queued = nil }()
	return l.Communicator.Start(ctx, l.queued...)
}

func spied(s *session.Session) {
	watcher := &spy{Device: s.Device, Transport: s.Transport}
	s.Device = watcher
	s.Transport = watcher
}

// secondStep is what rank 0 did in it.
func secondStep(t *testing.T, train string, settings ...string) (seen spy, e0 *engine) {
	tr := newTrial(t, train, append(settings, ranks(2))...)
	tr.prepare = spied
	tr.eachRank(func(e *engine, step func() error) error {
		watcher := e.Device.(*spy)
		err := step()
		*watcher = spy{Device: watcher.Device, Transport: watcher.Transport}
		err = errors.Join(err, step())
		if e.Job.Rank == 0 {
			seen = *watcher
			e0 = e
		}
		return err
	})
	return seen, e0
}

// The host transport runs each call at once, and NCCL at any time before the wait, so both extremes must give the same result.
func TestResultDoesNotDependOnWhenCallsRun(t *testing.T) {
	for _, c := range []struct {
		model         string
		ranks, stages int
	}{{tinyMLP, 2, 4}, {tinyBERT, 2, 4}, {tinyBERT + ", tensor_parallel: 2", 4, 2}} {
		for zero := range c.stages {
			tr := newTrial(t, c.model+", steps: 3, grad_accumulation: 2, bucket_size: 1, precision: bf16, eval: {every_samples: 1}", ranks(c.ranks), stage(zero))
			eager := tr.succeed()
			tr.prepare = spied
			if late := tr.succeed(); !slices.Equal(eager.model, late.model) || !slices.Equal(eager.values(spec.SeriesEvalLoss), late.values(spec.SeriesEvalLoss)) {
				t.Errorf("%s at zero %d differs", c.model, zero)
			}
		}
	}
}

func TestCallsAreUnderWayWhileLayersCompute(t *testing.T) {
	for zero, want := range map[int]string{
		0: "multiply all_reduce multiply all_reduce multiply all_reduce multiply",
		2: "wait reduce_scatter multiply wait reduce_scatter multiply",
		3: "wait all_gather reduce_scatter multiply wait all_gather reduce_scatter multiply",
	} {
		seen, _ := secondStep(t, tinyBERT+", bucket_size: 1", stage(zero))
		wantText(t, strings.Join(seen.sequence, " "), want)
	}
}

func TestOnlyTheBatchAndScalarsGoThroughTheHost(t *testing.T) {
	for zero := range 4 {
		seen, e := secondStep(t, tinyResNet+", optimizer: {name: lamb}, max_grad_norm: 1", stage(zero))
		if batch := 8 * (3*16*16 + 3) * 4; seen.up != batch || seen.down != e.tally.all.Len() {
			t.Errorf("at zero %d, %d bytes went up for a batch of %d, and %d down for scalars of %d", zero, seen.up, batch, seen.down, e.tally.all.Len())
		}
	}
}

func TestSixteenBitRunsSendHalfTheBytes(t *testing.T) {
	sent := func(zero int, precision string) (bytes int) {
		seen, _ := secondStep(t, tinyBERT+", loss_scale: {initial: 8}, precision: "+precision, stage(zero))
		for _, call := range seen.calls {
			if call.Type.Size() < 8 { // the scalars are not
				bytes += call.Send.Len()
			}
		}
		return bytes
	}
	for zero := range 4 {
		if full := sent(zero, "fp32"); full == 0 || 2*sent(zero, "fp16") != full || 2*sent(zero, "bf16") != full {
			t.Errorf("at zero %d, fp32 sends %d bytes, fp16 %d and bf16 %d", zero, full, sent(zero, "fp16"), sent(zero, "bf16"))
		}
	}
}

func TestStateBytesAreThoseOfZeROsPaper(t *testing.T) {
	const train, n = "model: bert, config: {vocab_size: 500, hidden_size: 32, max_position_embeddings: 8}, batch_size: 1, steps: 1", 4.0
	for precision, perWeight := range map[string][4]float64{
		"fp32": {16, 8 + 8/n, 4 + 12/n, 16 / n},
		"fp16": {16, 4 + 12/n, 2 + 14/n, 16 / n},
	} {
		for zero, want := range perWeight {
			o := newTrial(t, train, ranks(n), stage(zero), "train.precision="+precision).succeed()
			var weights float64
			if _, err := fmt.Sscanf(o.log, "bert with %f parameters", &weights); err != nil {
				t.Fatal(err)
			}
			if got := o.values("state_bytes@3")[0] / weights; got < want || got > 1.01*want {
				t.Errorf("%s at zero %d keeps %.3f bytes for each weight, want %g", precision, zero, got, want)
			}
		}
	}
}

func TestAnyNumberOfRanksDrawsTheSameModel(t *testing.T) {
	const train = "model: resnet18, config: {width: 5}, data: {image_size: 8}, batch_size: 2, steps: 1, optimizer: {lr: 0}"
	weights := func(settings ...string) []float64 {
		return must(oracle.ReadTensors(newTrial(t, train, settings...).succeed().model))(t)["layer4.1.conv2.weight"]
	}
	if one := weights(); len(one) == 0 || !slices.Equal(one, weights(ranks(5), stage(3))) || slices.Equal(one, weights("train.seed=1")) {
		t.Error("the starting weights depend on the ranks, or not on the seed")
	}
}
