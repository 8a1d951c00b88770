package scheduler

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
	"slices"
	"strings"
	"time"

	"ringside/scheduler/placement"
	"ringside/spec"
	"ringside/store"
)

// errStale abandons a plan that the cluster has moved on from. Whatever changed
// has also woken the scheduler.
var errStale = errors.New("the plan is out of date")

// place starts an attempt for each run that the plan placed, in one write.
func (s *Scheduler) place(ctx context.Context, cluster *snapshot, plan []placement.Decision) error {
	placed := slices.DeleteFunc(slices.Clone(plan), func(d placement.Decision) bool { return d.Shares == nil })
	if len(placed) == 0 {
		return nil
	}
	ports := map[int]bool{}
	for _, attempt := range cluster.attempts {
		ports[attempt.MasterPort] = true
	}
	return s.store.Write(ctx, func(tx *store.Tx) error {
		for _, d := range placed {
			if err := startAttempt(tx, d, pickPort(ports)); errors.Is(err, errStale) {
				break
			} else if err != nil {
				return fmt.Errorf("place run %d: %w", d.Run, err)
			}
		}
		return nil
	})
}

func startAttempt(tx *store.Tx, d placement.Decision, port int) error {
	run, err := tx.Run(d.Run)
	if err != nil {
		return err
	}
	master, err := recheck(tx, run, d)
	if err != nil {
		return err
	}
	run.Attempt++
	attempt := &store.Attempt{
		ID:    fmt.Sprintf("%d-%d-%s", run.ID, run.Attempt, strings.ToLower(rand.Text()[:10])),
		RunID: run.ID, Number: run.Attempt, MasterAddr: master, MasterPort: port, PlacedAt: tx.Now,
	}
	if run.Spec.Timeout > 0 {
		attempt.Deadline = new(tx.Now.Add(time.Duration(run.Spec.Timeout)))
		tx.Wake(store.QueueTopic)
	}
	var shares []store.Share
	var processes []store.Process
	for place, share := range d.Shares {
		shares = append(shares, store.Share{AttemptID: attempt.ID, Node: share.Node, Place: place, State: store.ShareActive})
		for localRank, slot := range share.Slots {
			processes = append(processes, store.Process{
				AttemptID: attempt.ID, Number: len(processes), Node: share.Node, Rank: len(processes), LocalRank: localRank,
				Slots: []int{slot}, Critical: true, State: spec.RankPending,
			})
		}
	}
	if err := tx.AddAttempt(attempt, shares, processes); err != nil {
		return err
	}
	run.State, run.Device, run.StartedAt = spec.Starting, d.Device, &tx.Now
	run.Reason = "starting " + describeSize(run)
	return tx.SaveRun(run)
}

// recheck holds a decision against the database, and returns its first node's address.
func recheck(tx *store.Tx, run *store.Run, d placement.Decision) (master string, err error) {
	wanted := make(map[string][]int, len(d.Shares))
	names := make([]string, len(d.Shares))
	for i, share := range d.Shares {
		names[i], wanted[share.Node] = share.Node, share.Slots
	}
	nodes, err := tx.NodesNamed(names)
	if err != nil {
		return "", err
	}
	if run.State != spec.Queued || len(nodes) != len(names) {
		return "", errStale
	}
	for i := range nodes {
		node := placementNode(&nodes[i])
		taken := func(slot int) bool { return !slices.Contains(node.Free, slot) }
		if node.State != spec.NodeReady || !node.Connected || slices.ContainsFunc(wanted[node.Name], taken) ||
			(d.Device == spec.DeviceCUDA && node.Device != spec.DeviceCUDA) {
			return "", errStale
		}
		if node.Name == names[0] {
			master = nodes[i].Address
		}
	}
	return master, nil
}

// Master ports come from below Linux's ephemeral range, where no outgoing
// connection can take one first.
const firstPort, portCount = 20000, 9000

// pickPort adds to used a port that is not in it. Nodes can share a host, so
// ports are kept apart across the whole cluster while there are enough.
func pickPort(used map[int]bool) int {
	offset := mathrand.IntN(portCount)
	for tries := 0; used[firstPort+offset] && tries < portCount; tries++ {
		offset = (offset + 1) % portCount
	}
	used[firstPort+offset] = true
	return firstPort + offset
}

// describeSize words a placed run's shape, as in "4 cpu ranks on 2 nodes".
func describeSize(run *store.Run) string {
	return fmt.Sprintf("%s on %s", spec.Count(run.Spec.Ranks(), string(run.Device)+" rank"), spec.Count(run.Spec.Nodes, "node"))
}
