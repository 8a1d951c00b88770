package tensorfile

import (
	"math"

	"github.com/nlpodyssey/safetensors"

	"ringside/rank/device"
)

// Tensor is one tensor of an open [File].
type Tensor struct {
	Shape []int

	input *Input
	kind  safetensors.DType
	start int64
}

func (t *Tensor) isFloat() bool {
	switch t.kind {
	case safetensors.F16, safetensors.BF16, safetensors.F32, safetensors.F64:
		return true
	default:
		return false
	}
}

// Scratch is where elements lie between the file and their conversion. It is
// kept from read to read, so that reading does not allocate. The zero value is ready.
type Scratch struct{ words []uint64 }

// Bytes returns room for size bytes, aligned for any element.
func (s *Scratch) Bytes(size int) []byte {
	if words := (size + 7) / 8; words > len(s.words) {
		s.words = make([]uint64, words)
	}
	return device.BytesOf(s.words)[:size]
}

func (t *Tensor) read(s *Scratch, first, count int) ([]byte, error) {
	size := int(t.kind.Size())
	raw := s.Bytes(count * size)
	return raw, t.input.ReadAt(raw, t.start+int64(first*size))
}

// Floats fills dst from a tensor of floats, starting at element first.
func (t *Tensor) Floats(dst []float32, first int, s *Scratch) error {
	if t.kind == safetensors.F32 {
		return t.input.ReadAt(device.BytesOf(dst), t.start+4*int64(first))
	}
	raw, err := t.read(s, first, len(dst))
	if err != nil {
		return err
	}
	if t.kind == safetensors.F64 {
		convert(dst, device.View[float64](raw))
		return nil
	}
	half := device.Float16
	if t.kind == safetensors.BF16 {
		half = device.BFloat16
	}
	for i, bits := range device.View[uint16](raw) {
		dst[i] = half.Widen(bits)
	}
	return nil
}

// Ints fills dst from a tensor of integers, starting at element first. What int64 cannot hold becomes its greatest value.
func (t *Tensor) Ints(dst []int64, first int, s *Scratch) error {
	raw, err := t.read(s, first, len(dst))
	if err != nil {
		return err
	}
	switch t.kind {
	case safetensors.I8:
		convert(dst, device.View[int8](raw))
	case safetensors.I16:
		convert(dst, device.View[int16](raw))
	case safetensors.U16:
		convert(dst, device.View[uint16](raw))
	case safetensors.I32:
		convert(dst, device.View[int32](raw))
	case safetensors.U32:
		convert(dst, device.View[uint32](raw))
	case safetensors.I64:
		convert(dst, device.View[int64](raw))
	case safetensors.U64:
		for i, v := range device.View[uint64](raw) {
			dst[i] = int64(min(v, math.MaxInt64))
		}
	default:
		convert(dst, raw)
	}
	return nil
}

func convert[To, From device.Number](dst []To, src []From) {
	for i, v := range src {
		dst[i] = To(v)
	}
}
