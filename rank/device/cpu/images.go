package cpu

import "ringside/rank/device"

// cover is the part of the image under a window at one position. Taps outside its rows and columns fall on padding.
type cover struct {
	place          int
	corner         int // the pixel under the first tap, were the image to reach that far
	top, bottom    int // the window's first row on the image, and the one after its last
	left, right    int // likewise for its columns
	kernelW, width int
}

func (c *cover) tap(y, x int) int   { return y*c.kernelW + x }
func (c *cover) pixel(y, x int) int { return c.corner + y*c.width + x }

func eachPlace(w device.Window, visit func(c cover)) {
	c := cover{kernelW: w.KernelW, width: w.Width}
	for image := range w.Images {
		for i := range w.OutH {
			for j := range w.OutW {
				y, x := i*w.Stride-w.PadH, j*w.Stride-w.PadW
				c.corner = (image*w.Height+y)*w.Width + x
				c.top = max(0, -y)
				c.bottom = min(w.KernelH, w.Height-y)
				c.left = max(0, -x)
				c.right = min(w.KernelW, w.Width-x)
				if c.left >= c.right || c.top >= c.bottom {
					c.top = 0
					c.bottom = 0
				}
				visit(c)
				c.place++
			}
		}
	}
}

func (k *kernels) Unfold(patches, x device.Tensor, w device.Window) {
	in := x.Bytes()
	all := patches.Bytes()
	size := w.Channels * x.Type.Size()
	patchSize := w.KernelH * w.KernelW * size
	eachPlace(w, func(c cover) {
		patch, filled := all[c.place*patchSize:][:patchSize], 0
		for y := c.top; y < c.bottom; y++ {
			at := c.tap(y, c.left) * size
			clear(patch[filled:at])
			filled = at + copy(patch[at:], in[c.pixel(y, c.left)*size:c.pixel(y, c.right)*size])
		}
		clear(patch[filled:])
	})
}

func (k *kernels) Fold(dx, patches device.Tensor, w device.Window, accumulate bool) {
	defer k.done()
	in := k.read(patches)
	out := k.write(dx, accumulate)
	patchSize := w.Patch()
	if !accumulate {
		clear(out)
	}
	eachPlace(w, func(c cover) {
		for y := c.top; y < c.bottom; y++ {
			k.add(out[c.pixel(y, c.left)*w.Channels:c.pixel(y, c.right)*w.Channels], in[c.place*patchSize+c.tap(y, c.left)*w.Channels:])
		}
	})
}

func (k *kernels) MaxPool(y device.Tensor, picks device.Buffer, x device.Tensor, w device.Window) {
	defer k.done()
	in := k.read(x)
	out := k.set(y)
	taps := k.borrow(w.Channels)
	eachPlace(w, func(c cover) {
		top := out[c.place*w.Channels:][:w.Channels]
		picked := picks.Bytes()[c.place*w.Channels:][:w.Channels]
		copy(top, in[c.pixel(c.top, c.left)*w.Channels:])
		for i := range taps {
			taps[i] = float32(c.tap(c.top, c.left))
		}
		for y := c.top; y < c.bottom; y++ {
			for x := c.left; x < c.right; x++ {
				k.loops.Greater(top, taps, in[c.pixel(y, x)*w.Channels:][:w.Channels], float32(c.tap(y, x)))
			}
		}
		for i, tap := range taps {
			picked[i] = byte(tap)
		}
	})
}

func (k *kernels) MaxPoolGrad(dx, dy device.Tensor, picks device.Buffer, w device.Window) {
	defer k.done()
	in, out := k.read(dy), k.set(dx)
	clear(out)
	var offsets [256]int // of each tap's pixel from the first's, in elements
	for tap := range w.KernelH * w.KernelW {
		offsets[tap] = (tap/w.KernelW*w.Width + tap%w.KernelW) * w.Channels
	}
	eachPlace(w, func(c cover) {
		for i, pick := range picks.Bytes()[c.place*w.Channels:][:w.Channels] {
			out[c.corner*w.Channels+offsets[pick]+i] += in[c.place*w.Channels+i]
		}
	})
}
