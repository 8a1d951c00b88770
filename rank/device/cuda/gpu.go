//go:build cuda

package cuda

// #include <cuda.h>
import "C"

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"unsafe"

	"gorgonia.org/cu"

	"ringside/rank/device"
)

var _ device.GPU = (*Device)(nil)

// Sibling implements [device.GPU].
func (*Device) Sibling(index int) (device.GPU, error) { return Open(index) }

// Reach implements [device.GPU].
func (d *Device) Reach(peer device.GPU) (bool, error) {
	other := peer.(*Device)
	what := fmt.Sprintf("let GPU %d reach GPU %d", d.info.Index, other.info.Index)
	can, err := d.gpu.CanAccessPeer(other.gpu)
	if err != nil || can == 0 {
		return false, explain(what, err)
	}
	err = other.primary.EnablePeerAccess(0)
	if errors.Is(err, cu.TooManyPeers) { // without a switch, a GPU has at most eight
		return false, nil
	}
	return err == nil, explain(what, err)
}

// FreeBytes implements [device.GPU]. An integrated GPU, which shares the host's memory, gets half of it.
func (d *Device) FreeBytes() (int, error) {
	const maxReserved = 2 << 30 // for NCCL's buffers and the libraries' kernels
	free, total, err := cu.MemInfo()
	if err != nil {
		return 0, explain("read the GPU's free memory", err)
	}
	if integrated, _ := d.gpu.Attribute(cu.Integrated); integrated != 0 {
		return int(free / 2), nil
	}
	return int(max(free-min(total/16, maxReserved), 0)), nil
}

// Free implements [device.GPU].
func (d *Device) Free(b device.Buffer) error {
	d.buffers = slices.DeleteFunc(d.buffers, func(ptr cu.DevicePtr) bool { return ptr == pointer(b) })
	return explain("free memory", cu.MemFree(pointer(b)))
}

// Pin implements [device.GPU]. The memory is freed when the process ends.
func (d *Device) Pin(size int) (device.Buffer, error) {
	var p unsafe.Pointer
	if err := driverError(C.cuMemHostAlloc(&p, C.size_t(size), 0)); err != nil {
		return device.Buffer{}, explain(fmt.Sprintf("pin %d MiB of host memory", size>>20), err)
	}
	return device.GPUBuffer(uintptr(p), size), nil // all memory is in one address space
}

// Transfer implements [device.GPU].
func (d *Device) Transfer(dst, src device.Buffer) {
	if d.err == nil {
		d.queued("copy", cu.MemcpyAsync(pointer(dst.Slice(0, src.Len())), pointer(src), int64(src.Len()), d.stream.stream))
	}
}

// Time implements [device.GPU].
func (d *Device) Time(ctx context.Context, queue func()) (float64, error) {
	return d.stream.Time(func() error {
		queue()
		return d.err
	}, func() error { return d.Sync(ctx) })
}

// overWords has a warp for each run of a pattern's words.
func overWords(count int) grid { return grid{ceilDiv(count, run), warp} }

// FillPattern implements [device.GPU].
func (d *Device) FillPattern(x device.Buffer, p device.Pattern) {
	count := x.Len() / device.Uint64.Size()
	d.kernels.launch("fill_pattern", overWords(count), x, count, run, p.Start, p.Flip)
}

// CheckPattern implements [device.GPU].
func (d *Device) CheckPattern(damage, x device.Buffer, p device.Pattern) {
	count := x.Len() / device.Uint64.Size()
	d.kernels.launch("check_pattern", overWords(count), damage.Slice(0, device.DamageBytes), x, count, run, p.Start, p.Flip)
}
