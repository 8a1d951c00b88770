// Package arena lays out many tensors in one allocation, so that a run's memory
// needs are known before it allocates, and a step never allocates.
package arena

import "ringside/rank/device"

const (
	alignment = 256 // bytes; cuBLAS is fastest with this
	// huge is more bytes than any device has. Sizes stop growing there, and so never overflow.
	huge = 1 << 56
)

// Arena hands out memory from its start on. The zero value only measures: its
// tensors have the right sizes, and no memory behind them.
type Arena struct {
	memory device.Buffer
	used   int
	// Peak is the number of bytes needed for everything handed out so far.
	Peak int
}

// Over returns an arena that hands out memory, which a measuring pass has sized.
func Over(memory device.Buffer) *Arena { return &Arena{memory: memory} }

// Take returns a tensor whose count is the product of dims.
func (a *Arena) Take(kind device.DType, dims ...int) device.Tensor {
	size := kind.Size()
	for _, dim := range dims {
		if dim > 0 && size > huge/dim {
			size = huge
			dim = 1
		}
		size *= dim
	}
	buffer := device.GPUBuffer(0, size)
	if a.memory.Len() > 0 && size > 0 {
		buffer = a.memory.Slice(a.used, size)
	}
	a.used = min(a.used+Align(size), huge)
	a.Peak = max(a.Peak, a.used)
	return device.Tensor{Buffer: buffer, Type: kind}
}

// Inner takes bytes, and returns an arena over them. If a only measures, so does the result.
func (a *Arena) Inner(bytes int) *Arena {
	if memory := a.Take(device.Uint8, bytes); a.memory.Len() > 0 {
		return Over(memory.Buffer)
	}
	return new(Arena)
}

// Rewind reuses the memory from the start, for tensors that are not needed at the same time.
func (a *Arena) Rewind() { a.used = 0 }

// Align rounds bytes up to where the next tensor may start.
func Align(bytes int) int { return (bytes + alignment - 1) / alignment * alignment }
