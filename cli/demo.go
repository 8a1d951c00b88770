package cli

import (
	"context"
	"fmt"

	"ringside/client"
	"ringside/spec"
)

// demoSpecs are sized to last some seconds each, so that they can be seen moving.
func demoSpecs(nodes []spec.Node) []spec.Spec {
	shape := spec.Spec{Nodes: len(nodes), RanksPerNode: 1, Device: spec.DeviceCPU}
	largest := spec.Size(64 << 20)
	if nodes[0].Device == spec.DeviceCUDA {
		shape.Device, shape.RanksPerNode, largest = spec.DeviceCUDA, nodes[0].Slots, 1<<30 // the first node has the fewest
	}
	bench, train := shape, shape
	bench.Kind, bench.Name = spec.KindBench, "demo: all-reduce"
	bench.Bench = &spec.Bench{Collective: spec.AllReduce, MinBytes: 8, MaxBytes: largest, Factor: 2, Iters: 100}
	train.Kind, train.Name = spec.KindTrain, "demo: training"
	train.Train = &spec.Train{Model: "repeated_mlp", BatchSize: 4096, Steps: 5000, Optimizer: &spec.Optimizer{LR: new(1e-4)}}
	return []spec.Spec{bench, train}
}

// demo runs the specs one after the other, so that neither disturbs the other's figures.
func (a *app) demo(ctx context.Context, c *client.Client, nodes []spec.Node) {
	for _, s := range demoSpecs(nodes) {
		run, err := c.Submit(ctx, s)
		if err == nil {
			fmt.Fprintf(a.stdout, "\nrun %s (%s): %s/runs/%[1]s\n", run.ID, run.Name, c.Server())
			progress := &progress{out: a.stdout, shown: run.Reason}
			run, err = c.Follow(ctx, run.ID, run.Cursor, client.Follower{Run: progress.show})
			progress.close()
		}
		if err != nil {
			if ctx.Err() == nil {
				fmt.Fprintln(a.stderr, "ringside: the demo stopped:", err)
			}
			return
		}
		writeVerdict(a.stdout, run)
	}
	fmt.Fprintln(a.stdout, "\nThe demo is over. Try your own run, from another terminal:\n  ringside run -- hostname")
}
