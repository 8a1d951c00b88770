package cpu

import (
	"slices"

	"ringside/rank/device"
)

// kernels implements [device.Kernels], for operands that have been checked. Each
// works on float32: a 16-bit operand is widened into scratch space, and if it was
// changed, narrowed again by done.
type kernels struct {
	scratch [][]float32 // kept from call to call
	lent    int         // how many of them this call has
	changed []widened
}

type widened struct {
	tensor device.Tensor
	values []float32
}

func floats(b device.Buffer) []float32  { return device.View[float32](b.Bytes()) }
func doubles(b device.Buffer) []float64 { return device.View[float64](b.Bytes()) }
func ints(b device.Buffer) []int32      { return device.View[int32](b.Bytes()) }

// borrow lends n elements, of any content, until done.
func (k *kernels) borrow(n int) []float32 {
	if k.lent == len(k.scratch) {
		k.scratch = append(k.scratch, nil)
	}
	space := slices.Grow(k.scratch[k.lent][:0], n)[:n]
	k.scratch[k.lent] = space
	k.lent++
	return space
}

func (k *kernels) zeros(n int) []float32 {
	space := k.borrow(n)
	clear(space)
	return space
}

// read gives t's elements, which are nil if it is left out.
func (k *kernels) read(t device.Tensor) []float32 {
	switch {
	case t.Len() == 0:
		return nil
	case t.Type == device.Float32:
		return floats(t.Buffer)
	}
	values := k.borrow(t.Count())
	for i, bits := range device.View[uint16](t.Bytes()) {
		values[i] = t.Type.Widen(bits)
	}
	return values
}

// change gives t's elements, to be read and written.
func (k *kernels) change(t device.Tensor) []float32 {
	values := k.read(t)
	if t.Type != device.Float32 {
		k.changed = append(k.changed, widened{t, values})
	}
	return values
}

// set gives room for t's elements, all of which must be written.
func (k *kernels) set(t device.Tensor) []float32 {
	if t.Type == device.Float32 {
		return floats(t.Buffer)
	}
	values := k.borrow(t.Count())
	k.changed = append(k.changed, widened{t, values})
	return values
}

// done ends a kernel.
func (k *kernels) done() {
	for _, c := range k.changed {
		narrow(c.tensor, c.values)
	}
	k.changed, k.lent = k.changed[:0], 0
}

func narrow(dst device.Tensor, values []float32) {
	bits := device.View[uint16](dst.Bytes())
	for i, x := range values {
		bits[i] = dst.Type.Narrow(x)
	}
}

// row is row i of m, whose elements are values.
func row(values []float32, m device.Matrix, i int) []float32 { return values[i*m.Stride:][:m.Cols] }

func add(dst, src []float32) {
	for i, x := range src {
		dst[i] += x
	}
}
