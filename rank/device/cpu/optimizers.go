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
			k.narrow(s.Working.Part(int(piece.Start), len(p)), p)
		}
		k.done()
	}
}

func (k *kernels) SGD(s device.Shard, step device.Step) {
	k.eachSpan(s, step, true, func(s span) {
		g := k.borrow(len(s.p))
		k.loops.Scale(g, s.g, step.GradScale)
		k.loops.AddScaled(g, s.p, s.decay)
		if step.Momentum != 0 {
			k.loops.AddScaled(g, s.m, step.Momentum)
			copy(s.m, g)
		}
		k.loops.AddScaled(s.p, g, -step.LR)
	})
}

func (k *kernels) Adam(s device.Shard, step device.Step) {
	k.eachSpan(s, step, true, func(s span) {
		pull, shrink := s.decay, float32(1)
		if step.Decoupled {
			pull = 0
			shrink = 1 - float32(step.LR*s.decay) // the conversion keeps any compiler from fusing the two
		}
		k.loops.Adam(s.p, s.m, s.v, s.g, step.GradScale, pull, step.Rate1, step.Rate2, shrink, step.LR*step.Unbias1, step.Unbias2, step.Eps)
	})
}

// direction is LAMB's u.
func (k *kernels) direction(s span, step device.Step) []float32 {
	u := k.borrow(len(s.p))
	k.loops.Direction(u, s.p, s.m, s.v, step.Unbias1, step.Unbias2, step.Eps, s.decay)
	return u
}

func (k *kernels) LAMBMoments(s device.Shard, step device.Step, norms device.Buffer) {
	k.eachSpan(s, step, false, func(s span) {
		k.loops.Track(s.m, s.v, s.g, step.GradScale, step.Rate1, step.Rate2)
		doubles(norms)[2*s.tensor] += k.loops.SumSquares(s.p)
		doubles(norms)[2*s.tensor+1] += k.loops.SumSquares(k.direction(s, step))
	})
}

func (k *kernels) LAMBApply(s device.Shard, step device.Step, norms device.Buffer) {
	k.eachSpan(s, step, true, func(s span) {
		rate := step.LR
		if pair := doubles(norms)[2*s.tensor:]; pair[0] != 0 && pair[1] != 0 {
			rate *= float32(math.Sqrt(pair[0] / pair[1]))
		}
		k.loops.AddScaled(s.p, k.direction(s, step), -rate)
	})
}
