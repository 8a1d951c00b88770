package model

import (
	"math/rand/v2"

	"ringside/rank/train/data"
)

// Param describes one trained tensor, or a rank's part of it. Its name and shape are PyTorch's, and the whole tensor's.
type Param struct {
	Name  string
	Shape []int
	// Layer numbers the group of tensors that are used together. It never falls from one tensor to the next.
	Layer int
	// draw gives the starting value of element i.
	draw func(random *rand.Rand, i int) float32
	cut  cut
}

// Len is the number of elements that the rank holds.
func (p Param) Len() int {
	whole := data.Column{Shape: p.Shape}.Width()
	if !p.Split() {
		return whole
	}
	_, count := p.span()
	return whole / p.Shape[p.cut.axis] * count
}

// Draw sets dst to the starting values of the whole tensor's elements from first on. They do
// not depend on where a shard begins, so any number of ranks draws the same model.
func (p Param) Draw(dst []float32, first int, key uint64) {
	const run = 1024 // elements with one seed
	source := rand.NewPCG(0, 0)
	random := rand.New(source)
	for i := first - first%run; i < first+len(dst); i++ {
		if i%run == 0 {
			source.Seed(key, data.Mix(uint64(i)))
		}
		if value := p.draw(random, i); i >= first {
			dst[i-first] = value
		}
	}
}

// Reordered reports whether the tensor is a convolution's. PyTorch keeps those as
// [out, in, height, width] and we as [out, height, width, in], to match our images.
func (p Param) Reordered() bool { return len(p.Shape) == 4 }

// TorchIndex is where our element i lies in PyTorch's tensor.
func (p Param) TorchIndex(i int) int {
	if !p.Reordered() {
		return i
	}
	in, taps := p.Shape[1], p.Shape[2]*p.Shape[3]
	return (i/(in*taps)*in+i%in)*taps + i/in%taps
}

// Stat is one batch norm's running statistics: in [Model.Running], Channels
// means from First on, and then as many variances.
type Stat struct {
	Name            string // of the module
	First, Channels int
}

func (m *Model) runningCount() int {
	if len(m.Stats) == 0 {
		return 0
	}
	last := m.Stats[len(m.Stats)-1]
	return last.First + 2*last.Channels
}

// layer starts a new layer, which the tensors declared from now on belong to.
func (m *Model) layer() int {
	m.layers++
	return m.layers - 1
}

type drawer = func(*rand.Rand, int) float32

func (m *Model) param(name string, draw drawer, shape ...int) int {
	m.Params = append(m.Params, Param{Name: name, Shape: shape, Layer: m.layers - 1, draw: draw})
	return len(m.Params) - 1
}

func constant(value float32) drawer { return func(*rand.Rand, int) float32 { return value } }

func normal(deviation float64) drawer {
	return func(random *rand.Rand, _ int) float32 { return float32(random.NormFloat64() * deviation) }
}

func uniform(bound float64) drawer {
	return func(random *rand.Rand, _ int) float32 { return float32((2*random.Float64() - 1) * bound) }
}
