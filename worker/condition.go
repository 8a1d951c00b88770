package worker

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"time"

	"ringside/spec"
	"ringside/wire"
	"ringside/worker/health"
	"ringside/worker/inventory"
)

// watchHealth starts all that keeps the node's condition and telemetry up to date.
func (w *worker) watchHealth(ctx context.Context, options health.Options) {
	monitor := &health.Monitor{Options: options, Root: w.root, DataDir: w.folder.path, Env: w.env, Found: w.setFindings, Measured: w.setTelemetry}
	var watch *inventory.Watch
	if w.hello.Device == spec.DeviceCUDA {
		monitor.Devices, watch = w.hello.Devices, inventory.OpenWatch()
	}
	if watch != nil {
		if count, known := watch.Count(); known {
			w.setFindings("count", monitor.CountGPUs(count))
		}
		w.lookForStrangers(watch)
	}
	if monitor.Start(ctx, &w.tasks); watch != nil {
		go w.watchGPUs(ctx, watch, monitor) // not waited for: a call into a broken driver may never return
	}
}

// setFindings replaces what one source finds wrong.
func (w *worker) setFindings(source string, findings []spec.Finding) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(findings)+len(w.findings[source]) == 0 || reflect.DeepEqual(findings, w.findings[source]) {
		return
	}
	w.findings[source], w.condition = findings, wire.Condition{Health: slices.Clone(w.hello.Health)}
	for _, source := range slices.Sorted(maps.Keys(w.findings)) {
		for _, finding := range w.findings[source] {
			if w.condition.Health = append(w.condition.Health, finding); finding.Code == spec.FindingForeignProcess {
				w.condition.Withheld = append(w.condition.Withheld, *finding.Slot)
			}
		}
	}
	w.conditionChanged.raise()
}

// setTelemetry offers a sample to the session, in the place of one that it has not taken.
func (w *worker) setTelemetry(readings map[string]float64) {
	select {
	case <-w.telemetry:
	default:
	}
	w.telemetry <- readings
}

// watchGPUs makes all of the worker's later calls to NVML.
func (w *worker) watchGPUs(ctx context.Context, watch *inventory.Watch, monitor *health.Monitor) {
	defer watch.Close()
	for ticks := time.Tick(monitor.GPUInterval()); ; {
		monitor.ReadGPUs(watch.Read)
		select {
		case <-ticks:
			w.lookForStrangers(watch)
		case <-ctx.Done():
			return
		}
	}
}
