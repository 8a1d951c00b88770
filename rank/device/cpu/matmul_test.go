package cpu

import (
	"fmt"
	"testing"

	"ringside/rank/device"
)

// BenchmarkMatMul has the three products of a layer, x·wᵀ, dy·w and dyᵀ·x, at the shapes of BERT and ResNet-18.
func BenchmarkMatMul(b *testing.B) {
	d := New()
	defer d.Close()
	matrix := func(rows, cols int) device.Matrix {
		buffer, err := d.Alloc(rows * cols * device.Float32.Size())
		if err != nil {
			b.Fatal(err)
		}
		for i := range floats(buffer) {
			floats(buffer)[i] = 1
		}
		return device.Floats(buffer).Matrix(rows, cols)
	}
	for _, shape := range [][3]int{{512, 512, 512}, {1024, 128, 512}, {160, 128, 30522}, {128, 32, 128}, {4096, 147, 64}, {1024, 576, 64}, {64, 2304, 256}, {16, 4608, 512}} {
		rows := shape[0]
		in := shape[1]
		out := shape[2]
		x := matrix(rows, in)
		w := matrix(out, in)
		y := matrix(rows, out)
		result := matrix(max(rows, out), max(in, min(rows, out)))
		for _, p := range []struct {
			name string
			a, b device.Matrix
		}{{"forward", x, w.T()}, {"input", y, w}, {"weight", y.T(), x}} {
			b.Run(fmt.Sprintf("%dx%dx%d/%s", rows, in, out, p.name), func(b *testing.B) {
				for b.Loop() {
					d.MatMul(result.Matrix(p.a.Rows, p.b.Cols), p.a, p.b, p.name == "weight")
				}
				b.ReportMetric(2*float64(rows*in*out*b.N)/float64(b.Elapsed()), "GFLOP/s")
			})
		}
	}
}
