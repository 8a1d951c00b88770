package devicetest

import (
	"math"
	"slices"

	"ringside/rank/device"
)

// flat is a layout of tensors. Every other one decays, and padding follows two of them.
type flat struct {
	pieces device.Pieces
	tensor []int // of each element, or -1
}

var flatSizes = []int{1, 37, 0, 2*device.MaxPiece + 9, 64, 3}

func (b bench) flat() (f flat) {
	var pieces []device.Piece
	for tensor, size := range flatSizes {
		pieces = device.AppendPieces(pieces, tensor, len(f.tensor), size, tensor%2 == 1)
		f.tensor = slices.Concat(f.tensor, slices.Repeat([]int{tensor}, size), slices.Repeat([]int{-1}, []int{0, 5, 0, 0, 0, 2}[tensor]))
	}
	var err error
	f.pieces, err = device.UploadPieces(b.d, pieces)
	if err != nil {
		b.Fatal(err)
	}
	return f
}

// sums adds up a term for each tensor, starting from 1.
func (f flat) sums(term func(i int) float64) []float64 {
	sums := slices.Repeat([]float64{1}, len(flatSizes))
	for i, tensor := range f.tensor {
		if tensor >= 0 {
			sums[tensor] += term(i)
		}
	}
	return sums
}

// update is a shard, and its content before the update.
type update struct {
	flat
	shard      device.Shard
	p, g, m, v []float64
}

var testStep = device.Step{GradScale: 0.5, LR: 0.25, Decay: 0.375, Rate1: 0.125, Rate2: 0.0625, Unbias1: 2, Unbias2: 3, Eps: 0.25}

// update makes a shard whose gradients have the given type, and whose working copy has the bench's.
func (b bench) update(grads device.DType) update {
	u, wide := update{flat: b.flat()}, b.as(device.Float32)
	n := len(u.tensor)
	u.p = wide.normal(n)
	u.g = b.as(grads).normal(n)
	u.m = wide.normal(n)
	u.v = fill(n, func(int) float64 { return float64(b.random.Float32()) })
	u.p[0] = 0 // a whole tensor, as a bias starts
	u.shard = device.Shard{
		Params: wide.tensor(u.p).Buffer, M: wide.tensor(u.m).Buffer, V: wide.tensor(u.v).Buffer,
		Grads: b.as(grads).tensor(u.g), Pieces: u.pieces,
	}
	if b.kind != device.Float32 {
		u.shard.Working = b.tensor(u.p)
	}
	return u
}

func (u update) decay(i int) float64 { return 0.375 * float64(u.tensor[i]%2) }

// expect checks one of the shard's buffers, whose padding must be as it was.
func (u update) expect(b bench, what string, buffer device.Buffer, before []float64, want func(i int) float64) {
	b.Helper()
	b.expect(what, device.Floats(buffer), 3e-6, func(i int) float64 {
		if u.tensor[i] < 0 {
			return before[i]
		}
		return want(i)
	})
}

func (u update) expectParams(b bench, want func(i int) float64) {
	b.Helper()
	u.expect(b, "the parameters", u.shard.Params, u.p, want)
	if u.shard.Working.Len() > 0 {
		params := b.values(device.Floats(u.shard.Params))
		b.expect("the working copy", u.shard.Working, 0, func(i int) float64 { return b.round(params[i]) })
	}
}

// expectMoments checks both moments for a gradient, and returns Adam's direction.
func (u update) expectMoments(b bench, g func(i int) float64) func(i int) float64 {
	b.Helper()
	m := func(i int) float64 { return 0.875*u.m[i] + 0.125*g(i) }
	v := func(i int) float64 { return 0.9375*u.v[i] + 0.0625*g(i)*g(i) }
	u.expect(b, "the first moment", u.shard.M, u.m, m)
	u.expect(b, "the second moment", u.shard.V, u.v, v)
	return func(i int) float64 { return 2 * m(i) / (3*math.Sqrt(v(i)) + 0.25) }
}

func sgd(b bench) {
	for momentum, grads := range map[float64]device.DType{0: device.Float32, 0.75: b.kind} {
		u, step := b.update(grads), testStep
		step.Momentum = float32(momentum)
		u.shard.V = device.Buffer{}
		if momentum == 0 {
			u.shard.M = device.Buffer{}
		}
		b.d.SGD(u.shard, step)
		m := func(i int) float64 { return momentum*u.m[i] + 0.5*u.g[i] + u.decay(i)*u.p[i] }
		u.expect(b, "the momentum", u.shard.M, u.m, m)
		u.expectParams(b, func(i int) float64 { return u.p[i] - 0.25*m(i) })
	}
}

func adam(b bench) {
	for decoupled, grads := range map[bool]device.DType{false: b.kind, true: device.Float32} {
		u, step := b.update(grads), testStep
		step.Decoupled = decoupled
		b.d.Adam(u.shard, step)
		direction := u.expectMoments(b, func(i int) float64 { return 0.5*u.g[i] + oneIf(!decoupled)*u.decay(i)*u.p[i] })
		u.expectParams(b, func(i int) float64 { return u.p[i] - 0.25*(direction(i)+oneIf(decoupled)*u.decay(i)*u.p[i]) })
	}
}

func lamb(b bench) {
	for _, grads := range []device.DType{b.kind, device.Float32} {
		u := b.update(grads)
		norms := put(b, slices.Repeat([]float64{1}, 2*len(flatSizes)))
		b.d.LAMBMoments(u.shard, testStep, norms)
		direction := u.expectMoments(b, func(i int) float64 { return 0.5 * u.g[i] })
		u.expectParams(b, func(i int) float64 { return u.p[i] })
		change := func(i int) float64 { return direction(i) + u.decay(i)*u.p[i] }
		sums := [][]float64{u.sums(func(i int) float64 { return u.p[i] * u.p[i] }), u.sums(func(i int) float64 { return change(i) * change(i) })}
		b.expectDoubles("the norms", norms, 1e-6, fill(2*len(flatSizes), func(i int) float64 { return sums[i%2][i/2] }))

		b.d.LAMBApply(u.shard, testStep, put(b, []float64{0, 5, 9, 4, 1, 1, 1, 16, 7, 0, 4, 1}))
		ratios := []float64{1, 1.5, 1, 0.25, 1, 2}
		u.expectParams(b, func(i int) float64 { return u.p[i] - 0.25*ratios[u.tensor[i]]*change(i) })
	}
}
