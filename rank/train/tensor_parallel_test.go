package train

import (
	"context"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"ringside/internal/oracle"
	"ringside/rank/collective"
	"ringside/rank/device"
	"ringside/rank/session"
	"ringside/spec"
)

// unevenBERT has an FFN that neither 2 nor 3 divides, and no dropout.
const unevenBERT = "model: bert, batch_size: 2, config: {vocab_size: 67, hidden_size: 12, num_attention_heads: 6, intermediate_size: 19, " +
	"max_position_embeddings: 16, hidden_dropout_prob: 0, attention_probs_dropout_prob: 0, initializer_range: 0.2}"

func tensorParallel(size int) string { return fmt.Sprint("train.tensor_parallel=", size) }

// meddler lets a test see the calls on the communicators whose names have a prefix, and choose how to make each.
type meddler struct {
	collective.Transport
	prefix string
	meddle func(call collective.Call, start func() error) error
}

func meddle(s *session.Session, prefix string, with func(call collective.Call, start func() error) error) {
	s.Transport = meddler{s.Transport, prefix, with}
}

func (m meddler) Join(ctx context.Context, group collective.Group) (collective.Communicator, error) {
	c, err := m.Transport.Join(ctx, group)
	if err != nil || !strings.HasPrefix(group.Name, m.prefix) {
		return c, err
	}
	return meddled{c, m}, nil
}

type meddled struct {
	collective.Communicator
	meddler meddler
}

func (m meddled) Start(ctx context.Context, calls ...collective.Call) error {
	for _, call := range calls {
		if err := m.meddler.meddle(call, func() error { return m.Communicator.Start(ctx, call) }); err != nil {
			return err
		}
	}
	return nil
}

func sumsFloats(call collective.Call) bool {
	return call.Kind.Reduces() && call.Type != device.Float64
}

func wantClose(t *testing.T, what string, got, want []float64, tolerance float64) {
	t.Helper()
	near := func(a, b float64) bool { return math.Abs(a-b) <= tolerance*max(math.Abs(b), 1) }
	if len(want) == 0 || !slices.EqualFunc(got, want, near) {
		t.Errorf("%s is %v, want %v", what, got, want)
	}
}

func wantSameModel(t *testing.T, got, want *outcome) {
	t.Helper()
	tensors := must(oracle.ReadTensors(got.model))(t)
	for name, values := range must(oracle.ReadTensors(want.model))(t) {
		if !strings.HasSuffix(name, "key.bias") {
			wantClose(t, name, tensors[name], values, 1e-4)
		}
	}
}

func TestEachRankHoldsOnlyItsPartOfTheSplitWeights(t *testing.T) {
	const train = unevenBERT + ", steps: 1, optimizer: {lr: 0}"
	alone := newTrial(t, train).succeed()
	whole := must(oracle.ReadTensors(alone.model))(t)
	newTrial(t, train, ranks(2), tensorParallel(2)).eachRank(func(e *engine, _ func() error) error {
		heads, ffn := [][2]int{{0, 6}, {6, 12}}[e.Job.Rank], [][2]int{{0, 10}, {10, 19}}[e.Job.Rank]
		for i, p := range e.model.Params {
			want := whole[p.Name]
			rows := func(span [2]int) []float64 {
				width := len(want) / p.Shape[0]
				return want[span[0]*width : span[1]*width]
			}
			columns := func(span [2]int) (part []float64) {
				for row := range slices.Chunk(want, p.Shape[1]) {
					part = append(part, row[span[0]:span[1]]...)
				}
				return part
			}
			switch {
			case strings.Contains(p.Name, "attention.self."):
				want = rows(heads)
			case strings.Contains(p.Name, "intermediate.dense."):
				want = rows(ffn)
			case strings.HasSuffix(p.Name, "attention.output.dense.weight"):
				want = columns(heads)
			case strings.HasSuffix(p.Name, "output.dense.weight"):
				want = columns(ffn)
			}
			got := device.View[float32](e.state.Value(i).Bytes())
			if !slices.EqualFunc(got, want, func(a float32, b float64) bool { return float64(a) == b }) {
				t.Errorf("rank %d holds %v of %s, want %v", e.Job.Rank, got, p.Name, want)
			}
		}
		return nil
	})
}

func TestStateShrinksWithTheSplitLayers(t *testing.T) {
	const train = "model: bert_classifier, config: {vocab_size: 8, hidden_size: 64, num_hidden_layers: 8}, batch_size: 1, steps: 1"
	whole := newTrial(t, train).succeed().values("state_bytes@0")[0]
	if got := newTrial(t, train, ranks(4), tensorParallel(4)).succeed().values("state_bytes@3")[0] / whole; got > 0.27 {
		t.Errorf("one of 4 ranks keeps %.3f of the whole state, want little more than a quarter", got)
	}
}

