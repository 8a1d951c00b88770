//go:build !amd64

package simd

func vectorSets() []*Set { return nil }
