//go:build cuda

package cuda

// #include <cuda.h>
import "C"

import (
	"context"
	"fmt"
	"unsafe"

	"gorgonia.org/cu"

	"ringside/rank/device"
)

const stagingBytes = 8 << 20

// staging is the pinned host memory that every transfer goes through. It cannot be Go
// memory, because the GPU reads and writes it after a call has returned.
type staging struct {
	bytes []byte
	used  int // queued transfers own the bytes before this, until the stream is idle
}

func (s *staging) alloc() error {
	var p unsafe.Pointer
	if status := C.cuMemHostAlloc(&p, stagingBytes, 0); status != C.CUDA_SUCCESS {
		return fmt.Errorf("pin %d MiB of host memory: CUDA error %d", stagingBytes>>20, status)
	}
	s.bytes = unsafe.Slice((*byte)(p), stagingBytes)
	return nil
}

func (s *staging) free() error { return cu.MemFreeHost(unsafe.Pointer(&s.bytes[0])) }

// stage takes up to size bytes for a transfer. When none are left it waits for the earlier ones.
func (d *Device) stage(ctx context.Context, size int) ([]byte, error) {
	s := &d.staging
	if s.used == len(s.bytes) || d.err != nil {
		if err := d.Sync(ctx); err != nil {
			return nil, err
		}
	}
	part := s.bytes[s.used:min(s.used+size, len(s.bytes))]
	s.used += len(part)
	return part, nil
}

// Upload implements [device.Memory].
func (d *Device) Upload(dst device.Buffer, src []byte) {
	for to := pointer(dst.Slice(0, len(src))); len(src) > 0; {
		// The stream never waits for another rank, so this wait needs no deadline.
		part, err := d.stage(context.Background(), len(src))
		if err != nil {
			return // d.err has it
		}
		n := copy(part, src)
		d.queued("copy to the GPU", cu.MemcpyHtoDAsync(to, unsafe.Pointer(&part[0]), int64(n), d.stream.stream))
		to += cu.DevicePtr(n)
		src = src[n:]
	}
}

// Download implements [device.Memory].
func (d *Device) Download(ctx context.Context, dst []byte, src device.Buffer) error {
	for from := pointer(src.Slice(0, len(dst))); len(dst) > 0; {
		part, err := d.stage(ctx, len(dst))
		if err != nil {
			return err
		}
		d.queued("copy from the GPU", cu.MemcpyDtoHAsync(unsafe.Pointer(&part[0]), from, int64(len(part)), d.stream.stream))
		if err := d.Sync(ctx); err != nil {
			return err
		}
		n := copy(dst, part)
		from += cu.DevicePtr(n)
		dst = dst[n:]
	}
	return d.Sync(ctx)
}
