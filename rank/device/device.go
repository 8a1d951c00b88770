// Package device is what a rank computes on: memory, and a queue of work over it.
package device

import (
	"context"

	"ringside/spec"
)

// Info describes a device.
type Info struct {
	Kind  spec.DeviceKind
	Name  string
	Index int    // among the GPUs that the rank can see
	BusID string // empty for the CPU
}

// Memory allocates and moves a device's bytes. Like all work on a device, its
// operations take effect in the order of the calls, and may return before they
// have. A failure is kept, and returned by the next Download or Sync. A device
// is used by one goroutine: the one that opened it.
type Memory interface {
	Info() Info
	// Alloc returns size zeroed bytes, aligned to 64. They are freed by Close.
	Alloc(size int) (Buffer, error)
	// Upload copies src to the start of dst. The caller may reuse src at once.
	Upload(dst Buffer, src []byte)
	// Download waits for all earlier work, and copies the start of src to dst.
	Download(ctx context.Context, dst []byte, src Buffer) error
	// Copy copies src to the start of dst.
	Copy(dst, src Buffer)
	Zero(dst Buffer)
	// Sync waits for all earlier work.
	Sync(ctx context.Context) error
	Close() error
}
