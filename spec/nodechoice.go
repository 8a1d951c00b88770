package spec

import "encoding/json"

// NodeChoice has the keys of a spec that choose its nodes.
type NodeChoice struct {
	Nodes    int               `json:"nodes,omitempty" minimum:"1" doc:"As in a spec. It bears only on gpus_per_node."`
	Hosts    []string          `json:"hosts,omitempty" doc:"Only these nodes."`
	Selector map[string]string `json:"selector,omitempty" doc:"Labels that every node must have."`
	Exclude  []string          `json:"exclude,omitempty" doc:"Not these nodes. Each entry is one name."`
	Device   DeviceKind        `json:"device,omitempty" enum:"auto,cuda,cpu,rocm,ascend" doc:"Default: auto, which takes the GPU nodes if any is ready."`
}

// NodeOffer is what a [NodeChoice] can have of the cluster now.
type NodeOffer struct {
	Device      DeviceKind `json:"device" enum:"cuda,cpu" doc:"With hosts and host_slots, the keys of a diagnosis of every ready node."`
	Hosts       []string   `json:"hosts"`
	HostSlots   []int      `json:"host_slots" doc:"Every GPU of each of hosts, or one CPU slot."`
	LeftOut     []string   `json:"left_out" doc:"A sentence on each chosen node that the diagnosis cannot take."`
	GPUsPerNode int        `json:"gpus_per_node" doc:"The most GPUs that enough of the chosen nodes have, ready or not; 0 if none has any."`
}

// OfferOf takes every GPU of the nodes or, unless they are GPU nodes, one CPU slot of each.
func OfferOf(nodes []Node) NodeOffer {
	offer := NodeOffer{Device: DeviceCPU, Hosts: []string{}, HostSlots: []int{}, LeftOut: []string{}}
	for _, node := range nodes {
		slots := 1
		if node.Device == DeviceCUDA {
			offer.Device = DeviceCUDA
			slots = node.Slots
		}
		offer.Hosts = append(offer.Hosts, node.Name)
		offer.HostSlots = append(offer.HostSlots, slots)
	}
	return offer
}

// Overrides sets device, hosts and host_slots to those of the offer.
func (o NodeOffer) Overrides() []Override {
	set := func(key string, value any) Override {
		text, _ := json.Marshal(value) // Names and numbers always marshal.
		return Override{Key: key, Value: string(text), Origin: "ringside"}
	}
	return []Override{set("device", o.Device), set("hosts", o.Hosts), set("host_slots", o.HostSlots)}
}
