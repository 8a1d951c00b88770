package model

import (
	"sort"

	"ringside/rank/device"
)

// The axes of a linear layer's weight.
const (
	byOutput = 0
	byInput  = 1
)

// cut says which part of a matrix or vector a rank holds. The zero value is all of it.
type cut struct{ axis, part, parts int }

// Split reports whether the ranks of a tensor-parallel group each hold a part of the tensor.
func (p Param) Split() bool { return p.cut.parts > 1 }

// Parts is the number of different parts, which is 1 for a tensor that is not split.
func (p Param) Parts() int { return max(p.cut.parts, 1) }

// Part is the tensor as another rank of the group holds it. None is larger than part 0.
func (p Param) Part(part int) Param {
	p.cut.part = part
	return p
}

// Whole is the tensor that p is a part of.
func (p Param) Whole() Param {
	p.cut = cut{}
	return p
}

// span is the part's range along the axis of its cut.
func (p Param) span() (first, count int) {
	size, c := p.Shape[p.cut.axis], p.cut
	count = size / c.parts
	first = c.part*count + min(c.part, size%c.parts)
	if c.part < size%c.parts {
		count++
	}
	return first, count
}

// WholeIndex is where the part's element i lies in the whole tensor. It rises with i.
func (p Param) WholeIndex(i int) int {
	if !p.Split() {
		return i
	}
	first, count := p.span()
	switch {
	case p.cut.axis == byInput:
		return i/count*p.Shape[byInput] + first + i%count
	case len(p.Shape) == 1:
		return first + i
	}
	return first*p.Shape[byInput] + i
}

// Within is the run of the part's elements that lie in a run of the whole tensor's.
func (p Param) Within(first, count int) (from, to int) {
	before := func(index int) int {
		return sort.Search(p.Len(), func(i int) bool { return p.WholeIndex(i) >= index })
	}
	return before(first), before(first + count)
}

// Pick returns count of the part's elements, from from on. It takes them out of run, which has the
// whole tensor's elements from first on, and which it overwrites.
func (p Param) Pick(run []float32, first, from, count int) []float32 {
	if !p.Split() {
		return run[from-first:][:count]
	}
	for i := range count {
		run[i] = run[p.WholeIndex(from+i)-first]
	}
	return run[:count]
}

// Cover is the shortest run of the whole tensor that has count of the part's elements, from from on.
func (p Param) Cover(from, count int) (first, n int) {
	if count == 0 {
		return from, 0
	}
	first = p.WholeIndex(from)
	return first, p.WholeIndex(from+count-1) + 1 - first
}

// split leaves the rank its part of a layer. Split by input, the parts' products add up to the layer's, and the bias stays whole.
func (m *Model) split(l linear, axis int) linear {
	if m.options.Parts < 2 {
		return l
	}
	c := cut{axis, m.options.Part, m.options.Parts}
	m.Params[l.weight].cut = c
	_, count := m.Params[l.weight].span()
	if axis == byInput {
		l.in = count
		return l
	}
	m.Params[l.bias].cut = c
	l.out = count
	return l
}

// Group is the ranks that hold the parts of one copy of a model.
type Group interface {
	// Sum replaces t with its sum over the ranks. As on a device, a failure is kept for later.
	Sum(t device.Tensor)
}

// sumParts replaces this rank's term of a split layer's result with the sum over its group.
func (p *Pass) sumParts(m device.Matrix) {
	if p.model.options.Parts > 1 {
		p.Group.Sum(m.Tensor)
	}
}

// carriesResidual reports whether this rank adds the residual connection's gradient to its term of a stage's input gradient.
// Every rank of the group has that gradient, and the sum of their terms must hold it once.
func (p *Pass) carriesResidual() bool { return p.model.options.Part == 0 }
