// Package libnccl binds NCCL's C API, reads its log, and turns its errors into
// causes. It needs Linux and cgo, but neither CUDA's headers nor NCCL's: it
// declares the part of NCCL 2.18's interface that it uses, which later versions keep.
package libnccl
