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
		var sum float64
		for _, v := range k.readPiece(x, piece) {
			sum += float64(v) * float64(v)
		}
		doubles(totals)[piece.Tensor] += sum
		k.done()
	}
}

func (k *kernels) CountNonfinite(counts device.Buffer, x device.Tensor, pieces device.Pieces) {
	const exponent = 0x7f800000 // all ones in a NaN or an infinity
	for _, piece := range pieces.OnHost() {
		for _, v := range k.readPiece(x, piece) {
			if math.Float32bits(v)&exponent == exponent {
				doubles(counts)[piece.Tensor]++
			}
		}
		k.done()
	}
}

func (*kernels) Checksum(total, x device.Buffer) {
	var sum uint64
	for i, word := range device.View[uint32](x.Bytes()) {
		sum += uint64(word) * uint64(uint32(2*i+1))
	}
	device.View[uint64](total.Bytes())[0] += sum
}
