//go:build !linux || !cgo

package inventory

import "ringside/spec"

func askDriver() (driver, *fault) {
	return driver{}, &fault{Finding: spec.Finding{
		Code:   spec.CauseMissingLibrary,
		Detail: "this ringside was built without cgo, so it cannot see GPUs",
		Advice: "Build it for Linux with CGO_ENABLED=1 and a C compiler; it needs no CUDA.",
	}}
}

// Watch needs NVML.
type Watch struct{}

// OpenWatch is nil without NVML.
func OpenWatch() *Watch { return nil }

// Close does nothing.
func (*Watch) Close() {}

// Processes finds none.
func (*Watch) Processes() map[int][]int { return nil }

// Count knows nothing.
func (*Watch) Count() (int, bool) { return 0, false }

// Read measures nothing.
func (*Watch) Read(spec.Device) Reading { return Reading{} }
