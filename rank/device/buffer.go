package device

import (
	"fmt"
	"unsafe"
)

// Buffer is a range of one device's memory. The zero value is empty.
type Buffer struct {
	host unsafe.Pointer // on the CPU
	addr uintptr        // on a GPU
	size int
}

// HostBuffer wraps bytes that the CPU device and the host transport can use.
func HostBuffer(b []byte) Buffer {
	return Buffer{host: unsafe.Pointer(unsafe.SliceData(b)), size: len(b)}
}

// GPUBuffer wraps size bytes at a GPU's address.
func GPUBuffer(addr uintptr, size int) Buffer { return Buffer{addr: addr, size: size} }

// Len is the buffer's size in bytes.
func (b Buffer) Len() int { return b.size }

// Slice is the size bytes from offset on. It panics if they reach outside b.
func (b Buffer) Slice(offset, size int) Buffer {
	if offset < 0 || size < 0 || offset+size > b.size {
		panic(fmt.Sprintf("device: bytes %d to %d are outside a buffer of %d", offset, offset+size, b.size))
	}
	switch {
	case b.host == nil:
		b.addr += uintptr(offset)
	case offset < b.size: // a pointer past the end would pin the next allocation
		b.host = unsafe.Add(b.host, offset)
	}
	b.size = size
	return b
}

// Bytes is the content of a host buffer. It panics for a GPU's.
func (b Buffer) Bytes() []byte { return unsafe.Slice((*byte)(b.host), b.size) }

// Addr is the address of a GPU's buffer.
func (b Buffer) Addr() uintptr { return b.addr }

// Number is an element that Go has a type for. Both 16-bit floats are held in uint16.
type Number interface {
	~int8 | ~uint8 | ~int16 | ~uint16 | ~int32 | ~uint32 | ~int64 | ~uint64 | ~float32 | ~float64
}

// View reads bytes, which must be aligned for T, as elements, without copying.
func View[T Number](b []byte) []T {
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(b))), len(b)/int(unsafe.Sizeof(T(0))))
}

// BytesOf reads elements as bytes, without copying.
func BytesOf[T Number](elements []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(elements))), len(elements)*int(unsafe.Sizeof(T(0))))
}
