// Package data supplies training rows: from files or a generator, in an order
// that depends only on the seed and the step.
package data

import (
	"math/rand/v2"
	"slices"

	"ringside/rank/device"
)

// Sizes that a model leaves to its data. Each has one value in all columns of a
// set, and messages call it by its letter.
const (
	openRows   = -'N'
	OpenTokens = -'S'
	OpenMasked = -'P'
	OpenHeight = -'H'
	OpenWidth  = -'W'
)

// Column describes one of the tensors that a model takes. Its elements are
// float32, or int32 if it has a limit.
type Column struct {
	Name  string
	Shape []int // of one row
	// Limit is the exclusive upper bound of the integers, which are not negative. It may be an open size.
	Limit      int
	LimitName  string // what the limit is, in the user's terms
	NotAllZero bool
}

// Width is the number of elements in one row.
func (c Column) Width() int {
	width := 1
	for _, size := range c.Shape {
		width *= size
	}
	return width
}

// Resolve returns the columns with their open sizes filled in from sizes, where known.
func Resolve(columns []Column, sizes map[int]int) []Column {
	known := func(size int) int {
		if value, ok := sizes[size]; ok {
			return value
		}
		return size
	}
	resolved := slices.Clone(columns)
	for i, c := range columns {
		resolved[i].Shape = nil
		resolved[i].Limit = known(c.Limit)
		for _, size := range c.Shape {
			resolved[i].Shape = append(resolved[i].Shape, known(size))
		}
	}
	return resolved
}

// Row is where one row goes: the bytes of each column, in the columns' order.
type Row [][]byte

// NewRow makes room for a row.
func NewRow(columns []Column) Row {
	row := make(Row, len(columns))
	for i, c := range columns {
		row[i] = device.BytesOf(make([]int32, c.Width()))
	}
	return row
}

// Floats reads a column as float32.
func (r Row) Floats(column int) []float32 { return device.View[float32](r[column]) }

// Ints reads a column as int32.
func (r Row) Ints(column int) []int32 { return device.View[int32](r[column]) }

// Set is rows that can be read in any order, by one goroutine at a time.
type Set interface {
	Columns() []Column
	Rows() int
	// Read fills the columns of dst that are not nil. Every integer that it gives is in range.
	Read(dst Row, index int) error
	Close()
}

type generated struct {
	columns     []Column
	first, rows int
	seed        int64
	draw        func(Row, *rand.Rand)

	source *rand.PCG
	random *rand.Rand
	whole  Row
}

// Generate makes a set whose rows are drawn when they are read. They are a range of an endless
// sequence, starting at first. A row depends only on the seed and its index in the sequence.
func Generate(columns []Column, first, rows int, seed int64, draw func(Row, *rand.Rand)) Set {
	source := rand.NewPCG(0, 0)
	return &generated{columns: columns, first: first, rows: rows, seed: seed, draw: draw, source: source, random: rand.New(source), whole: NewRow(columns)}
}

func (s *generated) Columns() []Column { return s.columns }
func (s *generated) Rows() int         { return s.rows }
func (*generated) Close()              {}

func (s *generated) Read(dst Row, index int) error {
	s.source.Seed(uint64(s.seed), Mix(uint64(s.first+index)))
	s.draw(s.whole, s.random)
	for i, column := range s.whole {
		copy(dst[i], column)
	}
	return nil
}
