package cpu

import (
	"unsafe"

	"ringside/rank/device"
	"ringside/rank/device/cpu/simd"
)

const cacheLine = 64

// kernels implements [device.Kernels], for operands that have been checked. Each
// works on float32: a 16-bit operand is widened into scratch space, and if it was
// changed, narrowed again by done.
type kernels struct {
	loops   *simd.Set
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

// borrow returns n uninitialised elements that are valid until done. They start on a cache line.
func (k *kernels) borrow(n int) []float32 {
	if k.lent == len(k.scratch) {
		k.scratch = append(k.scratch, nil)
	}
	if len(k.scratch[k.lent]) < n {
		// The margin lets batches grow a little, as they do with their rows' lengths.
		space := make([]float32, n+n/8+cacheLine/4)
		k.scratch[k.lent] = space[-uintptr(unsafe.Pointer(&space[0]))%cacheLine/4:]
	}
	k.lent++
	return k.scratch[k.lent-1][:n:n]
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
	bits := device.View[uint16](t.Bytes())
	widen := k.loops.WidenFloat16
	if t.Type == device.BFloat16 {
		widen = k.loops.WidenBFloat16
	}
	whole := len(values) &^ (simd.Lanes - 1)
	widen(values[:whole], bits)
	for i := whole; i < len(values); i++ {
		values[i] = t.Type.Widen(bits[i])
	}
	return values
}

// write returns space for t's elements. With keep it holds their values; without, the caller must write all of them.
func (k *kernels) write(t device.Tensor, keep bool) (values []float32) {
	switch {
	case t.Type == device.Float32:
		return floats(t.Buffer)
	case keep:
		values = k.read(t)
	default:
		values = k.borrow(t.Count())
	}
	k.changed = append(k.changed, widened{t, values})
	return values
}

func (k *kernels) change(t device.Tensor) []float32 { return k.write(t, true) }
func (k *kernels) set(t device.Tensor) []float32    { return k.write(t, false) }

// done ends a kernel.
func (k *kernels) done() {
	for _, c := range k.changed {
		k.narrow(c.tensor, c.values)
	}
	k.changed = k.changed[:0]
	k.lent = 0
}

func (k *kernels) narrow(dst device.Tensor, values []float32) {
	bits := device.View[uint16](dst.Bytes())
	narrow := k.loops.NarrowFloat16
	if dst.Type == device.BFloat16 {
		narrow = k.loops.NarrowBFloat16
	}
	whole := len(values) &^ (simd.Lanes - 1)
	narrow(values[:whole], bits)
	for i := whole; i < len(values); i++ {
		bits[i] = dst.Type.Narrow(values[i])
	}
}

// row is row i of m, whose elements are values.
func row(values []float32, m device.Matrix, i int) []float32 { return values[i*m.Stride:][:m.Cols] }

// add adds the start of x to dst.
func (k *kernels) add(dst, x []float32) { k.loops.Add(dst, dst, x[:len(dst)]) }
