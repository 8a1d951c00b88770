package rdma

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"ringside/internal/standin"
	"ringside/spec"
)

var twoGPUs = []spec.Device{{BusID: "00000000:10:00.0"}, {Index: 1, BusID: "00000000:11:00.0"}}

func describe(rails []Rail) string {
	var words []string
	for _, rail := range rails {
		word := fmt.Sprint(rail.GPU, ":")
		for _, port := range rail.Ports {
			word += strings.TrimPrefix(port.Adapter, "mlx5_")
		}
		words = append(words, word)
	}
	return strings.Join(words, " ")
}

func TestRailsAreTheAdmittedPortsNearestEachGPU(t *testing.T) {
	root := standin.NewHardware(t, 3, 12).Root // the third GPU's adapters are far from the two GPUs in use
	for hca, want := range map[string]string{
		"":                   "0:0 0:3 0:6 0:9 1:1 1:10 1:4 1:7",
		"mlx5_1":             "0:11 1:1 1:10",
		"=mlx5_0:1,mlx5_1:1": "0:0 1:1",
		"=mlx5_0:2,mlx5_1":   "1:1",
		"^=mlx5_0,mlx5_10":   "0:3 0:6 0:9 1:1 1:4 1:7",
		"=mlx5_2,mlx5_5":     "0:2 1:5",
	} {
		if got := describe(Rails(root, twoGPUs, Admitted(Ports(root), hca))); got != want {
			t.Errorf("with NCCL_IB_HCA=%s the rails are %q, want %q", hca, got, want)
		}
	}
}

func TestAGPUThatHasLostItsAdapterMakesNoRailOfAFarOne(t *testing.T) {
	root := standin.NewHardware(t, 4, 4).Root
	threeGPUs := append(slices.Clone(twoGPUs), spec.Device{Index: 2, BusID: "00000000:12:00.0"})
	if got, want := describe(Rails(root, threeGPUs, Admitted(Ports(root), "^mlx5_2"))), "0:0 1:1"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAGPUsEFAAdaptersAreOneRail(t *testing.T) {
	root := standin.NewHardware(t, 2, 4).Root
	for _, port := range Ports(root) {
		if err := os.Symlink("../../bus/pci/drivers/efa", filepath.Join(port.device, "driver")); err != nil {
			t.Fatal(err)
		}
	}
	if got, want := describe(Rails(root, twoGPUs, Ports(root))), "0:02 1:13"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
