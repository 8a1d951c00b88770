// Package series packs a series' points into blocks, and thins them for charts
// without hiding a spike or a NaN.
package series

import (
	"encoding/binary"
	"errors"
	"math"

	"ringside/spec"
)

// BlockPoints is the most points that a block holds.
const BlockPoints = 512

// Batch is points that arrived together, in the frame with number Seq.
type Batch struct {
	Seq    int64
	Points []spec.Point
}

// Block is batches in their order of arrival.
type Block []Batch

const blockVersion = 1

var errCorrupt = errors.New("a block of points is corrupt, or from a newer version")

// Encode writes a version byte and then, for each batch: its Seq less the one
// before and its length, as uvarints, and for each point its step less the one
// before, as a varint, and the bits of its value, little-endian.
func (b Block) Encode() []byte {
	data := []byte{blockVersion}
	var seq, step int64
	for _, batch := range b {
		data = binary.AppendUvarint(data, uint64(batch.Seq-seq))
		data = binary.AppendUvarint(data, uint64(len(batch.Points)))
		seq = batch.Seq
		for _, p := range batch.Points {
			data = binary.AppendVarint(data, p.Step-step)
			data = binary.LittleEndian.AppendUint64(data, math.Float64bits(float64(p.Value)))
			step = p.Step
		}
	}
	return data
}

// Decode reads what Encode wrote.
func Decode(data []byte) (Block, error) {
	const valueBytes = 8
	if len(data) == 0 || data[0] != blockVersion {
		return nil, errCorrupt
	}
	var block Block
	var seq, step int64
	points := make([]spec.Point, 0, len(data)/(1+valueBytes))
	for data = data[1:]; len(data) > 0; {
		seqDelta, n := binary.Uvarint(data)
		count, m := binary.Uvarint(data[max(n, 0):])
		if n <= 0 || m <= 0 {
			return nil, errCorrupt
		}
		data = data[n+m:]
		seq += int64(seqDelta)
		first := len(points)
		for range count {
			stepDelta, n := binary.Varint(data)
			if n <= 0 || len(data) < n+valueBytes {
				return nil, errCorrupt
			}
			step += stepDelta
			points = append(points, spec.Point{Step: step, Value: spec.Float(math.Float64frombits(binary.LittleEndian.Uint64(data[n:])))})
			data = data[n+valueBytes:]
		}
		block = append(block, Batch{Seq: seq, Points: points[first:len(points):len(points)]})
	}
	return block, nil
}

// Summary is what a chart needs of a block when the block is narrower than a pixel.
type Summary struct {
	MinStep, MaxStep  int64
	Points, Nonfinite int
	// Outline holds the points with the least and the greatest step and finite value.
	Outline Block
}

// Summarise describes a block that has at least one point.
func (b Block) Summarise() Summary {
	var points []spec.Point
	for _, batch := range b {
		points = append(points, batch.Points...)
	}
	SortByStep(points)
	last := len(points) - 1
	keep := make([]bool, len(points))
	keep[0] = true
	keep[last] = true
	keepExtremes(points, keep)
	return Summary{
		MinStep: points[0].Step, MaxStep: points[last].Step, Points: len(points), Nonfinite: countNonfinite(points),
		Outline: Block{{Seq: b[len(b)-1].Seq, Points: kept(points, keep)}},
	}
}
