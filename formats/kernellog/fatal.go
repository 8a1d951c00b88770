package kernellog

import "ringside/spec"

// FatalXids has the Xids that NVIDIA's catalogue always counts as fatal.
// Each has the code of the cause that it gives a run, or is empty if it has none of its own.
var FatalXids = map[int]string{
	46:  "",
	48:  spec.CauseGPUECC,
	62:  "",
	64:  spec.CauseGPUECC,
	74:  "",
	79:  spec.CauseGPUFellOffBus,
	95:  spec.CauseGPUECC,
	109: "",
	110: "",
	119: "",
	120: "",
	136: "",
	140: spec.CauseGPUECC,
	143: "",
	155: "",
	156: "",
	158: "",
}
