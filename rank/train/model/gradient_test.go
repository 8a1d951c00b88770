package model

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"ringside/rank/device"
	"ringside/rank/device/cpu"
	"ringside/rank/train/arena"
	"ringside/rank/train/data"
	"ringside/spec"
)

// bench is a model with one batch, and its weights in plain slices.
type bench struct {
	*Model
	pass          Pass
	values, grads [][]float32
	sums          []float64
	rows          []data.Row
}

func (b *bench) Value(param int) device.Tensor { return hostTensor(b.values[param]) }
func (b *bench) Grad(param int) device.Tensor  { return hostTensor(b.grads[param]) }

func hostTensor(values []float32) device.Tensor {
	return device.Floats(device.HostBuffer(device.BytesOf(values)))
}

// oddSizes are multiples of nothing that a kernel might assume.
var oddSizes = map[int]int{data.OpenTokens: 11, data.OpenMasked: 3, data.OpenHeight: 37, data.OpenWidth: 21}

func newBench(t *testing.T, name, config string, rows int, sizes map[int]int, recompute bool) *bench {
	t.Helper()
	doc, err := spec.Parse(fmt.Appendf(nil, "{kind: train, train: {model: %s, config: %s}}", name, config))
	if err != nil {
		t.Fatal(err)
	}
	o := Options{Name: name, Rows: rows, Type: device.Float32, Recompute: recompute}
	if c := doc.Spec.Train.Config; c != nil {
		o.Config = c.Keys
	}
	o.Columns = data.Resolve(Columns(name, o.Config), sizes)
	b := &bench{sums: make([]float64, SumCount)}
	b.Model, err = New(o)
	if err != nil {
		t.Fatal(err)
	}
	d, need := cpu.New(), new(arena.Arena)
	t.Cleanup(func() { d.Close() })
	b.Reserve(need)
	memory, err := d.Alloc(need.Peak)
	if err != nil {
		t.Fatal(err)
	}
	b.Reserve(arena.Over(memory))

	random := rand.New(rand.NewPCG(1, 2))
	for i, p := range b.Params {
		values := make([]float32, p.Len())
		p.Draw(values, 0, uint64(i))
		for j := range values { // gains of 1 and biases of 0 would hide a mix-up
			values[j] += float32(0.1 * random.NormFloat64())
		}
		b.values = append(b.values, values)
		b.grads = append(b.grads, make([]float32, p.Len()))
	}
	for range rows {
		row := data.NewRow(o.Columns)
		Sampler(name, o.Config, o.Columns)(row, random)
		b.rows = append(b.rows, row)
	}
	b.pass = Pass{Device: d, Weights: b, Batch: b.NewBatch(), Sums: device.HostBuffer(device.BytesOf(b.sums)), LossScale: 1, Key: 9}
	b.pack()
	return b
}

func (b *bench) pack() {
	b.Pack(b.pass.Batch, b.rows)
	b.pass.Batch.Global = Counts{Rows: len(b.rows), Masked: b.pass.Batch.Predictions}
}

func (b *bench) loss() float64 {
	clear(b.sums)
	for stage := range b.Uses {
		b.Forward(&b.pass, stage)
	}
	return b.pass.Batch.Global.Loss(b.sums)
}

func (b *bench) backward() {
	b.loss()
	for stage := range slices.Backward(b.Uses) {
		b.Backward(&b.pass, stage)
	}
}

// slope is the loss's central difference along a direction in one tensor.
func (b *bench) slope(param int, direction []float64, step float64) float64 {
	start := slices.Clone(b.values[param])
	defer copy(b.values[param], start)
	at := func(distance float64) float64 {
		for i, d := range direction {
			b.values[param][i] = start[i] + float32(distance*d)
		}
		return b.loss()
	}
	return (at(step) - at(-step)) / (2 * step)
}

func norm[T float32 | float64](values []T) (length float64) {
	for _, v := range values {
		length = math.Hypot(length, float64(v))
	}
	return length
}

// tensorCounts has the trained tensors of each model, with two encoder layers in those that have any.
var tensorCounts = map[string]int{spec.ModelMLP: 6, spec.ModelResNet: 62, spec.ModelClassifier: 41, spec.ModelBERT: 46}

// checkGradients moves each tensor half along its gradient, which finds a wrong
// scale, and half at random, which finds what the gradient lacks. Float32 rounding
// spoils short steps and ReLU's corners long ones, so one of several has to agree.
func (b *bench) checkGradients(t *testing.T) {
	const tolerance, rounding = 0.01, 2e-5
	if want := tensorCounts[b.options.Name]; len(b.Params) != want {
		t.Fatalf("%s has %d tensors, want %d", b.options.Name, len(b.Params), want)
	}
	b.backward()
	random := rand.New(rand.NewPCG(3, 4))
	for i, p := range b.Params {
		length, direction := norm(b.grads[i]), make([]float64, p.Len())
		var want float64
		for j, g := range b.grads[i] {
			direction[j] = float64(g)/max(length, 1e-9) + random.NormFloat64()/math.Sqrt(float64(p.Len()))
			if j < b.options.Config.HiddenSize && i == 0 { // the padding token's lookups have no gradient, by definition
				direction[j] = 0
			}
			want += direction[j] * float64(g)
		}
		var got []float64
		if !slices.ContainsFunc([]float64{1e-2, 2e-3, 4e-4, 1e-4, 3e-5}, func(step float64) bool {
			got = append(got, b.slope(i, direction, step))
			return math.Abs(got[len(got)-1]-want) <= tolerance*length+rounding
		}) {
			t.Errorf("%s: the gradient, of length %.4g, gives a slope of %.5g, and differences give %.5g", p.Name, length, want, got)
		}
	}
}

