//go:build linux && cgo

package inventory

import (
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
	"github.com/NVIDIA/go-nvml/pkg/nvml/mock"
	"github.com/NVIDIA/go-nvml/pkg/nvml/mock/dgxa100"
	"github.com/google/go-cmp/cmp"

	"ringside/spec"
)

// dgx is a machine with eight GPUs, whose UUIDs are GPU-a0 to GPU-a7. Those in lost answer no more.
func dgx(lost ...int) *mock.Interface {
	server := dgxa100.New()
	for i := range 8 {
		server.Devices[i] = gpu{Device: server.Devices[i], index: i, lost: slices.Contains(lost, i)}
	}
	return &server.Interface
}

// gpu adds what the mock draws at random or leaves out.
type gpu struct {
	nvml.Device
	index int
	lost  bool
}

func (g gpu) GetUUID() (string, nvml.Return) {
	if g.lost {
		return "", nvml.ERROR_GPU_IS_LOST
	}
	return fmt.Sprint("GPU-a", g.index), nvml.SUCCESS
}

func (g gpu) GetPciInfo() (pci nvml.PciInfo, _ nvml.Return) {
	_, _ = binary.Decode(fmt.Appendf(nil, "0000:%02x:00.0", g.index), binary.NativeEndian, pci.BusId[:12])
	return pci, nvml.SUCCESS
}

// failing is a library that does not start. Any other call panics, as the real one's would.
func failing(result nvml.Return) nvml.Interface {
	return &mock.Interface{InitFunc: func() nvml.Return { return result }}
}

// discover looks at a machine with this library, value of CUDA_VISIBLE_DEVICES and files.
func discover(t *testing.T, library nvml.Interface, visible *string, options Options, files map[string]string) (Node, error) {
	t.Helper()
	m := machine{root: t.TempDir(), driver: func() (driver, *fault) { return ask(library) }}
	m.lookupEnv = func(string) (string, bool) {
		if visible == nil {
			return "", false
		}
		return *visible, true
	}
	for name, text := range files {
		_ = os.MkdirAll(filepath.Dir(filepath.Join(m.root, name)), 0o700)
		if err := os.WriteFile(filepath.Join(m.root, name), []byte(text), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	t.Setenv("PATH", filepath.Join(m.root, "usr/bin"))
	options.Executable = filepath.Join(m.root, "opt/ringside")
	return m.discover(t.Context(), options)
}

func TestGPUNodeIsDescribed(t *testing.T) {
	for _, program := range []string{"opt/ringside-cuda", "usr/bin/ringside-cuda"} {
		library := dgx()
		node, err := discover(t, library, nil, Options{Slots: 2}, map[string]string{
			"sys/devices/virtual/dmi/id/product_name": "p4d.24xlarge\n",
			program: "#!/bin/sh\n[ $1 = version ] && echo ringside-cuda 1.0.0 && echo nccl 2.27.3",
		})
		if err != nil || node.Device != spec.DeviceCUDA || node.Slots != 8 || len(node.Health) > 0 || len(library.ShutdownCalls()) != 1 {
			t.Fatalf("got %+v, %v", node, err)
		}
		handle, _ := library.DeviceGetHandleByIndex(3)
		memory, _ := handle.GetMemoryInfo()
		const model = "Mock NVIDIA A100-SXM4-40GB"
		labels := map[string]string{"instance_type": "p4d.24xlarge", "gpu_model": model, "driver_version": "550.54.15", "nccl_version": "2.27.3"}
		third := spec.Device{Index: 3, Name: model, UUID: "GPU-a3", BusID: "0000:03:00.0", MemoryBytes: int64(memory.Total)}
		if diff := cmp.Diff(labels, node.Labels) + cmp.Diff(third, node.Devices[3]); diff != "" {
			t.Error(diff)
		}
	}
}

func TestWhatANodeOffers(t *testing.T) {
	empty := dgx()
	empty.DeviceGetCountFunc = func() (int, nvml.Return) { return 0, nvml.SUCCESS }
	const program, device = "opt/ringside-cuda", "dev/nvidia0"
	cpus := fmt.Sprintf("cpu %d []", runtime.NumCPU())
	for name, c := range map[string]struct {
		library nvml.Interface
		visible *string
		options Options
		file    string
		want    string
	}{
		"no driver":             {failing(nvml.ERROR_LIBRARY_NOT_FOUND), nil, Options{}, program, cpus},
		"slots":                 {failing(nvml.ERROR_DRIVER_NOT_LOADED), nil, Options{Slots: 3}, program, "cpu 3 []"},
		"a driver and no GPU":   {empty, nil, Options{}, "dev/nvidiactl", cpus},
		"devices, no library":   {failing(nvml.ERROR_LIBRARY_NOT_FOUND), nil, Options{Slots: 3}, device, "cuda 0 [] missing-library"},
		"devices, none listed":  {empty, nil, Options{}, device, "cuda 0 [] invalid-device"},
		"driver upgraded":       {failing(nvml.ERROR_LIB_RM_VERSION_MISMATCH), nil, Options{}, program, "cuda 0 [] driver-mismatch"},
		"one GPU lost":          {dgx(5), nil, Options{}, program, "cuda 0 [] invalid-device"},
		"hidden on purpose":     {failing(nvml.ERROR_UNKNOWN), new(""), Options{}, device, cpus},
		"none picked":           {dgx(), nil, Options{GPUs: []int{}}, device, cpus},
		"no rank program":       {dgx(), new("1"), Options{}, device, "cuda 1 [1] missing-library"},
		"indexes and UUIDs":     {dgx(), new("6, GPU-a2,0,"), Options{}, program, "cuda 3 [6 2 0]"},
		"an index too high":     {dgx(), new("1,8,2"), Options{}, program, "cuda 1 [1] invalid-device"},
		"a repeat":              {dgx(), new("1,GPU-a1"), Options{}, program, "cuda 1 [1] invalid-device"},
		"an ambiguous UUID":     {dgx(), new("GPU-a"), Options{}, program, "cuda 0 [] invalid-device"},
		"picked":                {dgx(), new("4,5,6,7"), Options{GPUs: []int{6, 7}}, program, "cuda 2 [6 7]"},
		"picked but not usable": {dgx(), new("4,5"), Options{GPUs: []int{0}}, program, "GPU 0 is named twice, hidden"},
	} {
		t.Run(name, func(t *testing.T) {
			node, err := discover(t, c.library, c.visible, c.options, map[string]string{c.file: "#!/bin/sh\nexit 1"})
			if err != nil {
				if !strings.HasPrefix(err.Error(), c.want) {
					t.Errorf("got the error %q, want %q", err, c.want)
				}
				return
			}
			indexes := []int{}
			for _, d := range node.Devices {
				indexes = append(indexes, d.Index)
			}
			got := fmt.Sprintf("%s %d %v", node.Device, node.Slots, indexes)
			for _, finding := range node.Health {
				got += " " + finding.Code
			}
			if got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}
