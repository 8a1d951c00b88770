package train

import (
	"math"

	"ringside/rank/device"
	"ringside/spec"
)

// adam is PyTorch's Adam, over a flat buffer.
type adam struct {
	kernels device.Kernels
	spec    *spec.Optimizer
	lr      float64
	m, v    device.Buffer
	updates int // a skipped step is not one
}

func newAdam(d device.Device, o *spec.Optimizer, bytes int) (*adam, error) {
	a := &adam{kernels: d, spec: o, lr: *o.LR}
	return a, allocate(d, bytes, &a.m, &a.v)
}

func (a *adam) stateBytes() int { return a.m.Len() + a.v.Len() }

func (a *adam) update(params, grads device.Buffer, pieces device.Pieces) {
	a.updates++
	beta1, beta2, t := a.spec.Betas[0], a.spec.Betas[1], float64(a.updates)
	a.kernels.Adam(device.Shard{Params: params, Grads: device.Floats(grads), M: a.m, V: a.v, Pieces: pieces}, device.Step{
		GradScale: 1, LR: float32(a.lr),
		Rate1:   float32(1 - beta1),
		Rate2:   float32(1 - beta2),
		Unbias1: float32(1 / (1 - math.Pow(beta1, t))),
		Unbias2: float32(1 / math.Sqrt(1-math.Pow(beta2, t))),
		Eps:     float32(*a.spec.Eps),
		Decay:   float32(*a.spec.WeightDecay),
	})
}