const oddBERT = `{vocab_size: 53, hidden_size: 15, num_attention_heads: 3, intermediate_size: 19, max_position_embeddings: 13,
  type_vocab_size: 3, initializer_range: 0.25, hidden_dropout_prob: %g, attention_probs_dropout_prob: %[1]g, hidden_act: %s, num_labels: 3}`

func TestGradientsMatchFiniteDifferencesOnOddShapes(t *testing.T) {
	if testing.Short() {
		t.Skip("long arithmetic")
	}
	flat := map[int]int{data.OpenHeight: 3, data.OpenWidth: 70}
	for name, b := range map[string]*bench{
		"mlp":                   newBench(t, spec.ModelMLP, "null", 7, nil, false),
		"resnet":                newBench(t, spec.ModelResNet, "{width: 3, num_classes: 7}", 5, oddSizes, true),
		"resnet on flat images": newBench(t, spec.ModelResNet, "{width: 3, num_classes: 3}", 7, flat, false),
		"classifier":            newBench(t, spec.ModelClassifier, fmt.Sprintf(oddBERT, 0.0, "gelu_new"), 3, oddSizes, false),
		"classifier, dropout":   newBench(t, spec.ModelClassifier, fmt.Sprintf(oddBERT, 0.2, "relu"), 5, oddSizes, false),
		"bert":                  newBench(t, spec.ModelBERT, fmt.Sprintf(oddBERT, 0.0, "gelu"), 3, oddSizes, false),
		"bert, dropout":         newBench(t, spec.ModelBERT, fmt.Sprintf(oddBERT, 0.2, "gelu"), 5, oddSizes, true),
	} {
		t.Run(name, b.checkGradients)
	}
}

func TestTokensOutsideTheMaskAreAskedAboutAndNotAttendedTo(t *testing.T) {
	b := newBench(t, spec.ModelBERT, fmt.Sprintf(oddBERT, 0.0, "gelu"), 2, oddSizes, false)
	row := b.rows[0]
	copy(row.Ints(columnMask), []int32{0, 0, 0, 1, 1, 0, 1, 1, 1, 1, 0})
	copy(row.Ints(columnIDs), []int32{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11})
	copy(row.Ints(columnMaskedPositions), []int32{5, 8, 5})
	clear(b.rows[1].Ints(columnMaskedPositions))
	lossWith := func(position int, id int32) float64 {
		row.Ints(columnIDs)[position] = id
		b.pack()
		return b.loss()
	}
	before := lossWith(1, 2)
	rowLoss := b.sums[SumRowLoss]
	if lossWith(1, 30) != before || lossWith(10, 30) != before {
		t.Error("padding changed the loss")
	}
	if lossWith(5, 30) == before || b.sums[SumRowLoss] != rowLoss {
		t.Error("a masked token outside the mask must change its own loss, and no other")
	}
	b.checkGradients(t)
}

func TestBatchWithoutMaskedTokensTrainsOnlyItsOtherHead(t *testing.T) {
	b := newBench(t, spec.ModelBERT, fmt.Sprintf(oddBERT, 0.0, "gelu"), 1, oddSizes, false)
	clear(b.rows[0].Ints(columnMaskedPositions))
	b.pack()
	b.checkGradients(t)
	if b.sums[SumTokenLoss] != 0 || norm(b.grads[len(b.grads)-1]) != 0 || norm(b.grads[0]) == 0 {
		t.Errorf("the sums are %v", b.sums)
	}
}

func TestDropoutFollowsTheKeyAndIsOffInEvaluation(t *testing.T) {
	b := newBench(t, spec.ModelBERT, fmt.Sprintf(oddBERT, 0.2, "gelu"), 3, oddSizes, false)
	first, again := b.loss(), b.loss()
	b.pass.Key++
	if first != again || b.loss() == first {
		t.Error("the key does not decide what is dropped")
	}
	b.pass.Eval = true
	if plain := newBench(t, spec.ModelBERT, fmt.Sprintf(oddBERT, 0.0, "gelu"), 3, oddSizes, false); b.loss() != plain.loss() {
		t.Error("evaluation drops elements")
	}
}

func TestRecomputingChangesNothingButMemory(t *testing.T) {
	for name, config := range map[string]string{spec.ModelResNet: "{width: 3}", spec.ModelBERT: "{vocab_size: 53, hidden_size: 16, num_hidden_layers: 6}"} {
		kept := newBench(t, name, config, 3, oddSizes, false)
		recomputed := newBench(t, name, config, 3, oddSizes, true)
		kept.backward()
		recomputed.backward()
		if !slices.EqualFunc(kept.grads, recomputed.grads, slices.Equal) || !slices.Equal(kept.Running.Bytes(), recomputed.Running.Bytes()) {
			t.Errorf("%s: the gradients or the running statistics differ", name)
		}
		var more, less arena.Arena
		kept.Reserve(&more)
		recomputed.Reserve(&less)
		t.Logf("%s: %d bytes, and %d", name, more.Peak, less.Peak)
		if less.Peak >= more.Peak {
			t.Errorf("%s: recomputing saves no memory", name)
		}
	}
}
