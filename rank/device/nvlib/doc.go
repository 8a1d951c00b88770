// Package nvlib loads NVIDIA's libraries at run time, so that one binary works
// with whichever versions a node has, wherever it has them. It needs Linux and cgo.
package nvlib
