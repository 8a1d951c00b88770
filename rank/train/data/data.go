// Package data supplies training rows: from a file or a generator, in an order
// that depends only on the seed and the step.
package data

import (
	"math/rand/v2"

	"ringside/rank/device"
	"ringside/rank/train/tensorfile"
)

// Column describes one of the tensors that a model takes. Its elements are
// float32, or int32 if it has a limit.
type Column struct {
	Name  string
	Shape []int // of one row
	Limit int   // integers run from 0 up to but not including this
}

// Width is the number of elements in one row.
func (c Column) Width() int {
	width := 1
	for _, size := range c.Shape {
		width *= size
	}
	return width
}

// RowBytes is the size of one row.
func (c Column) RowBytes() int { return c.Width() * 4 }

// Row is where one row goes: the bytes of each column, in the columns' order.
type Row [][]byte

// Floats reads a column as float32.
func (r Row) Floats(column int) []float32 { return device.View[float32](r[column]) }

// Ints reads a column as int32.
func (r Row) Ints(column int) []int32 { return device.View[int32](r[column]) }

// Set is rows that can be read in any order.
type Set interface {
	Rows() int
	Read(dst Row, index int)
}

type fileSet struct {
	columns []Column
	tensors []tensorfile.Tensor
}

// FromFile checks that f holds the columns, with at least minRows rows and
// every integer in range. The set can be read while f is open.
func FromFile(f *tensorfile.File, columns []Column, minRows int) (Set, error) {
	s := &fileSet{columns: columns}
	for _, c := range columns {
		t, err := f.Tensor(c.Name, append([]int{tensorfile.AnySize}, c.Shape...), c.Limit > 0)
		if err != nil {
			return nil, err
		}
		s.tensors = append(s.tensors, t)
		if t.Shape[0] != s.Rows() {
			return nil, f.Bad("Give every tensor the same number of rows.",
				"has %d rows of %q and %d of %q", s.Rows(), columns[0].Name, t.Shape[0], c.Name)
		}
		if err := checkRange(f, t, c); err != nil {
			return nil, err
		}
	}
	if s.Rows() < minRows {
		return nil, f.Bad("Lower train.batch_size or the number of ranks, or add rows.",
			"has %d rows, fewer than one global batch of %d", s.Rows(), minRows)
	}
	return s, nil
}

// checkRange runs before the first step, because kernels use these integers as indexes.
func checkRange(f *tensorfile.File, t tensorfile.Tensor, c Column) error {
	if c.Limit == 0 {
		return nil
	}
	for i := range t.Shape[0] * c.Width() {
		if v := t.Int(i); v < 0 || v >= int64(c.Limit) {
			return f.Bad("Correct the data, or choose the model that it was made for.",
				"has %d in row %d of %q, and the model takes 0 to %d", v, i/c.Width(), c.Name, c.Limit-1)
		}
	}
	return nil
}

func (s *fileSet) Rows() int { return s.tensors[0].Shape[0] }

func (s *fileSet) Read(dst Row, index int) {
	for i, c := range s.columns {
		first := index * c.Width()
		if c.Limit == 0 {
			s.tensors[i].Floats(dst.Floats(i), first)
			continue
		}
		for j := range dst.Ints(i) {
			dst.Ints(i)[j] = int32(s.tensors[i].Int(first + j))
		}
	}
}

type generatedSet struct {
	rows   int
	seed   int64
	source *rand.PCG
	random *rand.Rand
	draw   func(Row, *rand.Rand)
}

// Generate makes a set whose rows are drawn when they are read. A row depends
// only on the seed and its index, so it is the same on every rank and in every epoch.
func Generate(rows int, seed int64, draw func(Row, *rand.Rand)) Set {
	source := rand.NewPCG(0, 0)
	return &generatedSet{rows: rows, seed: seed, source: source, random: rand.New(source), draw: draw}
}

func (s *generatedSet) Rows() int { return s.rows }

func (s *generatedSet) Read(dst Row, index int) {
	s.source.Seed(uint64(s.seed), mix(uint64(index)))
	s.draw(dst, s.random)
}
