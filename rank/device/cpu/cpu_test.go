package cpu

import (
	"testing"

	"ringside/rank/device"
	"ringside/rank/device/cpu/simd"
	"ringside/rank/device/devicetest"
)

func TestDevice(t *testing.T) {
	for _, loops := range simd.Supported() {
		t.Run(loops.Name, func(t *testing.T) {
			devicetest.Run(t, func(*testing.T) device.Device { return newDevice(loops) })
		})
	}
}
