//go:build !linux

package supervisor

// discardStart needs Linux.
func discardStart(string, int64) {}
