package diagnose

import (
	"context"
	"math/rand/v2"
	"time"

	"ringside/rank/device"
)

// productsPerBatch keeps a GPU busy for milliseconds between two waits.
const productsPerBatch = 16

// tensorCores multiplies 16-bit matrices. It first uses small integers, which have an exact answer. Then it uses
// random fractions, which exercise every bit and draw full power, and whose product must be the same each time.
type tensorCores struct {
	gpu     device.GPU
	a, b, c device.Matrix
	words   device.Buffer // c, padded to whole words for its checksum
	sum     device.Buffer
	digest  uint64 // of the fractions' product
}

// newTensorCores sets up the test. It fails if the integer product is wrong.
func newTensorCores(ctx context.Context, gpu device.GPU, side int) (*tensorCores, error) {
	t := &tensorCores{gpu: gpu}
	var err error
	for _, m := range []*device.Matrix{&t.a, &t.b, &t.c} {
		t.words, err = gpu.Alloc((side*side + 1) / 2 * device.Uint32.Size())
		if err != nil {
			return nil, err
		}
		*m = device.Tensor{Buffer: t.words, Type: device.Float16}.Matrix(side, side)
	}
	t.sum, err = gpu.Alloc(device.Uint64.Size())
	if err != nil {
		return nil, err
	}
	if err := t.checkWholeNumbers(ctx, side); err != nil {
		return nil, err
	}
	random := rand.New(rand.NewPCG(3, 3))
	values := make([]uint16, side*side)
	for _, m := range []device.Matrix{t.a, t.b} {
		for i := range values {
			values[i] = uint16(random.Uint32())&0x83ff | 0x3400 // either sign, from 1/4 to 1/2
		}
		gpu.Upload(m.Buffer, device.BytesOf(values))
	}
	t.queueChecked(1)
	t.digest, err = download(ctx, gpu, t.sum)
	return t, err
}

// checkWholeNumbers uses factors from -2 to 2, so that even at the largest size no sum exceeds 2048, where float16 stops being exact.
func (t *tensorCores) checkWholeNumbers(ctx context.Context, side int) error {
	a, b, rowSums := wholeFactors(side, 2)
	halves := make([]uint16, side*side)
	for i, factor := range [][]float32{a, b} {
		for j, value := range factor {
			halves[j] = device.Float16.Narrow(value)
		}
		t.gpu.Upload([]device.Matrix{t.a, t.b}[i].Buffer, device.BytesOf(halves))
	}
	t.gpu.MatMul(t.c, t.a, t.b, false)
	if err := t.gpu.Download(ctx, device.BytesOf(halves), t.c.Buffer); err != nil {
		return err
	}
	for i, half := range halves {
		a[i] = device.Float16.Widen(half)
	}
	return checkRowSums("a tensor-core product", a, rowSums)
}

// queueChecked queues this many products, and leaves the sum of their checksums in t.sum.
func (t *tensorCores) queueChecked(products int) {
	t.gpu.Zero(t.sum)
	for range products {
		t.gpu.MatMul(t.c, t.a, t.b, false)
		t.gpu.Checksum(t.sum, t.words)
	}
}

// batch runs and checks a batch of products, and returns their TFLOPS. The checks lower it slightly.
func (t *tensorCores) batch(ctx context.Context) (float64, error) {
	seconds, err := t.gpu.Time(ctx, func() { t.queueChecked(productsPerBatch) })
	if err != nil {
		return 0, err
	}
	sum, err := download(ctx, t.gpu, t.sum)
	if err != nil {
		return 0, err
	}
	if sum != productsPerBatch*t.digest {
		return 0, wrongResult("the same tensor-core product gave another result when it was repeated")
	}
	side := float64(t.c.Rows)
	return productsPerBatch * 2 * side * side * side / seconds / 1e12, nil
}

// measure returns the best batch of a short period, which is long enough for the clocks to ramp up.
func (t *tensorCores) measure(ctx context.Context) (best float64, err error) {
	const moment = 100 * time.Millisecond
	for began := time.Now(); best == 0 || time.Since(began) < moment; {
		tflops, err := t.batch(ctx)
		if err != nil {
			return 0, err
		}
		best = max(best, tflops)
	}
	return best, nil
}
