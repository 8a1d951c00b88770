package diagnose

import (
	"context"
	"fmt"
	"math/rand/v2"
	"runtime"
	"time"

	"github.com/shirou/gopsutil/v4/cpu"

	"ringside/internal/version"
	"ringside/rank/device"
	"ringside/rank/session"
	"ringside/spec"
	"ringside/verdict/diagnosis"
	"ringside/wire"
)

const (
	hostSide, gpuSide = 256, 4096 // of the timed product's matrices
	productTime       = 30 * time.Millisecond
	trainingSide      = 128 // rows in the batch, and units in each layer
	trainingSteps     = 8
	learningRate      = 0.001
)

// arithmetic tests one device: a timed matrix product with a known answer, and a
// short training run whose weights must match those of devices of the same model.
type arithmetic struct {
	*session.Session
	model   string
	a, b, c device.Matrix
	// rowSums is what each row of c adds up to. Whole numbers keep it exact.
	rowSums []float64
	host    []float32

	x, y, w1, w2, pre, hidden, out, back, grad device.Matrix
	bias                                       device.Tensor
	digest                                     device.Buffer
}

func newArithmetic(s *session.Session) (*arithmetic, error) {
	t := &arithmetic{Session: s, model: modelOf(s)}
	side := hostSide
	if s.Job.Device == spec.DeviceCUDA {
		side = gpuSide
	}
	if n := s.Job.Spec.Diagnose.Matrix; n > 0 {
		side = n
	}
	const small = trainingSide * trainingSide
	memory, err := s.Device.Alloc(4 * (3*side*side + 9*small + trainingSide))
	if err != nil {
		return nil, err
	}
	// Allocate the digest separately. After an odd number of floats it would be misaligned, which faults a GPU.
	t.digest, err = s.Device.Alloc(device.Uint64.Size())
	if err != nil {
		return nil, err
	}
	free := device.Floats(memory)
	take := func(count int) (part device.Tensor) {
		part = free.Part(0, count)
		free = free.Part(count, free.Count()-count)
		return part
	}
	for _, m := range []*device.Matrix{&t.x, &t.y, &t.w1, &t.w2, &t.pre, &t.hidden, &t.out, &t.back, &t.grad} {
		*m = take(small).Matrix(trainingSide, trainingSide)
	}
	t.bias = take(trainingSide)
	for _, m := range []*device.Matrix{&t.a, &t.b, &t.c} {
		*m = take(side*side).Matrix(side, side)
	}
	t.fillFactors(side)
	return t, nil
}

// modelOf describes everything that can legitimately change the last bit of a result.
func modelOf(s *session.Session) string {
	name := s.Device.Info().Name
	if libraries, ok := s.Device.(interface{ Libraries() string }); ok {
		name += ", " + libraries.Libraries()
	} else if cores, _ := cpu.Info(); len(cores) > 0 { // otherwise only the architecture is known
		name = fmt.Sprint(cores[0].ModelName, ", ", len(cores[0].Flags), " flags")
	}
	return fmt.Sprint(name, ", ", runtime.GOARCH, ", ", version.String(), " of revision ", wire.Revision)
}

func (t *arithmetic) side() int { return len(t.rowSums) }

func (t *arithmetic) fillFactors(side int) {
	var b []float32
	t.host, b, t.rowSums = wholeFactors(side, 7)
	t.Device.Upload(t.a.Buffer, device.BytesOf(t.host))
	t.Device.Upload(t.b.Buffer, device.BytesOf(b))
}

// wholeFactors makes two square matrices of integers from -most to most, and the row sums of their product.
func wholeFactors(side, most int) (a, b []float32, rowSums []float64) {
	random, sumsOfB := rand.New(rand.NewPCG(1, 1)), make([]float64, side)
	a = make([]float32, side*side)
	b = make([]float32, side*side)
	rowSums = make([]float64, side)
	for i := range b {
		b[i] = float32(random.IntN(2*most+1) - most)
		sumsOfB[i/side] += float64(b[i])
	}
	for i := range a {
		a[i] = float32(random.IntN(2*most+1) - most)
		rowSums[i/side] += float64(a[i]) * sumsOfB[i%side]
	}
	return a, b, rowSums
}

