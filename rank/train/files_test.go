package train

import (
	"encoding/binary"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/nlpodyssey/safetensors"

	"ringside/rank/device"
)

// tensor is one of a file that a test writes. Its values are stored as its type.
type tensor struct {
	kind   safetensors.DType
	shape  []uint64
	values []int
}

type tensors map[string]tensor

func filled(kind safetensors.DType, value func(i int) int, shape ...uint64) tensor {
	t, count := tensor{kind: kind, shape: shape}, 1
	for _, size := range shape {
		count *= int(size)
	}
	for i := range count {
		t.values = append(t.values, value(i))
	}
	return t
}

func (ts tensors) encode(t *testing.T) []byte {
	views := map[string]safetensors.TensorView{}
	for name, x := range ts {
		var raw []byte
		for _, v := range x.values {
			bits := map[safetensors.DType]uint64{
				safetensors.F32: uint64(math.Float32bits(float32(v))), safetensors.F64: math.Float64bits(float64(v)),
				safetensors.F16: uint64(device.Float16.Narrow(float32(v))), safetensors.BF16: uint64(device.BFloat16.Narrow(float32(v))),
			}
			word, isFloat := bits[x.kind]
			if !isFloat {
				word = uint64(v)
			}
			raw = append(raw, binary.LittleEndian.AppendUint64(nil, word)[:x.kind.Size()]...)
		}
		views[name] = must(safetensors.NewTensorView(x.kind, x.shape, raw))(t)
	}
	return must(safetensors.Serialize(views, nil))(t)
}

// rows is those from first up to end.
func (ts tensors) rows(first, end int) tensors {
	part := tensors{}
	for name, x := range ts {
		width := len(x.values) / int(x.shape[0])
		part[name] = tensor{x.kind, append([]uint64{uint64(end - first)}, x.shape[1:]...), x.values[first*width : end*width]}
	}
	return part
}

func (ts tensors) with(name string, x tensor) tensors {
	changed := maps.Clone(ts)
	changed[name] = x
	if x.shape == nil {
		delete(changed, name)
	}
	return changed
}

// poke changes one element.
func (ts tensors) poke(name string, i, value int) tensors {
	x := ts[name]
	x.values = slices.Clone(x.values)
	x.values[i] = value
	return ts.with(name, x)
}

// text is rows for tinyBERT, of 8 tokens of which 4 to 8 are attended to.
func text(kind safetensors.DType, rows uint64) tensors {
	return tensors{
		"input_ids":            filled(kind, func(i int) int { return i * 7 % 67 }, rows, 8),
		"input_mask":           filled(kind, func(i int) int { return min(1, max(0, 4+i/8%5-i%8)) }, rows, 8),
		"segment_ids":          filled(kind, func(i int) int { return i % 8 / 4 }, rows, 8),
		"masked_lm_positions":  filled(kind, func(i int) int { return i % 3 }, rows, 2),
		"masked_lm_ids":        filled(kind, func(i int) int { return i % 5 }, rows, 2),
		"next_sentence_labels": filled(kind, func(i int) int { return i % 2 }, rows),
	}
}

func writeFile(t *testing.T, content []byte) string {
	return filepath.Join(writeFolder(t, map[string][]byte{"file": content}), "file")
}

func writeFolder(t *testing.T, files map[string][]byte) string {
	folder := t.TempDir()
	for name, content := range files {
		if err := os.WriteFile(filepath.Join(folder, name), content, 0o644); err != nil {
			t.Fatal(err)
		}
	}
	return folder
}
