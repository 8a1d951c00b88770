package cpu

import (
	"math"

	"ringside/rank/device"
)

// eachTap visits each pixel under the window at each of its places, with the
// pixel's index in the window and in the images. It leaves out the padding.
func eachTap(w device.Window, visit func(place, tap, pixel int)) {
	for place := range w.Places() {
		image, top, left := place/(w.OutH*w.OutW), place/w.OutW%w.OutH*w.Stride-w.PadH, place%w.OutW*w.Stride-w.PadW
		for y := max(top, 0); y < min(top+w.KernelH, w.Height); y++ {
			for x := max(left, 0); x < min(left+w.KernelW, w.Width); x++ {
				visit(place, (y-top)*w.KernelW+x-left, (image*w.Height+y)*w.Width+x)
			}
		}
	}
}

func (k *kernels) Unfold(patches, x device.Tensor, w device.Window) {
	in, out, pixelBytes, taps := x.Bytes(), patches.Bytes(), w.Channels*x.Type.Size(), w.KernelH*w.KernelW
	clear(out)
	eachTap(w, func(place, tap, pixel int) {
		copy(out[(place*taps+tap)*pixelBytes:], in[pixel*pixelBytes:][:pixelBytes])
	})
}

func (k *kernels) Fold(dx, patches device.Tensor, w device.Window, accumulate bool) {
	defer k.done()
	in, out, taps := k.read(patches), k.change(dx), w.KernelH*w.KernelW
	if !accumulate {
		clear(out)
	}
	eachTap(w, func(place, tap, pixel int) {
		add(out[pixel*w.Channels:], in[(place*taps+tap)*w.Channels:][:w.Channels])
	})
}

func (k *kernels) MaxPool(y device.Tensor, picks device.Buffer, x device.Tensor, w device.Window) {
	defer k.done()
	in, out, picked, last := k.read(x), k.set(y), picks.Bytes(), -1
	eachTap(w, func(place, tap, pixel int) {
		for c, v := range in[pixel*w.Channels:][:w.Channels] {
			if i := place*w.Channels + c; place != last || v > out[i] || math.IsNaN(float64(v)) {
				out[i], picked[i] = v, byte(tap)
			}
		}
		last = place
	})
}

func (k *kernels) MaxPoolGrad(dx, dy device.Tensor, picks device.Buffer, w device.Window) {
	defer k.done()
	in, out, picked := k.read(dy), k.set(dx), picks.Bytes()
	clear(out)
	eachTap(w, func(place, tap, pixel int) {
		for c, pick := range picked[place*w.Channels:][:w.Channels] {
			if pick == byte(tap) {
				out[pixel*w.Channels+c] += in[place*w.Channels+c]
			}
		}
	})
}