func checkRowSums(what string, product []float32, rowSums []float64) error {
	side := len(rowSums)
	for row, want := range rowSums {
		sum := 0.0
		for _, value := range product[row*side:][:side] {
			sum += float64(value)
		}
		if sum != want {
			return wrongResult("row %d of %s adds up to %v, and should to %v", row, what, sum, want)
		}
	}
	return nil
}

func (t *arithmetic) run(ctx context.Context) (c diagnosis.Computation, err error) {
	c = diagnosis.Computation{Model: t.model, Shared: t.Job.Device == spec.DeviceCPU}
	c.GFLOPS, err = t.multiply(ctx)
	if err != nil {
		return c, err
	}
	c.Digest, err = t.train(ctx)
	return c, err
}

func (t *arithmetic) multiply(ctx context.Context) (gflops float64, err error) {
	side := t.side()
	for done, began := 0, time.Now(); done < minOperations || time.Since(began) < productTime; done++ {
		seconds, err := t.timeProduct(ctx)
		if err != nil {
			return 0, err
		}
		gflops = max(gflops, 2*float64(side*side*side)/seconds/1e9)
	}
	if err := t.Device.Download(ctx, device.BytesOf(t.host), t.c.Buffer); err != nil {
		return 0, err
	}
	return gflops, checkRowSums("a matrix product", t.host, t.rowSums)
}

func (t *arithmetic) timeProduct(ctx context.Context) (seconds float64, err error) {
	queue := func() { t.Device.MatMul(t.c, t.a, t.b, false) }
	if gpu, is := t.Device.(device.GPU); is {
		return gpu.Time(ctx, queue)
	}
	start := time.Now()
	queue()
	err = t.Device.Sync(ctx)
	return max(time.Since(start), 1).Seconds(), err
}

// train fits two layers to fixed data by gradient descent, and returns the weights' checksum.
func (t *arithmetic) train(ctx context.Context) (uint64, error) {
	d := t.Device
	random := rand.New(rand.NewPCG(2, 2))
	values := make([]float32, t.x.Count())
	for _, m := range []device.Matrix{t.x, t.y, t.w1, t.w2} {
		for i := range values {
			values[i] = (random.Float32() - 0.5) / 2
		}
		d.Upload(m.Buffer, device.BytesOf(values))
	}
	for step := range trainingSteps {
		d.MatMul(t.pre, t.x, t.w1, false)
		d.Activate(t.hidden, t.pre, t.bias, device.GELU)
		d.MatMul(t.out, t.hidden, t.w2, false)
		d.Convert(t.out.Tensor, t.y.Tensor, -1, true) // now the gradient of half the squared error
		d.MatMul(t.back, t.out, t.w2.T(), false)
		d.ActivateGrad(t.back, t.pre, t.bias, device.GELU)
		d.MatMul(t.grad, t.hidden.T(), t.out, false)
		d.Convert(t.w2.Tensor, t.grad.Tensor, -learningRate, true)
		d.MatMul(t.grad, t.x.T(), t.back, false)
		d.Convert(t.w1.Tensor, t.grad.Tensor, -learningRate, true)
		if rank := t.Job.Spec.Diagnose.InjectWrong; rank != nil && *rank == t.Job.Rank && step == trainingSteps/2 {
			d.Convert(t.w1.Part(0, 1), t.w1.Part(0, 1), 1.0001, false)
		}
	}
	d.Zero(t.digest)
	d.Checksum(t.digest, t.w1.Buffer)
	d.Checksum(t.digest, t.w2.Buffer)
	return download(ctx, d, t.digest)
}

// download waits for a device's work, and reads one word.
func download(ctx context.Context, d device.Device, word device.Buffer) (uint64, error) {
	var value [1]uint64
	err := d.Download(ctx, device.BytesOf(value[:]), word)
	return value[0], err
}
