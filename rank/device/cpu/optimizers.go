package cpu

import (
	"math"

	"ringside/rank/device"
)

// span is one piece of a shard. What the shard lacks is nil.
type span struct {
	p, g, m, v []float32
	decay      float32
	tensor     int32
}

func part(b device.Buffer, piece device.Piece) []float32 {
	if b.Len() == 0 {
		return nil
	}
	return floats(b)[piece.Start:][:piece.Count]
}

func (k *kernels) readPiece(t device.Tensor, piece device.Piece) []float32 {
	return k.read(t.Part(int(piece.Start), int(piece.Count)))
}

// eachSpan visits the pieces of a shard and, with refresh, brings its working copy up to date.
func (k *kernels) eachSpan(s device.Shard, step device.Step, refresh bool, visit func(span)) {
	for _, piece := range s.Pieces.OnHost() {
		p := part(s.Params, piece)
		visit(span{
			p: p, g: k.readPiece(s.Grads, piece), m: part(s.M, piece), v: part(s.V, piece),
			decay: step.Decay * float32(piece.Decays), tensor: piece.Tensor,
		})
		if refresh && s.Working.Len() > 0 {
			narrow(s.Working.Part(int(piece.Start), len(p)), p)
		}
		k.done()
	}
}

func (k *kernels) SGD(s device.Shard, step device.Step) {
	k.eachSpan(s, step, true, func(s span) {
		for i, g := range s.g {
			if g = g*step.GradScale + s.decay*s.p[i]; step.Momentum != 0 {
				g += step.Momentum * s.m[i]
				s.m[i] = g
			}
			s.p[i] -= step.LR * g
		}
	})
}

func (s *span) track(i int, g float32, step *device.Step) {
	s.m[i] += (g - s.m[i]) * step.Rate1
	s.v[i] += (g*g - s.v[i]) * step.Rate2
}

func (s *span) direction(i int, step *device.Step) float32 {
	return s.m[i] * step.Unbias1 / (float32(math.Sqrt(float64(s.v[i])))*step.Unbias2 + step.Eps)
}

func (k *kernels) Adam(s device.Shard, step device.Step) {
	k.eachSpan(s, step, true, func(s span) {
		pull, shrink := s.decay, float32(1)
		if step.Decoupled {
			pull, shrink = 0, 1-step.LR*s.decay
		}
		for i, g := range s.g {
			s.track(i, g*step.GradScale+pull*s.p[i], &step)
			s.p[i] = s.p[i]*shrink - step.LR*s.direction(i, &step)
		}
	})
}

func (k *kernels) LAMBMoments(s device.Shard, step device.Step, norms device.Buffer) {
	k.eachSpan(s, step, false, func(s span) {
		var params, updates float64
		for i, g := range s.g {
			s.track(i, g*step.GradScale, &step)
			p, u := float64(s.p[i]), float64(s.direction(i, &step)+s.decay*s.p[i])
			params += p * p
			updates += u * u
		}
		doubles(norms)[2*s.tensor] += params
		doubles(norms)[2*s.tensor+1] += updates
	})
}

func (k *kernels) LAMBApply(s device.Shard, step device.Step, norms device.Buffer) {
	k.eachSpan(s, step, true, func(s span) {
		rate := step.LR
		if pair := doubles(norms)[2*s.tensor:]; pair[0] != 0 && pair[1] != 0 {
			rate *= float32(math.Sqrt(pair[0] / pair[1]))
		}
		for i, p := range s.p {
			s.p[i] -= rate * (s.direction(i, &step) + s.decay*p)
		}
	})
}
