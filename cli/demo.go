package cli

import (
	"context"
	"fmt"

	"ringside/client"
	"ringside/spec"
)

// demoSpecs are sized to last some seconds each, so that their charts can be seen to move.
func demoSpecs(nodes []spec.Node) []spec.Spec {
	shape := spec.Spec{Nodes: len(nodes), RanksPerNode: 1, Device: spec.DeviceCPU}
	largest := spec.Size(64 << 20)
	if nodes[0].Device == spec.DeviceCUDA {
		shape.Device = spec.DeviceCUDA
		shape.RanksPerNode = nodes[0].Slots // The first node has the fewest GPUs.
		largest = 1 << 30
	}

	bench := shape
	bench.Kind = spec.KindBench
	bench.Name = "demo: all-reduce"
	bench.Bench = &spec.Bench{Collective: spec.AllReduce, MinBytes: 8, MaxBytes: largest, Factor: 2, Iters: 10, Repeats: 9}

	train := shape
	train.Kind = spec.KindTrain
	train.Name = "demo: training"
	train.Train = &spec.Train{Model: "repeated_mlp", BatchSize: 4096, Steps: 5000, Optimizer: &spec.Optimizer{LR: new(1e-4)}}
	return []spec.Spec{bench, train}
}

// demo runs the specs one after the other, so that neither disturbs the other's figures.
func (a *app) demo(ctx context.Context, c *client.Client, nodes []spec.Node) {
	for _, s := range demoSpecs(nodes) {
		run, err := a.demoRun(ctx, c, s)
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

// demoRun submits a spec, and returns its run once that has ended.
func (a *app) demoRun(ctx context.Context, c *client.Client, s spec.Spec) (spec.Run, error) {
	run, err := c.Submit(ctx, s)
	if err != nil {
		return spec.Run{}, err
	}
	fmt.Fprintf(a.stdout, "\nrun %s (%s): %s/runs/%[1]s\n", run.ID, run.Name, c.Server())
	progress := &progress{out: a.stdout, shown: run.Reason}
	defer progress.close()
	return c.Follow(ctx, run.ID, run.Cursor, client.Follower{Run: progress.show})
}
