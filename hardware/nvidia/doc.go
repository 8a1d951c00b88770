// Package nvidia asks NVML about a node's GPUs, for the worker and for a diagnosis's ranks.
// It works only on Linux with cgo; elsewhere it finds no driver.
package nvidia
