//go:build cuda

package cuda

import (
	"unsafe"

	"ringside/rank/device"
)

// The structs in this file have the layouts of their namesakes in kernels/*.h.

type tensor struct{ address, kind uint64 }

type matrix struct {
	tensor
	rows, cols, stride int
}

type columnSlices struct {
	sums         uint64
	count, quads int
}

type scatter struct {
	to, from     uint64
	count, chunk int
}

type norm struct {
	gain, bias tensor
	stats      uint64
}

type sequences struct {
	heads, length int
	starts, keys  uint64
}

type shard struct {
	params, m, v   uint64
	grads, working tensor
	pieces         uint64
}

// address is 0 for an operand that is left out.
func address(b device.Buffer) uint64 {
	if b.Len() == 0 {
		return 0
	}
	return uint64(b.Addr())
}

func tensorOf(t device.Tensor) tensor { return tensor{address(t.Buffer), uint64(t.Type)} }

// encode writes a kernel's argument and returns its size, or 0 if no kernel takes its type.
func encode(p *parameter, arg any) int {
	switch a := arg.(type) {
	case int:
		return put(p, a)
	case uint64:
		return put(p, a)
	case uint32:
		return put(p, a)
	case float32:
		return put(p, a)
	case bool:
		return put(p, a)
	case device.Activation:
		return put(p, a)
	case device.Step:
		return put(p, a)
	case columnSlices:
		return put(p, a)
	case scatter:
		return put(p, a)
	case device.Buffer:
		return put(p, address(a))
	case device.Tensor:
		return put(p, tensorOf(a))
	case device.Matrix:
		return put(p, matrix{tensorOf(a.Tensor), a.Rows, a.Cols, a.Stride})
	case device.Norm:
		return put(p, norm{tensorOf(a.Gain), tensorOf(a.Bias), address(a.Stats)})
	case device.Sequences:
		return put(p, sequences{a.Heads, a.Length, address(a.Starts), address(a.Keys)})
	case device.Shard:
		return put(p, shard{address(a.Params), address(a.M), address(a.V), tensorOf(a.Grads), tensorOf(a.Working), address(a.Pieces.Table)})
	case device.Window:
		var fields [10]int32
		for i, field := range [...]int{a.Height, a.Width, a.Channels, a.KernelH, a.KernelW, a.Stride, a.PadH, a.PadW, a.OutH, a.OutW} {
			fields[i] = int32(field)
		}
		return put(p, fields)
	}
	return 0
}

func put[T any](p *parameter, value T) int {
	*(*T)(unsafe.Pointer(p)) = value
	return int(unsafe.Sizeof(value))
}
