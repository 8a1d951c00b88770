package worker

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	"ringside/spec"
	"ringside/wire"
	"ringside/worker/inventory"
)

const strangersEvery = 5 * time.Second

// watchStrangers withholds each GPU that has a process on it while no run of ours holds it.
func (w *worker) watchStrangers(ctx context.Context, watch *inventory.Watch) {
	defer watch.Close()
	for ticks := time.Tick(strangersEvery); ; {
		select {
		case <-ticks:
			w.lookForStrangers(watch)
		case <-ctx.Done():
			return
		}
	}
}

// lookForStrangers goes by slots, because NVML's process ids mean nothing inside a container.
func (w *worker) lookForStrangers(watch *inventory.Watch) {
	ours := w.slotsInUse()
	processes := watch.Processes()
	maps.Copy(ours, w.slotsInUse())
	condition := wire.Condition{Health: slices.Clone(w.hello.Health)}
	for slot, device := range w.hello.Devices {
		if pids := processes[device.Index]; len(pids) > 0 && !ours[slot] {
			condition.Withheld = append(condition.Withheld, slot)
			condition.Health = append(condition.Health, spec.Finding{
				Code: spec.FindingForeignProcess, Detail: fmt.Sprintf("GPU %d is in use by process %d, which is not Ringside's", device.Index, pids[0]),
				Advice: "End that process. The GPU is offered again within seconds.",
			})
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if !reflect.DeepEqual(condition, w.condition) {
		w.condition = condition
		w.conditionChanged.raise()
	}
}

func (w *worker) slotsInUse() map[int]bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	slots := map[int]bool{}
	for _, s := range w.shares {
		if !s.vacated {
			maps.Copy(slots, s.slots)
		}
	}
	return slots
}
