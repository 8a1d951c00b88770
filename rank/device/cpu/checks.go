package cpu

import (
	"math"

	"ringside/rank/device"
)

func (*kernels) Sum(total, x device.Buffer) {
	var sum float64
	for _, v := range floats(x) {
		sum += float64(v)
	}
	doubles(total)[0] += sum
}

func (k *kernels) SumSquares(totals device.Buffer, x device.Tensor, pieces device.Pieces) {
	for _, piece := range pieces.OnHost() {
		doubles(totals)[piece.Tensor] += k.loops.SumSquares(k.readPiece(x, piece))
		k.done()
	}
}

func finite(x float64) bool { return math.Abs(x) <= math.MaxFloat64 }

func (k *kernels) CountNonfinite(counts device.Buffer, x device.Tensor, pieces device.Pieces) {
	for _, piece := range pieces.OnHost() {
		// No sum of the squares of finite float32 overflows a float64.
		if values := k.readPiece(x, piece); !finite(k.loops.SumSquares(values)) {
			for _, v := range values {
				if !finite(float64(v)) {
					doubles(counts)[piece.Tensor]++
				}
			}
		}
		k.done()
	}
}

func (k *kernels) Checksum(total, x device.Buffer) {
	device.View[uint64](total.Bytes())[0] += k.loops.Checksum(device.View[uint32](x.Bytes()))
}