func TestSplitModelTrainsAndEvaluatesAsTheWholeOneDoes(t *testing.T) {
	const train = unevenBERT + ", steps: 3, optimizer: {name: lamb, lr: 0.01}, max_grad_norm: 0.5, eval: {}, bucket_size: 4K"
	want := newTrial(t, train, ranks(3)).succeed()
	for _, settings := range [][]string{
		{ranks(3), tensorParallel(3), "train.batch_size=6"},
		{ranks(6), tensorParallel(2)},
		{ranks(9), tensorParallel(3), stage(1)},
		{ranks(4), "nodes=3", tensorParallel(2), "train.batch_size=1", "comm.hierarchical=true"},
	} {
		got := newTrial(t, train, settings...).succeed()
		for _, name := range []string{spec.SeriesLoss, spec.SeriesGradNorm, spec.SeriesEvalLoss, spec.SeriesEvalAccuracy} {
			wantClose(t, fmt.Sprint(name, " with ", settings), got.values(name), want.values(name), 1e-5)
		}
		wantSameModel(t, got, want)
	}
}

// NCCL may give each communicator its own ring, and so its own rounding, even of a mean of two.
func TestGroupStaysInStepWhenItsRanksReduceInDifferentOrders(t *testing.T) {
	for _, settings := range [][]string{{ranks(4), stage(0)}, {ranks(4), stage(1)}, {ranks(6), stage(0)}, {ranks(6), stage(1)}} {
		tr := newTrial(t, unevenBERT+", steps: 3, optimizer: {name: lamb}, max_grad_norm: 0.5, tensor_parallel: 2", settings...)
		tr.prepare = func(s *session.Session) {
			meddle(s, "data-1", func(call collective.Call, start func() error) error {
				err := start()
				switch {
				case sumsFloats(call):
					s.Device.Convert(device.Floats(call.Recv), device.Floats(call.Recv), 1.00001, false)
				case call.Kind == collective.AllReduce:
					sums := device.View[float64](call.Recv.Bytes())
					sums[len(sums)-1] *= 1.1
				}
				return err
			})
		}
		tr.succeed()
	}
}

// masks notes the keys with which a device drops elements of attention's weights, whose rows are not 16 wide, and of hidden states.
type masks struct {
	device.Device
	attention, hidden []uint64
}

func (m *masks) Combine(y, x device.Matrix, bias, residual device.Tensor, drop device.Dropout) {
	if x.Cols == 16 {
		m.hidden = append(m.hidden, drop.Key)
	} else {
		m.attention = append(m.attention, drop.Key)
	}
	m.Device.Combine(y, x, bias, residual, drop)
}

func TestGroupDropsTheSameHiddenStatesAndEachRankItsOwnAttention(t *testing.T) {
	tr := newTrial(t, tinyBERT+", steps: 2, data: {sequence_length: 8}", ranks(4), tensorParallel(2))
	var seen [4]masks
	tr.prepare = func(s *session.Session) {
		seen[s.Job.Rank].Device = s.Device
		s.Device = &seen[s.Job.Rank]
	}
	tr.succeed()
	if !slices.Equal(seen[0].hidden, seen[1].hidden) {
		t.Error("the ranks of a group dropped different hidden states")
	}
	if slices.Equal(seen[0].hidden, seen[2].hidden) {
		t.Error("two groups dropped the same hidden states")
	}
	if slices.Equal(seen[0].attention, seen[1].attention) {
		t.Error("different heads dropped the same weights")
	}
}

func TestParityPassesWithTensorParallelism(t *testing.T) {
	skipLong(t)
	for _, model := range parityModels() {
		for zero, n := range []int{2, 4} {
			for _, precision := range []string{spec.PrecisionFP32, spec.PrecisionFP16} {
				o := newTrial(t, model, append(colossal, ranks(n), tensorParallel(2), stage(zero), "train.precision="+precision)...).succeed()
				o.wantChecks(fmt.Sprintf("%s on %d at %s", model, n, precision), allPass)
			}
		}
	}
}

// sumsInAStep is the tiny models' all-reduces in a group: two in each direction, in each of two layers.
const sumsInAStep = 8

// spoilSum has each rank replace one of a step's all-reduces in its group.
func (tr *trial) spoilSum(number int, with func(s *session.Session, result device.Tensor, start func() error) error) *trial {
	tr.prepare = func(s *session.Session) {
		next := 0
		meddle(s, "tensor-", func(call collective.Call, start func() error) error {
			if !sumsFloats(call) {
				return start()
			}
			spoiled := next == number
			next = (next + 1) % sumsInAStep
			if !spoiled {
				return start()
			}
			return with(s, device.Tensor{Buffer: call.Recv, Type: call.Type}, start)
		})
	}
	return tr
}

func TestParityFailsWhenAnyAllReduceOfASplitLayerIsDropped(t *testing.T) {
	drop := func(*session.Session, device.Tensor, func() error) error { return nil }
	for number := range sumsInAStep {
		precision := []string{spec.PrecisionFP32, spec.PrecisionFP16}[number%2]
		tr := newTrial(t, tinyClassifier+", precision: "+precision, "kind=parity", ranks(2+number%3*2), tensorParallel(2))
		tr.spoilSum(number, drop).fail(spec.CauseReplicaDivergence, "at step 1, an all-reduce of a split layer gave different results to ranks 0")
	}
}

