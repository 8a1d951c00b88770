//go:build cuda

package cuda

import "ringside/rank/device"

// A sum is folded into wideLanes, enough to keep a GPU busy, then into
// narrowLanes, then into one. They are constants so that its bits depend on no GPU's size.
const (
	wideLanes   = 1 << 16
	narrowLanes = 1 << 8
)

// kernels implements [device.Kernels], for operands that have been checked, with kernels/kernels.cu.
type kernels struct {
	*launcher
	wide, narrow device.Buffer // float64
}

func loadKernels(d *Device) (*kernels, error) {
	l, err := newLauncher(d)
	if err != nil {
		return nil, explain("load the kernels on "+d.info.Name+" with a driver for CUDA "+DriverVersion(), err)
	}
	k := &kernels{launcher: l}
	if k.wide, err = d.Alloc(wideLanes * device.Float64.Size()); err != nil {
		return nil, err
	}
	k.narrow, err = d.Alloc(narrowLanes * device.Float64.Size())
	return k, err
}

func (k *kernels) MatMul(c, a, b device.Matrix, accumulate bool) {
	aRow, aCol := a.Strides()
	bRow, bCol := b.Strides()
	k.launch("mat_mul", c.Floats(), address(c.Buffer), address(a.Buffer), address(b.Buffer), integer(c.Cols), integer(a.Cols),
		integer(aRow), integer(aCol), integer(bRow), integer(bCol), flag(accumulate))
}

func (k *kernels) AddBias(y device.Matrix, bias device.Buffer) {
	k.launch("add_bias", y.Floats(), address(y.Buffer), address(bias), integer(y.Cols))
}

func (k *kernels) AddRows(sum device.Buffer, x device.Matrix) {
	k.launch("add_rows", x.Cols, address(sum), address(x.Buffer), integer(x.Rows))
}

func (k *kernels) CrossEntropy(losses device.Buffer, grad, logits device.Matrix, labels device.Buffer, scale float32) {
	k.launch("cross_entropy", logits.Rows, address(losses), address(grad.Buffer), address(logits.Buffer), address(labels),
		integer(logits.Cols), float(scale))
}

func (k *kernels) Sum(total, x device.Buffer)        { k.fold(total, x, false) }
func (k *kernels) SumSquares(total, x device.Buffer) { k.fold(total, x, true) }

func (k *kernels) fold(total, x device.Buffer, square bool) {
	lanes, count := k.wide, min(x.Floats(), wideLanes)
	k.launch("fold_floats", count, address(lanes), address(x), integer(x.Floats()), flag(square))
	if count > narrowLanes {
		k.launch("fold_doubles", narrowLanes, address(k.narrow), address(lanes), integer(count), flag(false))
		lanes, count = k.narrow, narrowLanes
	}
	k.launch("fold_doubles", 1, address(total), address(lanes), integer(count), flag(true))
}

func (k *kernels) CountNonfinite(counts, x, ends device.Buffer) {
	k.launch("count_nonfinite", x.Floats(), address(counts), address(x), address(ends), integer(ends.Len()/device.Int64.Size()))
}

func (k *kernels) Adam(params, grads, m, v device.Buffer, s device.AdamStep) {
	k.launch("adam", params.Floats(), address(params), address(grads), address(m), address(v),
		float(s.Rate1), float(s.Rate2), float(s.Size), float(s.Unbias2), float(s.Eps), float(s.Decay))
}
