// Package rdma reads a node's InfiniBand, RoCE and EFA ports from sysfs, and finds those that are nearest each GPU.
package rdma

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// Port is one port of an adapter. Fields that sysfs does not provide are zero.
type Port struct {
	Adapter string // such as mlx5_0
	Number  string
	Active  bool
	Gbps    float64

	folder string
	device string // the adapter's folder among the PCI devices
}

// Name is as in mlx5_0/1.
func (p Port) Name() string { return p.Adapter + "/" + p.Number }

// Selector is how NCCL and UCX name the port.
func (p Port) Selector() string { return p.Adapter + ":" + p.Number }

// Place names the port by its PCI address, if it has one. Unlike Name, it survives a reboot that renumbers the adapters.
func (p Port) Place() string {
	if p.device == "" {
		return p.Name()
	}
	return filepath.Base(p.device) + "/" + p.Number
}

// Virtual reports whether the adapter is a virtual function that this host made, which may come and go.
func (p Port) Virtual() bool {
	_, err := os.Lstat(filepath.Join(p.device, "physfn"))
	return p.device != "" && err == nil
}

func (p Port) isEFA() bool {
	driver, _ := os.Readlink(filepath.Join(p.device, "driver")) // with none, it is not EFA's
	return filepath.Base(driver) == "efa"
}

// errorCounters are InfiniBand's, and then EFA's.
var errorCounters = []string{
	"counters/symbol_error", "counters/link_downed", "counters/link_error_recovery", "counters/port_rcv_errors",
	"counters/local_link_integrity_errors", "counters/excessive_buffer_overrun_errors",
	"hw_counters/rx_drops", "hw_counters/rdma_read_wr_err", "hw_counters/rdma_write_wr_err",
}

// Errors adds up the port's error counters, and reports whether it has any.
func (p Port) Errors() (sum float64, known bool) {
	for _, name := range errorCounters {
		if count, err := strconv.ParseUint(read(p.folder, name), 10, 64); err == nil { // each driver has only some
			sum += float64(count)
			known = true
		}
	}
	return sum, known
}

// Ports lists the RDMA ports in the sysfs under root.
//
// It does not use procfs's InfiniBandClass, which fails as a whole if one port has an
// unreadable attribute, and lacks EFA's error counters. A broken port must still be listed.
func Ports(root string) (ports []Port) {
	class := filepath.Join(root, "sys/class/infiniband")
	adapters, _ := os.ReadDir(class) // most machines have none
	for _, adapter := range adapters {
		device, _ := filepath.EvalSymlinks(filepath.Join(class, adapter.Name(), "device")) // a software adapter has none
		numbers, _ := os.ReadDir(filepath.Join(class, adapter.Name(), "ports"))
		for _, number := range numbers {
			p := Port{Adapter: adapter.Name(), Number: number.Name(), device: device, folder: filepath.Join(class, adapter.Name(), "ports", number.Name())}
			p.Active = strings.Contains(read(p.folder, "state"), "ACTIVE")  // as in "4: ACTIVE"
			_, _ = fmt.Sscanf(read(p.folder, "rate"), "%g Gb/sec", &p.Gbps) // as in "400 Gb/sec (4X NDR)"
			ports = append(ports, p)
		}
	}
	return ports
}

// Present reports whether the machine has an RDMA adapter.
func Present(root string) bool {
	adapters, _ := os.ReadDir(filepath.Join(root, "sys/class/infiniband"))
	return len(adapters) > 0
}

func read(folder, name string) string {
	text, _ := os.ReadFile(filepath.Join(folder, name)) // an unreadable attribute counts as empty
	return strings.TrimSpace(string(text))
}
