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
func withEveryGPU(ctx context.Context, c *client.Client, kind spec.Kind, overrides []spec.Override) ([]spec.Override, error) {
	if slices.ContainsFunc(overrides, func(o spec.Override) bool { return o.Key == "ranks_per_node" || o.Key == "host_slots" }) {
		return overrides, nil
	}
	choice, err := nodeChoice(overrides)
	if err != nil || choice.Spec.Device == spec.DeviceCPU {
		return overrides, err
	}
	list, err := c.Nodes(ctx)
	if err != nil {
		// A fault in the flags is the more useful thing to say.
		if _, invalid := parseFlags(kind, overrides...); invalid != nil {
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

// nodeChoice is a spec of only the keys that choose nodes. The others may not make sense until the ranks are counted.
func nodeChoice(overrides []spec.Override) (*spec.Document, error) {
	return parseFlags(spec.KindBench, slices.DeleteFunc(slices.Clone(overrides), func(o spec.Override) bool {
		first, _, _ := strings.Cut(o.Key, ".")
		return !slices.Contains([]string{"nodes", "hosts", "selector", "device"}, first)
	})...)
}

// withEveryNode chooses every ready node that the flags admit, unless they count or name the nodes. GPU nodes come before CPU nodes.
func (a *app) withEveryNode(ctx context.Context, c *client.Client, overrides []spec.Override) ([]spec.Override, error) {
	if slices.ContainsFunc(overrides, func(o spec.Override) bool { return o.Key == "nodes" || o.Key == "hosts" }) {
		return withEveryGPU(ctx, c, spec.KindDiagnose, overrides)
	}
	choice, err := nodeChoice(overrides)
	if err != nil {
		return nil, err
	}
	list, err := c.Nodes(ctx)
	if err != nil {
		return nil, err
	}
	nodes, leftOut := diagnosable(slices.DeleteFunc(list.Nodes, func(n spec.Node) bool { return !choice.Spec.Admits(n.Name, n.Labels) }), choice.Spec.Device)
	a.printLeftOut(leftOut)
	if len(nodes) == 0 {
		return nil, errors.New("no node is ready to be diagnosed; see `ringside nodes`")
	}
	whole := spec.WholeNodes(nodes)
	if _, counted := sets(overrides, "ranks_per_node"); counted {
		whole = slices.DeleteFunc(whole, func(o spec.Override) bool { return o.Key == "host_slots" })
	}
	return append(slices.DeleteFunc(slices.Clone(overrides), func(o spec.Override) bool { return o.Key == "device" }), whole...), nil
}

// diagnosable sorts nodes into those that a diagnosis on a device can take, and a sentence on each of the rest.
func diagnosable(all []spec.Node, device spec.DeviceKind) (nodes []spec.Node, leftOut []string) {
	usable := func(n spec.Node) bool {
		return n.State == spec.NodeReady && n.Connected && n.Slots > 0 && len(n.Withheld) == 0
	}
	if device == spec.DeviceAuto && slices.ContainsFunc(all, func(n spec.Node) bool { return usable(n) && n.Device == spec.DeviceCUDA }) {
		device = spec.DeviceCUDA
	}
	for _, n := range all {
		switch {
		case n.State != spec.NodeReady:
			leftOut = append(leftOut, fmt.Sprintf("%s is %s: %s", n.Name, n.State, n.Reason))
		case n.Connected && len(n.Withheld) > 0:
			leftOut = append(leftOut, n.Name+" does not offer all its slots: "+nodeNote(n))
		case !usable(n):
			leftOut = append(leftOut, n.Name+" offers no slot: "+nodeNote(n))
		case device == spec.DeviceCUDA && n.Device != device:
			leftOut = append(leftOut, n.Name+" has no NVIDIA GPU")
		case device == spec.DeviceCPU:
			n.Device = device
			fallthrough
		default:
			nodes = append(nodes, n)
		}
	}
	return nodes, leftOut
}

// printLeftOut keeps a verdict on some nodes from being taken for one on all.
func (a *app) printLeftOut(leftOut []string) {
	const most = 10
	if len(leftOut) == 0 {
		return
	}
	fmt.Fprintf(a.stderr, "This diagnosis leaves out %s:\n", spec.Count(len(leftOut), "node"))
	t := newTable(a.stderr)
	for _, why := range leftOut[:min(len(leftOut), most)] {
		t.row("  " + why)
	}
	if len(leftOut) > most {
		t.row("  and more; see `ringside nodes`")
	}
	t.flush()
}
