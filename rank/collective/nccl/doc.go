// Package nccl is the transport for GPUs. It is built only with the tag cuda.
// Its subpackage libnccl is the binding; this one adds streams and deadlines.
package nccl
