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
