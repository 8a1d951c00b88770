package model

import (
	"slices"

	"ringside/rank/device"
	"ringside/rank/train/data"
)

// Batch is the rows of one pass, packed so that one upload moves them to the device.
type Batch struct {
	Rows int
	// Global holds the denominators of the loss, for the step's global batch.
	Global Counts
	// Predictions is the number of masked tokens in these rows or, without masking, of labels.
	Predictions int

	tokens  int // that are computed
	length  int // of the longest row, rounded up
	lookups int // tokens whose embedding takes a gradient
	words   []int32
	sorting []uint64
}

// Counts is the sizes of a global batch.
type Counts struct{ Rows, Masked int }

// Loss is the global batch's, given the sums of all its passes.
func (c Counts) Loss(sums []float64) float64 {
	return sums[SumRowLoss]/float64(c.Rows) + sums[SumTokenLoss]/float64(max(c.Masked, 1))
}

// NewBatch returns room for a batch.
func (m *Model) NewBatch() *Batch { return &Batch{words: make([]int32, m.words)} }

// Pack fills b from rows. It touches neither the device nor the model, so it can run ahead of them.
func (m *Model) Pack(b *Batch, rows []data.Row) {
	b.Rows = len(rows)
	b.Predictions = len(rows)
	m.task.pack(b, rows)
}

// field is a run of a packed batch's words, each an int32 or a float32.
type field struct{ first, count int }

func (m *Model) field(count int) field {
	const alignment = 4
	f := field{m.words, count}
	m.words += (count + alignment - 1) / alignment * alignment
	return f
}

func (f field) ints(b *Batch) []int32 { return b.words[f.first:][:f.count] }

func (f field) floats(b *Batch) []float32 { return device.View[float32](device.BytesOf(f.ints(b))) }

// on is the field's first count words, on the device.
func (f field) on(p *Pass, count int) device.Buffer { return p.model.input.Part(f.first, count).Buffer }

// lookup is indexes into a table, and the same in the sorted form that their gradient needs.
type lookup struct{ index, to, from field }

func (m *Model) lookup(count int) lookup {
	return lookup{m.field(count), m.field(count), m.field(count)}
}

// sort prepares the gradient of the first count indexes, except those equal to skip. It returns how many are left.
func (l lookup) sort(b *Batch, count, skip int) int {
	b.sorting = slices.Grow(b.sorting[:0], l.index.count)
	for i, index := range l.index.ints(b)[:count] {
		if int(index) != skip {
			b.sorting = append(b.sorting, uint64(index)<<32|uint64(i))
		}
	}
	slices.Sort(b.sorting)
	to, from := l.to.ints(b), l.from.ints(b)
	for i, pair := range b.sorting {
		to[i] = int32(pair >> 32)
		from[i] = int32(uint32(pair))
	}
	return len(b.sorting)
}

func (l lookup) gather(p *Pass, y, table device.Matrix, accumulate bool) {
	p.Device.Gather(y, table, l.index.on(p, y.Rows), accumulate)
}

// scatter adds dy's rows to the rows of dTable that they came from. The count is what sort returned.
func (l lookup) scatter(p *Pass, dTable, dy device.Matrix, count int) {
	p.Device.ScatterAdd(dTable, dy, l.to.on(p, count), l.from.on(p, count))
}
