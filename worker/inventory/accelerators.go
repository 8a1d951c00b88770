package inventory

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"ringside/spec"
)

func (m machine) read(path ...string) string {
	data, _ := os.ReadFile(filepath.Join(append([]string{m.root}, path...)...)) // what cannot be read says nothing
	return strings.TrimSpace(string(data))
}

// numbered lists, in order, each number N for which the path prefix+N exists.
func (m machine) numbered(prefix string) (numbers []int) {
	prefix = filepath.Join(m.root, prefix+"*")
	paths, _ := filepath.Glob(prefix)
	for _, path := range paths {
		if n, err := strconv.Atoi(path[len(prefix)-1:]); err == nil {
			numbers = append(numbers, n)
		}
	}
	slices.Sort(numbers)
	return numbers
}

// rocmDevices lists AMD's GPUs as HIP numbers them: in the order of KFD's nodes, less those that a container was not given.
func (m machine) rocmDevices() (devices []spec.Device) {
	const topology = "sys/class/kfd/kfd/topology/nodes/"
	if !m.has("dev/kfd") {
		return nil
	}
	for _, n := range m.numbered(topology) {
		node := topology + strconv.Itoa(n)
		p := properties(m.read(node, "properties"))
		if p["simd_count"] == 0 || !m.has(fmt.Sprint("dev/dri/renderD", p["drm_render_minor"])) {
			continue
		}
		version := p["gfx_target_version"]
		place := p["location_id"]
		device := spec.Device{
			Index: len(devices), UUID: fmt.Sprintf("GPU-%016x", p["unique_id"]),
			BusID:       fmt.Sprintf("%04x:%02x:%02x.%d", p["domain"], place>>8, place>>3&0x1f, place&7),
			MemoryBytes: int64(properties(m.read(node, "mem_banks/0/properties"))["size_in_bytes"]),
		}
		device.Name = cmp.Or(m.read("sys/bus/pci/devices", device.BusID, "product_name"), fmt.Sprintf("AMD gfx%d%x%x", version/10000, version/100%100, version%100))
		devices = append(devices, device)
	}
	return devices
}

func properties(text string) map[string]uint64 {
	values := map[string]uint64{}
	for line := range strings.Lines(text) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		values[name], _ = strconv.ParseUint(value, 10, 64)
	}
	return values
}

// ascendDevices lists Huawei's NPUs, with their own addresses.
func (m machine) ascendDevices() (devices []spec.Device) {
	addresses := map[string]string{}
	for line := range strings.Lines(m.read("etc/hccn.conf")) {
		key, value, _ := strings.Cut(line, "=")
		addresses[strings.TrimSpace(key)] = strings.TrimSpace(value)
	}
	for _, n := range m.numbered("dev/davinci") {
		devices = append(devices, spec.Device{Index: n, Name: "Ascend NPU", Address: addresses[fmt.Sprint("address_", n)]})
	}
	return devices
}
