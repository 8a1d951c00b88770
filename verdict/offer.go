package verdict

import (
	"cmp"
	"fmt"
	"slices"

	"ringside/spec"
)

// OfferNodes says what a choice of nodes can have of a cluster: the nodes that a diagnosis can take whole, and why it cannot take the rest.
// Unless the choice names a device, GPU nodes come before CPU nodes.
func OfferNodes(cluster []spec.Node, choice spec.NodeChoice) spec.NodeOffer {
	run := spec.Spec{Hosts: choice.Hosts, Selector: choice.Selector, Exclude: choice.Exclude}
	chosen := slices.DeleteFunc(slices.Clone(cluster), func(n spec.Node) bool { return !run.Admits(n.Name, n.Labels) })

	device := cmp.Or(choice.Device, spec.DeviceAuto)
	if device == spec.DeviceAuto && slices.ContainsFunc(chosen, func(n spec.Node) bool { return whyLeftOut(n, spec.DeviceCUDA) == "" }) {
		device = spec.DeviceCUDA
	}
	var taken []spec.Node
	var leftOut []string
	for _, node := range chosen {
		if why := whyLeftOut(node, device); why != "" {
			leftOut = append(leftOut, why)
			continue
		}
		if device == spec.DeviceCPU {
			node.Device = spec.DeviceCPU
		}
		taken = append(taken, node)
	}

	offer := spec.OfferOf(taken)
	offer.LeftOut = append(offer.LeftOut, leftOut...)
	if device != spec.DeviceCPU {
		offer.GPUsPerNode = gpusPerNode(chosen, cmp.Or(choice.Nodes, len(choice.Hosts), 1))
	}
	return offer
}

// whyLeftOut says why a diagnosis on a device cannot take a node. It is empty if it can.
func whyLeftOut(node spec.Node, device spec.DeviceKind) string {
	switch {
	case node.State != spec.NodeReady:
		return fmt.Sprintf("%s is %s: %s", node.Name, node.State, node.Reason)
	case node.Connected && len(node.Withheld) > 0:
		return node.Name + " does not offer all its slots: " + NodeNote(node)
	case !node.Connected || node.Slots == 0:
		return node.Name + " offers no slot: " + NodeNote(node)
	case device == spec.DeviceCUDA && node.Device != spec.DeviceCUDA:
		return node.Name + " has no NVIDIA GPU"
	}
	return ""
}

// gpusPerNode is the most GPUs that at least count of the nodes have. With fewer GPU nodes, it is the most that they all have.
func gpusPerNode(nodes []spec.Node, count int) int {
	var gpus []int
	for _, node := range nodes {
		if node.Device == spec.DeviceCUDA && node.Slots > 0 {
			gpus = append(gpus, node.Slots)
		}
	}
	if len(gpus) == 0 {
		return 0
	}
	slices.Sort(gpus)
	return gpus[max(len(gpus)-count, 0)]
}
