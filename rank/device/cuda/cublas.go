//go:build cuda

package cuda

// #include "cublas.h"
import "C"

import (
	"errors"
	"fmt"
	"math"
	"unsafe"

	"gorgonia.org/cu"

	"ringside/rank/device"
	"ringside/rank/device/nvlib"
	"ringside/spec"
)

// The values of cuBLAS's enums that we use.
const (
	// float32Sums keeps the partial sums of a split product from being rounded to 16
	// bits. It leaves TF32 off, and tensor cores on for the 16-bit types.
	float32Sums = 16

	statusNotInitialized = 1
	statusAllocFailed    = 3
	statusArchMismatch   = 8
	statusNotSupported   = 15
)

var dataTypes = [...]C.int{device.Float32: 0, device.Float16: 2, device.BFloat16: 14}

// CuBLAS is the library, loaded.
type CuBLAS struct {
	Path    string
	Version string // as in 12.9.1

	create, destroy, setStream, setMathMode, getProperty, statusString, gemm, gemmBatch unsafe.Pointer
}

// LoadCuBLAS finds and loads the newest cuBLAS that the driver can run.
func LoadCuBLAS() (*CuBLAS, error) {
	want := nvlib.Want{File: "libcublas.so.12", Variable: "RINGSIDE_CUBLAS_LIBRARY", Install: "Install cuBLAS 12 on the node"}
	if cu.Version() >= 13000 {
		want.Older = want.File
		want.File = "libcublas.so.13"
		want.Install = "Install cuBLAS 12 or 13 on the node"
	}
	shared, err := nvlib.Open(want)
	if err != nil {
		return nil, err
	}
	l := &CuBLAS{Path: shared.Path}
	for name, function := range map[string]*unsafe.Pointer{
		"cublasCreate_v2": &l.create, "cublasDestroy_v2": &l.destroy, "cublasSetStream_v2": &l.setStream,
		"cublasSetMathMode": &l.setMathMode, "cublasGetProperty": &l.getProperty, "cublasGetStatusString": &l.statusString,
		"cublasGemmEx": &l.gemm, "cublasGemmStridedBatchedEx": &l.gemmBatch,
	} {
		*function, err = shared.Symbol(name)
		if err != nil {
			return nil, err
		}
	}
	var parts [3]C.int
	for i := range parts {
		C.get_property(l.getProperty, C.int(i), &parts[i])
	}
	l.Version = fmt.Sprintf("%d.%d.%d", parts[0], parts[1], parts[2])
	return l, nil
}

// explain describes a failed cuBLAS call, as a cause if the status has a known one. It returns nil on success.
func (l *CuBLAS) explain(what string, status C.int) error {
	if status == 0 {
		return nil
	}
	text := fmt.Sprintf("cuBLAS %s could not %s: %s", l.Version, what, C.GoString(C.status_string(l.statusString, status)))
	switch status {
	case statusAllocFailed:
		return causeOf("CUBLAS_STATUS_ALLOC_FAILED", text)
	case statusNotInitialized:
		return &spec.Cause{
			Code: spec.CauseDriverMismatch, Evidence: text,
			Advice: "Check that the driver is new enough for " + l.Path + ", and that the GPU has free memory.",
		}
	}
	return errors.New(text)
}

// blas multiplies on the device's stream. It loads cuBLAS for the first product,
// so that a node without it can still run benchmarks.
type blas struct {
	library *CuBLAS
	handle  unsafe.Pointer
}

func (b *blas) open(stream *Stream) (err error) {
	b.library, err = LoadCuBLAS()
	if err != nil {
		return err
	}
	var handle unsafe.Pointer
	status := C.call_pointer(b.library.create, unsafe.Pointer(&handle))
	if status != 0 {
		return b.library.explain("start", status)
	}
	b.handle = handle
	if status := C.set_stream(b.library.setStream, handle, stream.Handle()); status != 0 {
		return b.library.explain("start", status)
	}
	return b.library.explain("start", C.set_math_mode(b.library.setMathMode, handle, float32Sums))
}

// close waits for the whole GPU.
func (b *blas) close() error {
	if b.handle == nil {
		return nil
	}
	return b.library.explain("stop", C.call_pointer(b.library.destroy, b.handle))
}

// operand describes m to cuBLAS, which is column-major and therefore sees m's transpose.
func operand(m device.Matrix) C.operand {
	o := C.operand{address: C.uintptr_t(m.Addr()), ld: C.int(m.Stride), stride: C.longlong(m.Rows * m.Cols)}
	if m.Transposed {
		o.transposed = 1
	}
	return o
}

// MatMul asks for cᵀ = bᵀ·aᵀ.
func (k *kernels) MatMul(c, a, b device.Matrix, accumulate bool) {
	d := k.device
	if k.handle == nil && d.err == nil {
		d.fail(k.open(d.stream))
	}
	if max(c.Batch, c.Rows, a.Cols, a.Stride, b.Stride, c.Stride) > math.MaxInt32 {
		d.fail(fmt.Errorf("cuBLAS cannot %s: a side is past 2³¹", describe(c, a)))
	}
	if d.err != nil {
		return
	}
	var beta C.float
	if accumulate {
		beta = 1
	}
	var status C.int
	m, n := C.int(c.Cols), C.int(c.Rows)
	inner := C.int(a.Cols)
	kind := dataTypes[c.Type]
	if c.Batch == 1 {
		status = C.gemm(k.library.gemm, k.handle, m, n, inner, kind, operand(b), operand(a), beta, operand(c))
	} else {
		status = C.gemm_batch(k.library.gemmBatch, k.handle, m, n, inner, kind, operand(b), operand(a), beta, operand(c), C.int(c.Batch))
	}
	d.stream.Queued()
	if status == 0 {
		return
	}
	err := k.library.explain(describe(c, a), status)
	if c.Type == device.BFloat16 && (status == statusArchMismatch || status == statusNotSupported) {
		err = fmt.Errorf("%w; bf16 needs compute capability 8.0, so on %s use fp16", err, d.info.Name)
	}
	// After a fault on the GPU every call fails, and only the driver says why.
	_, fault := d.stream.Idle()
	d.fail(fault)
	d.fail(err)
}

func describe(c, a device.Matrix) string {
	return fmt.Sprintf("multiply %s matrices of %d×%d and %d×%d", c.Type, a.Rows, a.Cols, a.Cols, c.Cols)
}
