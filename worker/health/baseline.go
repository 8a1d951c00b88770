package health

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"reflect"
)

const baselineFile = "baseline.json"

// baseline is the best that the node's links have been. It outlasts the worker, so that what a reboot leaves down or slow is seen.
type baseline struct {
	// Ports is by their place on PCI, and GPUs by their address there.
	Ports map[string]portBaseline `json:"ports"`
	GPUs  map[string]gpuBaseline  `json:"gpus"`
}

type portBaseline struct {
	Name string  `json:"name"`
	Gbps float64 `json:"gbps"`
}

type gpuBaseline struct {
	NVLinks   int `json:"nvlinks"`
	PCIeWidth int `json:"pcie_width"`
}

// raiseBaseline lets change add what is now seen, and returns the result. It reads the file each time, since an operator deletes that to start afresh.
func (m *Monitor) raiseBaseline(change func(baseline)) baseline {
	m.baselineFile.Lock()
	defer m.baselineFile.Unlock()
	path := filepath.Join(m.DataDir, baselineFile)
	var saved baseline
	text, _ := os.ReadFile(path) // there is none at the first start
	_ = json.Unmarshal(text, &saved)
	now := baseline{Ports: map[string]portBaseline{}, GPUs: map[string]gpuBaseline{}}
	maps.Copy(now.Ports, saved.Ports)
	maps.Copy(now.GPUs, saved.GPUs)
	change(now)
	if !reflect.DeepEqual(now, saved) {
		saveJSON(path, now)
	}
	return now
}

// saveJSON replaces a file atomically. It ignores errors, since a full disk is a finding of its own.
func saveJSON(path string, value any) {
	text, _ := json.Marshal(value) // our own types always encode
	if os.WriteFile(path+".new", text, 0o600) == nil {
		_ = os.Rename(path+".new", path)
	}
}

const adviceBaseline = " If the change is meant, delete " + baselineFile + " in the worker's data folder."
