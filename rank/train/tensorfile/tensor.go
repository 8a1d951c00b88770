package tensorfile

import (
	"encoding/binary"
	"math"

	"github.com/nlpodyssey/safetensors"
	"github.com/x448/float16"
)

// Tensor is one tensor of an open [File]. Its elements are decoded one by one,
// since the format does not promise that they are aligned.
type Tensor struct {
	Shape []int
	view  safetensors.TensorView
}

func (t Tensor) isFloat() bool {
	switch t.view.DType() {
	case safetensors.F16, safetensors.BF16, safetensors.F32, safetensors.F64:
		return true
	default:
		return false
	}
}

// bits is element i, as the file holds it.
func (t Tensor) bits(i int) uint64 {
	switch data := t.view.Data(); t.view.DType().Size() {
	case 1:
		return uint64(data[i])
	case 2:
		return uint64(binary.LittleEndian.Uint16(data[2*i:]))
	case 4:
		return uint64(binary.LittleEndian.Uint32(data[4*i:]))
	default:
		return binary.LittleEndian.Uint64(data[8*i:])
	}
}

// Floats fills dst from a tensor of floats, starting at element first.
func (t Tensor) Floats(dst []float32, first int) {
	for i := range dst {
		switch bits := t.bits(first + i); t.view.DType() {
		case safetensors.F16:
			dst[i] = float16.Frombits(uint16(bits)).Float32()
		case safetensors.BF16:
			dst[i] = math.Float32frombits(uint32(bits) << 16)
		case safetensors.F32:
			dst[i] = math.Float32frombits(uint32(bits))
		default:
			dst[i] = float32(math.Float64frombits(bits))
		}
	}
}

// Int is element i of a tensor of integers. What int64 cannot hold becomes its greatest value.
func (t Tensor) Int(i int) int64 {
	switch bits := t.bits(i); t.view.DType() {
	case safetensors.I8:
		return int64(int8(bits))
	case safetensors.I16:
		return int64(int16(bits))
	case safetensors.I32:
		return int64(int32(bits))
	case safetensors.I64:
		return int64(bits)
	default:
		return int64(min(bits, math.MaxInt64))
	}
}
