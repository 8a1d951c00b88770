package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"ringside/client"
	"ringside/spec"
)

// withEveryGPU sets ranks_per_node, unless the user has, to the most GPUs that
// enough of the nodes in question have.
func withEveryGPU(ctx context.Context, c *client.Client, overrides []spec.Override) ([]spec.Override, error) {
	if slices.ContainsFunc(overrides, func(o spec.Override) bool { return o.Key == "ranks_per_node" || o.Key == "host_slots" }) {
		return overrides, nil
	}
	// Only the keys that choose nodes: the others may not make sense until the ranks are counted.
	choice, err := parseFlags(spec.KindBench, slices.DeleteFunc(slices.Clone(overrides), func(o spec.Override) bool { return !choosesNodes(o.Key) })...)
	if err != nil || choice.Spec.Device == spec.DeviceCPU {
		return overrides, err
	}
	list, err := c.Nodes(ctx)
	if err != nil {
		// A fault in the flags is the more useful thing to say.
		if _, invalid := parseFlags(spec.KindBench, overrides...); invalid != nil {
			return nil, invalid
		}
		return nil, err
	}
	var gpus []int
	for _, node := range list.Nodes {
		if node.Device == spec.DeviceCUDA && node.Slots > 0 && choice.Spec.Admits(node.Name, node.Labels) {
			gpus = append(gpus, node.Slots)
		}
	}
	if len(gpus) == 0 {
		return overrides, nil
	}
	slices.Sort(gpus)
	each := gpus[max(len(gpus)-choice.Spec.Nodes, 0)]
	return append(overrides, spec.Override{Key: "ranks_per_node", Value: fmt.Sprint(each)}), nil
}

func choosesNodes(key string) bool {
	first, _, _ := strings.Cut(key, ".")
	return slices.Contains([]string{"nodes", "hosts", "selector", "device"}, first)
}

// withEveryNode chooses every ready node that the flags admit, unless they count or name the nodes. GPU nodes come before CPU nodes.
func withEveryNode(ctx context.Context, c *client.Client, overrides []spec.Override) ([]spec.Override, error) {
	if slices.ContainsFunc(overrides, func(o spec.Override) bool { return o.Key == "nodes" || o.Key == "hosts" }) {
		return withEveryGPU(ctx, c, overrides)
	}
	choice, err := parseFlags(spec.KindDiagnose, slices.DeleteFunc(slices.Clone(overrides), func(o spec.Override) bool { return !choosesNodes(o.Key) })...)
	if err != nil {
		return nil, err
	}
	list, err := c.Nodes(ctx)
	if err != nil {
		return nil, err
	}
	nodes := slices.DeleteFunc(list.Nodes, func(n spec.Node) bool {
		return n.State != spec.NodeReady || !n.Connected || n.Slots == 0 || !choice.Spec.Admits(n.Name, n.Labels)
	})
	if device := choice.Spec.Device; device == spec.DeviceCPU {
		for i := range nodes {
			nodes[i].Device = device
		}
	} else if device == spec.DeviceCUDA || slices.ContainsFunc(nodes, func(n spec.Node) bool { return n.Device == spec.DeviceCUDA }) {
		nodes = slices.DeleteFunc(nodes, func(n spec.Node) bool { return n.Device != spec.DeviceCUDA })
	}
	if len(nodes) == 0 {
		return nil, errors.New("no node is ready to be diagnosed; see `ringside nodes`")
	}
	whole := spec.WholeNodes(nodes)
	if _, counted := sets(overrides, "ranks_per_node"); counted {
		whole = slices.DeleteFunc(whole, func(o spec.Override) bool { return o.Key == "host_slots" })
	}
	return append(slices.DeleteFunc(slices.Clone(overrides), func(o spec.Override) bool { return o.Key == "device" }), whole...), nil
}
