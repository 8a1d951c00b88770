// Package cpu is the device that computes on the host. Its work is done by the
// time each call returns.
package cpu

import (
	"context"
	"errors"
	"fmt"

	"github.com/shirou/gopsutil/v4/mem"
	"golang.org/x/sys/unix"

	"ringside/rank/device"
	"ringside/rank/device/cpu/simd"
	"ringside/spec"
)

// Device is the host's memory and one of its cores.
type Device struct {
	device.Kernels
	// Buffers are mapped outside Go's heap. Running out is then an error instead of a
	// crash, and their size doesn't raise the garbage collector's threshold.
	mappings [][]byte
	held     uint64
}

// New returns a device that holds no memory yet, and computes with the processor's fastest loops.
func New() *Device { return newDevice(simd.Supported()[0]) }

func newDevice(loops *simd.Set) *Device {
	return &Device{Kernels: device.Checked(&kernels{loops: loops})}
}

// Info implements [device.Memory].
func (*Device) Info() device.Info { return device.Info{Kind: spec.DeviceCPU, Name: "CPU"} }

// Alloc implements [device.Memory]. What cannot fit is a host-oom cause.
func (d *Device) Alloc(size int) (device.Buffer, error) {
	if size == 0 {
		return device.Buffer{}, nil
	}
	// Linux overcommits, and then kills the process that uses the memory. Untouched
	// pages still count as available, so also compare what this device holds with the total.
	if host, err := mem.VirtualMemory(); err == nil && (uint64(size) > host.Available || d.held+uint64(size) > host.Total) {
		return device.Buffer{}, d.outOfMemory(size, fmt.Sprintf("the node has %d MiB available of %d", host.Available>>20, host.Total>>20))
	}
	b, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		return device.Buffer{}, d.outOfMemory(size, err.Error())
	}
	preferHugePages(b)
	d.mappings = append(d.mappings, b)
	d.held += uint64(size)
	return device.HostBuffer(b), nil
}

func (d *Device) outOfMemory(size int, why string) error {
	return &spec.Cause{
		Code:     spec.CauseHostOOM,
		Evidence: fmt.Sprintf("cannot allocate %d MiB on top of this rank's %d MiB: %s", uint64(size)>>20, d.held>>20, why),
		Advice:   "Lower the message size or the batch size, or put fewer ranks on each node.",
	}
}

// Upload implements [device.Memory].
func (*Device) Upload(dst device.Buffer, src []byte) { copy(dst.Slice(0, len(src)).Bytes(), src) }

// Download implements [device.Memory].
func (*Device) Download(_ context.Context, dst []byte, src device.Buffer) error {
	copy(dst, src.Slice(0, len(dst)).Bytes())
	return nil
}

// Copy implements [device.Memory].
func (d *Device) Copy(dst, src device.Buffer) { d.Upload(dst, src.Bytes()) }

// Zero implements [device.Memory].
func (*Device) Zero(dst device.Buffer) { clear(dst.Bytes()) }

// Sync implements [device.Memory].
func (*Device) Sync(context.Context) error { return nil }

// Close implements [device.Memory].
func (d *Device) Close() error {
	var err error
	for _, b := range d.mappings {
		err = errors.Join(err, unix.Munmap(b))
	}
	d.mappings = nil
	d.held = 0
	return err
}
