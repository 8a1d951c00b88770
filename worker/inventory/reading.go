package inventory

// Reading is one GPU's state at one moment.
type Reading struct {
	// Values has the quantities of telemetry that the GPU gave.
	Values map[string]float64
	Lost   bool
	// HardwareSlowdown says that its clocks are at least halved, for heat or a power brake.
	HardwareSlowdown bool
}
