package tfevents

import (
	"encoding/binary"
	"math"
	"strconv"

	"github.com/x448/float16"
	"google.golang.org/protobuf/encoding/protowire"
)

// The numbers of the fields in TensorBoard's tensor.proto and tensor_shape.proto.
const (
	tensorType    = 1
	tensorShape   = 2
	tensorContent = 4
	tensorFloats  = 5
	tensorDoubles = 6
	tensorInts    = 7
	tensorInt64s  = 10
	tensorBools   = 11
	tensorHalves  = 13
	tensorUint32s = 16
	tensorUint64s = 17

	shapeDimension = 2
	dimensionSize  = 1
)

// dataType says how a tensor holds its numbers: as raw bytes in its content, or else in a repeated field.
type dataType struct {
	bytes  int64
	field  protowire.Number
	kind   protowire.Type
	number func(bits uint64) float64
}

// dataTypes has the numeric types of TensorBoard's types.proto.
var dataTypes = [...]dataType{
	1:  {4, tensorFloats, protowire.Fixed32Type, fromFloat32},
	2:  {8, tensorDoubles, protowire.Fixed64Type, math.Float64frombits},
	3:  {4, tensorInts, protowire.VarintType, fromInteger[int32]},
	4:  {1, tensorInts, protowire.VarintType, fromInteger[uint8]},
	5:  {2, tensorInts, protowire.VarintType, fromInteger[int16]},
	6:  {1, tensorInts, protowire.VarintType, fromInteger[int8]},
	9:  {8, tensorInt64s, protowire.VarintType, fromInteger[int64]},
	10: {1, tensorBools, protowire.VarintType, fromInteger[uint8]},
	14: {2, tensorHalves, protowire.VarintType, fromBfloat16},
	17: {2, tensorInts, protowire.VarintType, fromInteger[uint16]},
	19: {2, tensorHalves, protowire.VarintType, fromFloat16},
	22: {4, tensorUint32s, protowire.VarintType, fromInteger[uint32]},
	23: {8, tensorUint64s, protowire.VarintType, fromInteger[uint64]},
}

func fromInteger[T int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64](bits uint64) float64 {
	return float64(T(bits))
}

func fromFloat32(bits uint64) float64  { return widen(math.Float32frombits(uint32(bits))) }
func fromFloat16(bits uint64) float64  { return float64(float16.Frombits(uint16(bits)).Float32()) }
func fromBfloat16(bits uint64) float64 { return float64(math.Float32frombits(uint32(bits) << 16)) }

// widen gives the shortest decimal that stands for a float32. Writers round a script's 0.1 to a
// float32 that is a little more, which would fail the check max: 0.1.
func widen(value float32) float64 {
	wide, _ := strconv.ParseFloat(strconv.FormatFloat(float64(value), 'g', -1, 32), 64) // It also reads NaN and Inf.
	return wide
}

// tensor reads a tensor that has exactly one number.
func (d *decoder) tensor(message span) (value float64, isScalar bool) {
	var elements dataType
	for f := range d.fields(message) {
		if f.number == tensorType && f.bits < uint64(len(dataTypes)) {
			elements = dataTypes[f.bits]
		}
		if f.number == tensorShape && !d.hasOneElement(f.content) {
			return 0, false
		}
	}
	if elements.number == nil {
		return 0, false
	}
	for f := range d.fields(message) {
		switch {
		case f.number == tensorContent && f.content.size() == elements.bytes:
			var padded [8]byte
			copy(padded[:], d.head(f, elements.bytes))
			return elements.number(binary.LittleEndian.Uint64(padded[:])), true
		case f.number == elements.field && f.kind == elements.kind:
			return elements.number(f.bits), true
		case f.number == elements.field && f.kind == protowire.BytesType: // The repeated field is packed.
			bits, size := consumeNumber(elements.kind, d.head(f, maxFieldHead))
			return elements.number(bits), int64(size) == f.content.size()
		}
	}
	return 0, false
}

func (d *decoder) hasOneElement(shape span) bool {
	for dimension := range d.fields(shape) {
		if dimension.number == shapeDimension && d.sizeOf(dimension.content) != 1 {
			return false
		}
	}
	return true
}

func (d *decoder) sizeOf(dimension span) uint64 {
	for f := range d.fields(dimension) {
		if f.number == dimensionSize {
			return f.bits
		}
	}
	return 0
}
