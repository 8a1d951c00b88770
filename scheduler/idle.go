package scheduler

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"ringside/spec"
	"ringside/store"
)

// TimerUser owns the diagnoses that the server starts.
const TimerUser = "ringside"

// DiagnoseIdle queues, once in each period, a diagnosis of each kind of idle node. It gives way to any other run.
func (s *Scheduler) DiagnoseIdle(ctx context.Context, period time.Duration) error {
	return s.lead(ctx, func(tx *store.Tx) error {
		// One that was preempted, or lost a node to another run, would wait for nodes that are no longer idle.
		queued, err := tx.Runs(store.RunFilter{States: []spec.State{spec.Queued}})
		for i := 0; i < len(queued) && err == nil; i++ {
			if run := &queued[i]; run.UserName == TimerUser && run.Kind == spec.KindDiagnose && (run.Attempt > 0 || tx.Now > run.CreatedAt.Add(time.Minute)) {
				err = cancel(tx, run, "its nodes are no longer idle")
			}
		}
		if err != nil {
			return err
		}
		nodes, err := tx.Nodes()
		idle := map[spec.DeviceKind][]spec.Node{}
		for _, node := range nodes {
			if n := node.Describe(); n.State == spec.NodeReady && n.Connected && n.Slots > 0 && n.Free == n.Slots {
				idle[n.Device] = append(idle[n.Device], n)
			}
		}
		for _, device := range slices.Sorted(maps.Keys(idle)) {
			if err == nil && (device == spec.DeviceCPU || device == spec.DeviceCUDA) {
				err = diagnoseOnce(tx, fmt.Sprint(device, "-", tx.Now.Time().Truncate(period).UnixMilli()), idle[device])
			}
		}
		return err
	})
}

func diagnoseOnce(tx *store.Tx, key string, nodes []spec.Node) error {
	if _, err := tx.RunByRequestKey(TimerUser, key); !errors.Is(err, store.ErrNotFound) {
		return err
	}
	doc, err := spec.Parse([]byte("{kind: diagnose, name: idle nodes, priority: -1000000, preemptible: true, grace: 2s, diagnose: {drain: true}}"),
		spec.WholeNodes(nodes[:min(len(nodes), spec.MaxDiagnosedNodes)])...)
	if err == nil {
		_, err = submit(tx, TimerUser, doc, key)
	}
	return err
}
