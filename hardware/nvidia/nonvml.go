//go:build !linux || !cgo

package nvidia

import (
	"ringside/spec"
	"ringside/verdict"
)

// Driver needs NVML.
type Driver struct{}

// Open is nil without NVML.
func Open() *Driver { return nil }

// Close does nothing.
func (*Driver) Close() {}

// Processes finds none.
func (*Driver) Processes(spec.Device) []int { return nil }

// BusIDs lists none.
func (*Driver) BusIDs() ([]string, bool) { return nil, false }

// Read measures nothing.
func (*Driver) Read(spec.Device) verdict.GPUState { return verdict.GPUState{} }

// Route knows none.
func (*Driver) Route(_, _ spec.Device) string { return "" }

// MoveNear does nothing.
func (*Driver) MoveNear(spec.Device) {}
