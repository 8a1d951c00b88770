package cpu_test

import (
	"testing"

	"ringside/rank/device"
	"ringside/rank/device/cpu"
	"ringside/rank/device/devicetest"
)

func TestDevice(t *testing.T) {
	devicetest.Run(t, func(*testing.T) device.Device { return cpu.New() })
}
