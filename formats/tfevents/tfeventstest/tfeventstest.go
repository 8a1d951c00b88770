// Package tfeventstest writes TensorBoard's event files, for tests.
package tfeventstest

import (
	"encoding/binary"
	"hash/crc32"
	"math"
	"slices"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
)

// Record frames a message.
func Record(message []byte) []byte {
	length := binary.LittleEndian.AppendUint64(nil, uint64(len(message)))
	return slices.Concat(length, checksum(length), message, checksum(message))
}

func checksum(data []byte) []byte {
	crc := crc32.Checksum(data, crc32.MakeTable(crc32.Castagnoli))
	return binary.LittleEndian.AppendUint32(nil, (crc>>15|crc<<17)+0xa282ead8)
}

// Header is the record with which a writer starts a file.
func Header(at time.Time) []byte {
	return Record(slices.Concat(wallTime(at), Bytes(3, []byte("brain.Event:2"))))
}

// AddScalar is the record of one add_scalar.
func AddScalar(tag string, step int64, value float32) []byte {
	return Summary(step, Simple(tag, value))
}

// Summary is a record with Summary.Value messages.
func Summary(step int64, values ...[]byte) []byte {
	var summary []byte
	for _, value := range values {
		summary = append(summary, Bytes(1, value)...)
	}
	return Record(slices.Concat(wallTime(time.Now()), Varint(2, uint64(step)), Bytes(5, summary)))
}

// Simple is a Summary.Value with a simple_value.
func Simple(tag string, value float32) []byte {
	return protowire.AppendFixed32(protowire.AppendTag(Bytes(1, []byte(tag)), 2, protowire.Fixed32Type), math.Float32bits(value))
}

// Bytes is a field of variable length.
func Bytes(number protowire.Number, parts ...[]byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(nil, number, protowire.BytesType), slices.Concat(parts...))
}

// Varint is a field with an integer.
func Varint(number protowire.Number, value uint64) []byte {
	return protowire.AppendVarint(protowire.AppendTag(nil, number, protowire.VarintType), value)
}

func wallTime(at time.Time) []byte {
	return protowire.AppendFixed64(protowire.AppendTag(nil, 1, protowire.Fixed64Type), math.Float64bits(float64(at.UnixMicro())/1e6))
}