func TestParityFailsWhenAGroupAgreesOnAWrongSum(t *testing.T) {
	halve := func(s *session.Session, result device.Tensor, start func() error) error {
		err := start()
		s.Device.Convert(result, result, 0.5, false)
		return err
	}
	for number := range sumsInAStep {
		o := newTrial(t, tinyClassifier, "kind=parity", ranks(2), tensorParallel(2)).spoilSum(number, halve).succeed()
		o.wantChecks(fmt.Sprint("with half of sum ", number), map[string]bool{"gradient error": false})
	}
}

func TestRankThatGetsAnotherSumThanItsGroupIsBlamed(t *testing.T) {
	flip := func(s *session.Session, result device.Tensor, start func() error) error {
		err := start()
		if s.Job.Rank == 4 {
			result.Bytes()[0] ^= 1
		}
		return err
	}
	newTrial(t, unevenBERT, ranks(6), tensorParallel(3)).spoilSum(5, flip).fail(spec.CauseReplicaDivergence, "most agreed, and rank 4 did not")
}

func TestCheckpointResumesAtAnotherTensorParallelSize(t *testing.T) {
	const train = unevenBERT + ", optimizer: {name: lamb, lr: 0.01}, steps: 4, bucket_size: 4K"
	want := newTrial(t, train).succeed()
	shapes := [][]string{
		{ranks(2), "train.batch_size=1", stage(3)},
		{ranks(4), "train.batch_size=1", tensorParallel(2), stage(1)},
		{ranks(3), tensorParallel(3)},
	}
	for i, before := range shapes {
		shared := t.TempDir()
		newTrial(t, train+", checkpoint_every: 2, checkpoint_dir: "+shared, append(before, "train.steps=2")...).succeed()
		for _, after := range slices.Delete(slices.Clone(shapes), i, i+1) {
			got := newTrial(t, train+", resume: "+shared+"/7", after...).succeed()
			wantClose(t, fmt.Sprint("the loss with ", after, " after ", before), got.values(spec.SeriesLoss), want.values(spec.SeriesLoss)[2:], 1e-5)
			wantSameModel(t, got, want)
		}
	}
}

func TestSplitRunResumesWithTheSameBits(t *testing.T) {
	const train = tinyBERT + ", steps: 9, precision: fp16, loss_scale: {initial: 262144, interval: 2}, zero: 1, tensor_parallel: 2"
	tr := newTrial(t, train+", checkpoint_every: 5", ranks(4))
	tr.interrupt()
	if !slices.Equal(tr.succeed().model, newTrial(t, train, ranks(4)).succeed().model) {
		t.Error("the models differ")
	}
}

func TestFaultsInAGroupAreBlamedOnTheirRank(t *testing.T) {
	for zero := range 2 {
		trial := func(n int, settings ...string) *trial {
			return newTrial(t, unevenBERT+", steps: 3, tensor_parallel: 2", append(settings, ranks(n), stage(zero))...)
		}
		wantBlame(t, trial(2, drill(spec.FaultNaNGrad, 2, 1)).fail(spec.CauseNonfiniteGradient, "before the reduction"), 2, 1)
		wantBlame(t, trial(4, drill(spec.FaultBitFlip, 2, 3)).fail(spec.CauseReplicaDivergence, "rank 3 were not those of the other 3"), 2, 3)
		trial(2, drill(spec.FaultBitFlip, 2, 1)).fail(spec.CauseReplicaDivergence, "no majority")
	}
}

func TestPartThatDiffersFromItsCopiesIsBlamed(t *testing.T) {
	var mu sync.Mutex
	var evidence []string
	newTrial(t, unevenBERT, ranks(6), tensorParallel(2)).eachRank(func(e *engine, step func() error) error {
		const queryWeight = 5
		if e.Job.Rank == 3 {
			e.state.Value(queryWeight).Bytes()[0] ^= 1
		}
		err := step()
		mu.Lock()
		defer mu.Unlock()
		evidence = append(evidence, fmt.Sprint(err))
		return nil
	})
	for _, text := range evidence {
		wantText(t, text, "rank 3 were not those of the other 2 ranks", "layer.0.attention.self.query.weight")
	}
}

func TestConfigFileThatCannotBeSplitIsNamed(t *testing.T) {
	file := t.TempDir() + "/config.json"
	if err := os.WriteFile(file, []byte(`{"hidden_size": 6, "num_attention_heads": 3}`), 0o644); err != nil {
		t.Fatal(err)
	}
	newTrial(t, "model: bert, config: "+file, ranks(2), tensorParallel(2)).fail(spec.CauseBadInput, "train.tensor_parallel 2 does not divide the config's num_attention_heads, 3")
}
