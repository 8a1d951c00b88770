package worker

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"time"

	"ringside/hardware/nvidia"
	"ringside/spec"
	"ringside/verdict"
	"ringside/wire"
	"ringside/worker/health"
)

// watchHealth starts the goroutines that update the node's condition and telemetry. It returns once each source has reported.
func (w *worker) watchHealth(ctx context.Context, options health.Options) {
	monitor := &health.Monitor{
		Options:  options,
		Root:     w.node.Root,
		DataDir:  w.node.Folder.Path,
		Env:      w.node.Env,
		Found:    w.setFindings,
		Measured: w.setTelemetry,
	}
	var driver *nvidia.Driver
	if w.hello.Device == spec.DeviceCUDA {
		monitor.Devices = w.hello.Devices
		driver = nvidia.Open()
	}
	if driver != nil {
		if ids, known := driver.BusIDs(); known {
			monitor.HostGPUs = ids
			w.setFindings("count", monitor.CountGPUs(len(ids)))
		}
	}
	w.setFindings("memlock", health.CheckMemlock(w.node.Root, w.node.RunAs != ""))
	monitor.Start(ctx, &w.tasks)
	if driver != nil {
		w.readGPUs(driver, monitor)
		go w.watchGPUs(ctx, driver, monitor) // not waited for: a call into a broken driver may never return
	}
}

// setFindings replaces what one source finds wrong.
func (w *worker) setFindings(source string, findings []spec.Finding) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(findings)+len(w.findings[source]) == 0 || reflect.DeepEqual(findings, w.findings[source]) {
		return
	}
	w.findings[source] = findings
	w.condition = wire.Condition{Health: slices.Clone(w.hello.Health), HeldBytes: w.condition.HeldBytes}
	for _, source := range slices.Sorted(maps.Keys(w.findings)) {
		for _, finding := range w.findings[source] {
			w.condition.Health = append(w.condition.Health, finding)
			if finding.Code == spec.FindingForeignProcess {
				w.condition.Withheld = append(w.condition.Withheld, *finding.Slot)
			}
		}
	}
	w.conditionChanged.Raise()
}

// setTelemetry offers a sample to the session. It replaces any sample that has not been sent.
func (w *worker) setTelemetry(readings map[string]float64) {
	select {
	case <-w.telemetry:
	default:
	}
	w.telemetry <- readings
}

func (w *worker) readGPUs(driver *nvidia.Driver, monitor *health.Monitor) {
	monitor.ReadGPUs(driver.Read)
	if !w.shareGPUs {
		w.findForeignProcesses(driver)
	}
}

// watchGPUs makes all of the worker's later calls to NVML. It closes NVML while the node is drained and idle, so that a GPU can be reset.
func (w *worker) watchGPUs(ctx context.Context, driver *nvidia.Driver, monitor *health.Monitor) {
	ticks := time.Tick(monitor.GPUInterval())
	for ctx.Err() == nil {
		select {
		case <-ticks:
		case <-w.drainChanged:
		case <-ctx.Done():
		}
		resting := ctx.Err() != nil || w.drained.Load() && len(w.slotsInUse()) == 0
		if resting && driver != nil {
			driver.Close()
			driver = nil
			monitor.RestGPUs()
		}
		if resting {
			continue
		}
		if driver == nil {
			monitor.WakeGPUs()
			driver = nvidia.Open()
		}
		if driver == nil {
			monitor.ReadGPUs(func(spec.Device) verdict.GPUState { return verdict.GPUState{} })
			continue
		}
		w.readGPUs(driver, monitor)
	}
}

func (w *worker) setDrained(drained bool) {
	if w.drained.Swap(drained) != drained {
		w.drainChanged.Raise()
	}
}
