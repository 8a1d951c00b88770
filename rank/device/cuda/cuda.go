//go:build cuda

package cuda

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"runtime"

	"gorgonia.org/cu"

	"ringside/rank/device"
	"ringside/spec"
)

// Device is one GPU, with one stream for its work.
type Device struct {
	device.Kernels

	gpu     cu.Device
	primary cu.CUContext
	info    device.Info
	visible int
	stream  *Stream
	staging staging
	kernels *kernels
	buffers []cu.DevicePtr
	closing []func()
	err     error // the first failure; no work is queued after it
}

// Open takes the GPU at an index among those visible. A context belongs to a
// thread, so the calling goroutine stays on its thread from then on.
func Open(index int) (*Device, error) {
	runtime.LockOSThread()
	count, err := cu.NumDevices()
	if err != nil {
		return nil, explain("count the GPUs", err)
	}
	if index >= count {
		return nil, &spec.Cause{
			Code: spec.CauseInvalidDevice,
			Evidence: fmt.Sprintf("the rank needs GPU %d, and CUDA sees %d with CUDA_VISIBLE_DEVICES=%q",
				index, count, os.Getenv("CUDA_VISIBLE_DEVICES")),
			Advice: "Leave CUDA_VISIBLE_DEVICES out of the run's env, and check that nvidia-smi lists every GPU of the node.",
		}
	}
	d := &Device{visible: count}
	if err := d.open(index); err != nil {
		return nil, explain(fmt.Sprintf("open GPU %d", index), err)
	}
	l, err := newLauncher(d)
	if err != nil {
		return nil, explain("load the kernels on "+d.info.Name+" with a driver for CUDA "+DriverVersion(), err)
	}
	d.kernels = &kernels{launcher: l}
	d.Kernels = device.Checked(d.kernels)
	return d, nil
}

func (d *Device) open(index int) (err error) {
	d.gpu, err = cu.GetDevice(index)
	if err != nil {
		return err
	}
	name, err := d.gpu.Name()
	if err != nil {
		return err
	}
	var pci [3]int
	for i, attribute := range []cu.DeviceAttribute{cu.PciDomainID, cu.PciBusID, cu.PciDeviceID} {
		pci[i], err = d.gpu.Attribute(attribute)
		if err != nil {
			return err
		}
	}
	d.info = device.Info{Kind: spec.DeviceCUDA, Name: name, Index: index, BusID: fmt.Sprintf("%04x:%02x:%02x", pci[0], pci[1], pci[2])}

	// NCCL goes through CUDA's runtime, which works in the primary context.
	d.primary, err = d.gpu.RetainPrimaryCtx()
	if err != nil {
		return err
	}
	if err := d.Bind(); err != nil {
		return err
	}
	d.stream, err = NewStream()
	if err != nil {
		return err
	}
	return d.staging.alloc()
}

// Bind permanently locks the calling goroutine to its thread, and makes the GPU current
// there. Any goroutine that calls another CUDA library needs it.
func (d *Device) Bind() error {
	runtime.LockOSThread()
	return cu.SetCurrentContext(d.primary)
}

// DriverVersion is the newest CUDA that the driver supports, such as 12.9.
func DriverVersion() string {
	v := cu.Version()
	return fmt.Sprintf("%d.%d", v/1000, v%1000/10)
}

// LeastCapability is the lowest compute capability among the visible GPUs, such as 9.0.
func LeastCapability() (string, error) {
	count, err := cu.NumDevices()
	if err != nil {
		return "", explain("count the GPUs", err)
	}
	least := math.MaxInt
	for index := range count {
		parts, err := cu.Device(index).Attributes(cu.ComputeCapabilityMajor, cu.ComputeCapabilityMinor)
		if err != nil {
			return "", explain("read a GPU's compute capability", err)
		}
		least = min(least, 10*parts[0]+parts[1])
	}
	return fmt.Sprintf("%d.%d", least/10, least%10), nil
}

// Info implements [device.Memory].
func (d *Device) Info() device.Info { return d.info }

// Visible is how many GPUs the process sees: one for each of the run's ranks on the node.
func (d *Device) Visible() int { return d.visible }

// Stream is where the device queues its work.
func (d *Device) Stream() *Stream { return d.stream }

// queued notes the outcome of a call that added work to the stream.
func (d *Device) queued(what string, err error) {
	d.stream.Queued()
	d.fail(explain(what, err))
}

// fail records err if it is the first failure.
func (d *Device) fail(err error) {
	if d.err == nil {
		d.err = err
	}
}

// Alloc implements [device.Memory]. What cannot fit is a cuda-oom cause.
func (d *Device) Alloc(size int) (device.Buffer, error) {
	if size == 0 || d.err != nil {
		return device.Buffer{}, d.err
	}
	ptr, err := cu.MemAlloc(int64(size))
	if err != nil {
		what := fmt.Sprintf("allocate %d MiB on GPU %d", size>>20, d.info.Index)
		if free, total, err := cu.MemInfo(); err == nil {
			what += fmt.Sprintf(", which has %d MiB free of %d", free>>20, total>>20)
		}
		return device.Buffer{}, explain(what, err)
	}
	d.buffers = append(d.buffers, ptr)
	b := device.GPUBuffer(uintptr(ptr), size)
	d.Zero(b)
	return b, d.err
}

func pointer(b device.Buffer) cu.DevicePtr { return cu.DevicePtr(b.Addr()) }

// Copy implements [device.Memory].
func (d *Device) Copy(dst, src device.Buffer) {
	dst = dst.Slice(0, src.Len())
	if dst.Len() > 0 && dst != src && d.err == nil {
		d.queued("copy on the GPU", cu.MemcpyDtoDAsync(pointer(dst), pointer(src), int64(src.Len()), d.stream.stream))
	}
}

// Zero implements [device.Memory].
func (d *Device) Zero(dst device.Buffer) {
	if dst.Len() > 0 && d.err == nil {
		d.queued("zero a buffer", cu.MemsetD8Async(pointer(dst), 0, int64(dst.Len()), d.stream.stream))
	}
}

// Sync implements [device.Memory]. It polls, since the driver's own wait cannot be cancelled.
func (d *Device) Sync(ctx context.Context) error {
	if d.err != nil {
		return d.err
	}
	for pace := NewPace(); ; pace.Pause() {
		idle, err := d.stream.Idle()
		if err != nil {
			d.err = err
			return err
		}
		if idle {
			d.staging.used = 0
			return nil
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
	}
}

// BeforeClose has Close call f first. It is for a library that also uses the GPU.
func (d *Device) BeforeClose(f func()) { d.closing = append(d.closing, f) }

// Close implements [device.Memory]. Freeing waits for every kernel on the GPU,
// so after a failure or with work unfinished it is left to the process's exit.
func (d *Device) Close() error {
	for _, f := range d.closing {
		f()
	}
	if idle, err := d.stream.Idle(); !idle || d.err != nil || openStreams.Load() > 1 {
		return cmp.Or(d.err, err)
	}
	err := d.kernels.close()
	for _, ptr := range d.buffers {
		err = errors.Join(err, cu.MemFree(ptr))
	}
	d.buffers = nil
	return errors.Join(err, d.staging.free(), d.stream.Close(), d.gpu.ReleasePrimaryCtx())
}

// Libraries names the versions on which the last bits of a result may depend.
func (*Device) Libraries() string {
	if blas, err := LoadCuBLAS(); err == nil {
		return "CUDA " + DriverVersion() + ", cuBLAS " + blas.Version
	}
	return "CUDA " + DriverVersion()
}
