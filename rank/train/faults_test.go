package train

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"ringside/rank/collective"
	"ringside/rank/device"
	"ringside/rank/session"
	"ringside/spec"
)

func drill(fault string, step, rank int) string {
	return fmt.Sprintf("train.inject={fault: %s, step: %d, rank: %d}", fault, step, rank)
}

func wantBlame(t *testing.T, cause spec.Cause, step, rank int) {
	t.Helper()
	if cause.Rank == nil || cause.Step == nil || *cause.Rank != rank || *cause.Step != int64(step) || cause.Tensor == "" {
		t.Errorf("want rank %d, step %d and a tensor, got %+v", rank, step, cause)
	}
}

func TestBitFlipIsBlamedOnItsRank(t *testing.T) {
	for i, model := range []string{tinyMLP, tinyResNet, tinyClassifier, tinyBERT} {
		for zero := range 3 {
			n, precision := 3+i%2, []string{"fp32", "fp16", "bf16"}[(i+zero)%3]
			rank := (i + zero) % n
			cause := newTrial(t, model+", steps: 3, precision: "+precision, ranks(n), stage(zero), drill(spec.FaultBitFlip, 2, rank)).
				fail(spec.CauseReplicaDivergence, fmt.Sprintf("the weights of rank %d were not those of the other %d", rank, n-1))
			wantBlame(t, cause, 2, rank)
			if strings.Contains(cause.Evidence, "more of") {
				t.Errorf("one bit is in one tensor: %s", cause.Evidence)
			}
		}
	}
}

func TestTwoRanksThatDivergeBlameNeither(t *testing.T) {
	if cause := newTrial(t, tinyMLP, ranks(2), drill(spec.FaultBitFlip, 4, 1)).fail(spec.CauseReplicaDivergence, "no majority"); cause.Rank != nil {
		t.Errorf("blamed rank %d", *cause.Rank)
	}
}

// hasty is a device whose optimizer steps are slightly too large.
type hasty struct{ device.Device }

func (d hasty) Adam(s device.Shard, step device.Step) {
	step.LR *= 1.001
	d.Device.Adam(s, step)
}

func TestLastUpdateIsCheckedBeforeTheModelIsSaved(t *testing.T) {
	tr := newTrial(t, tinyMLP+", steps: 1", ranks(3))
	tr.prepare = func(s *session.Session) {
		if s.Job.Rank == 0 {
			s.Device = hasty{s.Device}
		}
	}
	wantBlame(t, tr.fail(spec.CauseReplicaDivergence, "fc1.weight and 5 more"), 1, 0)
}

func TestNaNGradientIsBlamedAtEveryStage(t *testing.T) {
	for zero := range 4 {
		for _, n := range []int{1, 3} {
			tr := newTrial(t, tinyBERT+", grad_accumulation: 2", ranks(n), stage(zero), drill(spec.FaultNaNGrad, 3, n-1))
			wantBlame(t, tr.fail(spec.CauseNonfiniteGradient, "NaN or Inf in 1 of the", "before the reduction"), 3, n-1)
		}
	}
}

func TestRunMayGoOnAfterANaNAndDrillsOnlyOnce(t *testing.T) {
	tr := newTrial(t, tinyMLP+", steps: 4, zero: 2", ranks(2), "on_nonfinite=continue", drill(spec.FaultNaNGrad, 2, 1))
	o := tr.succeed()
	wantText(t, o.log, "warning: at step 2, rank 1 had NaN")
	if !slices.Equal(o.values(spec.SeriesSkippedSteps), []float64{0, 1, 1, 1}) {
		t.Errorf("skipped_steps is %v", o.values(spec.SeriesSkippedSteps))
	}
	tr.attempt = 2
	if slices.Max(tr.succeed().values(spec.SeriesSkippedSteps)) != 0 {
		t.Error("the second attempt was drilled")
	}
}

// poisoned is a transport whose reduce-scatters give rank 0 a NaN.
type poisoned struct {
	collective.Transport
	collective.Communicator
}

func (p *poisoned) Join(ctx context.Context, group collective.Group) (_ collective.Communicator, err error) {
	p.Communicator, err = p.Transport.Join(ctx, group)
	return p, err
}

func (p *poisoned) Start(ctx context.Context, calls ...collective.Call) error {
	err := p.Communicator.Start(ctx, calls...)
	if call := calls[0]; call.Kind == collective.ReduceScatter && p.Rank() == 0 {
		device.View[float32](call.Recv.Bytes())[0] = float32(math.NaN())
	}
	return err
}

func TestNaNFromTheNetworkIsNotBlamedOnARanksData(t *testing.T) {
	tr := newTrial(t, tinyMLP+", zero: 1", ranks(2))
	tr.prepare = func(s *session.Session) { s.Transport = &poisoned{Transport: s.Transport} }
	tr.fail(spec.CauseNonfiniteGradient, "fc1.weight after the reduction", "all_reduce benchmark")
}

func TestHangIsATimeoutForTheOthers(t *testing.T) {
	tr := newTrial(t, tinyMLP, ranks(2), "comm.timeout=3s", drill(spec.FaultHang, 2, 1))
	ctx, cancel := context.WithCancel(context.Background())
	sessions, hung := tr.sessions(), make(chan error)
	go func() { hung <- Run(ctx, sessions[1]) }()
	cause, ok := errors.AsType[*spec.Cause](Run(ctx, sessions[0]))
	cancel()
	if !errors.Is(<-hung, context.Canceled) || !ok || cause.Code != spec.CauseCollectiveTimeout || *cause.Rank != 1 {
		t.Errorf("rank 0 ended with %+v", cause)
	}
}
