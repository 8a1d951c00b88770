package scheduler

import (
	"context"
	"errors"
	"fmt"
	"time"

	"ringside/scheduler/lifecycle"
	"ringside/spec"
	"ringside/store"
)

// TimerUser owns the diagnoses that the server starts.
const TimerUser = "ringside"

const idleDiagnosis = "{kind: diagnose, name: idle nodes, priority: -1000000, preemptible: true, grace: 2s, diagnose: {drain: true}}"

// DiagnoseIdle queues, once in each period, a diagnosis of each kind of idle node. It gives way to any other run.
func (s *Scheduler) DiagnoseIdle(ctx context.Context, period time.Duration) error {
	return s.lead(ctx, func(tx *store.Tx) error {
		if err := cancelStaleDiagnoses(tx); err != nil {
			return err
		}
		idle, err := idleNodes(tx.Reader)
		if err != nil {
			return err
		}
		for _, device := range []spec.DeviceKind{spec.DeviceCPU, spec.DeviceCUDA} {
			if len(idle[device]) == 0 {
				continue
			}
			key := fmt.Sprint(device, "-", tx.Now.Time().Truncate(period).UnixMilli())
			if err := diagnoseOnce(tx, key, idle[device]); err != nil {
				return err
			}
		}
		return nil
	})
}

// cancelStaleDiagnoses cancels those that were preempted or lost a node to another run.
// They would wait for nodes that are no longer idle.
func cancelStaleDiagnoses(tx *store.Tx) error {
	queued, err := tx.Runs(store.RunFilter{States: []spec.State{spec.Queued}, Ungated: true})
	if err != nil {
		return err
	}
	for _, run := range queued {
		ours := run.UserName == TimerUser && run.Kind == spec.KindDiagnose
		stale := run.Attempt > 0 || tx.Now > run.CreatedAt.Add(time.Minute)
		if !ours || !stale {
			continue
		}
		if err := lifecycle.CancelRun(tx, &run, "its nodes are no longer idle"); err != nil {
			return err
		}
	}
	return nil
}

func idleNodes(r store.Reader) (map[spec.DeviceKind][]spec.Node, error) {
	nodes, err := r.Nodes()
	if err != nil {
		return nil, err
	}
	idle := map[spec.DeviceKind][]spec.Node{}
	for _, stored := range nodes {
		node := stored.Describe()
		if node.State == spec.NodeReady && node.Connected && node.Test == nil && node.Slots > 0 && node.Free == node.Slots && len(node.Runs) == 0 {
			idle[node.Device] = append(idle[node.Device], node)
		}
	}
	return idle, nil
}

// diagnoseOnce submits a diagnosis of the nodes, unless one has been submitted under the key.
func diagnoseOnce(tx *store.Tx, key string, nodes []spec.Node) error {
	_, err := tx.RunByRequestKey(TimerUser, key)
	if !errors.Is(err, store.ErrNotFound) {
		return err
	}
	nodes = nodes[:min(len(nodes), spec.MaxDiagnosedNodes)]
	doc, err := spec.Parse([]byte(idleDiagnosis), spec.WholeNodes(nodes)...)
	if err != nil {
		return err
	}
	_, err = submit(tx, TimerUser, doc, key)
	return err
}
