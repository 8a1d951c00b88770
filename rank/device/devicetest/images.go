package devicetest

import (
	"math"

	"ringside/rank/device"
)

var windows = []device.Window{
	{Images: 1, Height: 1, Width: 1, Channels: 1, KernelH: 3, KernelW: 3, Stride: 1, PadH: 1, PadW: 1, OutH: 1, OutW: 1},
	{Images: 2, Height: 9, Width: 6, Channels: 3, KernelH: 7, KernelW: 7, Stride: 2, PadH: 3, PadW: 3, OutH: 5, OutW: 3},
	{Images: 3, Height: 4, Width: 5, Channels: 37, KernelH: 3, KernelW: 3, Stride: 1, PadH: 1, PadW: 1, OutH: 4, OutW: 5},
	{Images: 2, Height: 8, Width: 7, Channels: 16, KernelH: 3, KernelW: 3, Stride: 2, PadH: 1, PadW: 1, OutH: 4, OutW: 4},
	{Images: 2, Height: 4, Width: 3, Channels: 5, KernelH: 1, KernelW: 1, Stride: 2, OutH: 2, OutW: 2},
	{Images: 2, Height: 2, Width: 5, Channels: 4, KernelH: 2, KernelW: 3, Stride: 2, PadW: 1, OutH: 1, OutW: 3},
}

// source is the element of the images under the window, or -1 for padding.
func source(w device.Window, place, tap, channel int) int {
	y := place/w.OutW%w.OutH*w.Stride - w.PadH + tap/w.KernelW
	x := place%w.OutW*w.Stride - w.PadW + tap%w.KernelW
	if y < 0 || y >= w.Height || x < 0 || x >= w.Width {
		return -1
	}
	return ((place/(w.OutH*w.OutW)*w.Height+y)*w.Width+x)*w.Channels + channel
}

func unfoldAndFold(b bench) {
	for _, w := range windows {
		from := func(i int) int { return source(w, i/w.Patch(), i%w.Patch()/w.Channels, i%w.Channels) }
		x, patches := b.normal(w.Inputs()), b.blank(w.Places()*w.Patch())
		b.d.Unfold(patches, b.tensor(x), w)
		b.expect("the patches", patches, 0, func(i int) float64 {
			if from(i) < 0 {
				return 0
			}
			return x[from(i)]
		})
		for _, accumulate := range []bool{false, true} {
			dx, want := b.target(w.Inputs(), accumulate)
			dy := b.normal(patches.Count())
			b.d.Fold(dx, b.tensor(dy), w, accumulate)
			for i, d := range dy {
				if from(i) >= 0 {
					want[from(i)] += d
				}
			}
			b.expect("the folded patches", dx, 3e-6, func(i int) float64 { return want[i] })
		}
	}
}

func maxPool(b bench) {
	for _, w := range windows {
		n := w.Places() * w.Channels
		x := fill(w.Inputs(), func(int) float64 { return float64(b.random.IntN(9) - 7) }) // with ties, and mostly below the padding's 0
		y := b.blank(n)
		picks := put(b, make([]byte, n))
		dx := b.blank(w.Inputs())
		dy := b.normal(n)
		b.d.MaxPool(y, picks, b.tensor(x), w)
		b.d.MaxPoolGrad(dx, b.tensor(dy), picks, w)
		want := make([]float64, w.Inputs())
		b.expect("the greatest elements", y, 0, func(i int) float64 {
			best, top := 0, math.Inf(-1)
			for tap := range w.KernelH * w.KernelW {
				if at := source(w, i/w.Channels, tap, i%w.Channels); at >= 0 && x[at] > top {
					best = at
					top = x[at]
				}
			}
			want[best] += dy[i]
			return top
		})
		b.expect("the gradient", dx, 2e-6, func(i int) float64 { return want[i] })
	}
}
