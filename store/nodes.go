package store

import (
	"slices"

	"gorm.io/gorm"

	"ringside/spec"
	"ringside/verdict"
)

// Node is a machine whose worker has registered.
type Node struct {
	Name     string `gorm:"primaryKey"`
	WorkerID string
	Server   string // that its worker is, or last was, connected to; empty if none has joined since a restore
	Version  string
	Revision int // of the protocol that its worker speaks
	Address  string
	Device   spec.DeviceKind
	Slots    int
	Offered  spec.Resources    `gorm:"embedded"` // zero if its worker does not say
	Devices  []spec.Device     `gorm:"serializer:json"`
	Labels   map[string]string `gorm:"serializer:json"`
	Health   []spec.Finding    `gorm:"serializer:json"`
	Withheld []int             `gorm:"serializer:json"` // slots that its worker does not offer
	// Faults withhold slots, as [verdict.FaultWithholds] says.
	Faults []spec.Finding `gorm:"serializer:json"`
	// RefusedDrains wait until the breaker has room.
	RefusedDrains []spec.Finding `gorm:"serializer:json"`
	// Test is nil unless it is a suspect that is being tested.
	Test *NodeTest `gorm:"serializer:json"`
	// Diagnosed is nil unless a diagnosis has found it at fault.
	Diagnosed *Diagnosed `gorm:"serializer:json"`
	// Resumed is nil until it is first resumed.
	Resumed     *spec.NodeResume `gorm:"serializer:json"`
	Connected   bool
	ConnectedAt Time
	LostReason  string // empty unless it is lost
	DrainReason string // empty unless it is drained
	LastSeen    Time
	HeldBytes   int64 // of runs' files

	Held   []Slot  `gorm:"-"` // in slot order
	Claims []Claim `gorm:"-"`
}

// Diagnosed is what a diagnosis found wrong with a node, and how thorough that diagnosis was.
type Diagnosed struct {
	Finding spec.Finding    `json:"finding"`
	Device  spec.DeviceKind `json:"device"`
	Nodes   int             `json:"nodes"`
	Soak    spec.Duration   `json:"soak,omitempty"`
	// Drill says that the run injected the fault itself.
	Drill bool `json:"drill,omitempty"`
}

// Slot is one slot that an attempt holds.
type Slot struct {
	Node      string
	Slot      int
	AttemptID string
	RunID     int64
}

// State is the node's state, and the reason for it.
func (n *Node) State() (spec.NodeState, string) {
	switch {
	case n.LostReason != "":
		return spec.NodeLost, n.LostReason
	case n.DrainReason != "":
		return spec.NodeDrained, n.DrainReason
	default:
		return spec.NodeReady, ""
	}
}

// AllWithheld lists the slots that take no new run, for a fault or on the worker's word.
func (n *Node) AllWithheld() (slots []int) {
	if len(n.Faults) == 0 {
		return n.Withheld
	}
	for slot := range n.Slots {
		faulty := slices.ContainsFunc(n.Faults, func(f spec.Finding) bool { return verdict.FaultWithholds(f, n.Devices, slot) })
		if faulty || slices.Contains(n.Withheld, slot) {
			slots = append(slots, slot)
		}
	}
	return slots
}

// Free lists the slots that are neither held nor withheld, in order.
func (n *Node) Free() []int {
	var free []int
	held := n.Held
	withheld := n.AllWithheld()
	for slot := range n.Slots {
		if len(held) > 0 && held[0].Slot == slot {
			held = held[1:]
		} else if !slices.Contains(withheld, slot) {
			free = append(free, slot)
		}
	}
	return free
}

// Describe is the node as the API shows it.
func (n *Node) Describe() spec.Node {
	node := spec.Node{
		Name: n.Name, Connected: n.Connected, Device: n.Device, Slots: n.Slots, Free: len(n.Free()), Runs: []spec.NodeRun{},
		Labels: n.Labels, Devices: orEmpty(n.Devices), Health: orEmpty(n.Health), Withheld: n.AllWithheld(), Faults: slices.Clone(n.Faults),
		Offered: n.Offered, Taken: n.Taken(),
		Test: n.Test.describe(), HeldBytes: n.HeldBytes, Address: n.Address, Version: n.Version, LastSeen: n.LastSeen.Time(),
		DrainReason: n.DrainReason, DrainDue: len(n.RefusedDrains) > 0, Resumed: n.lastResume(),
	}
	if n.Diagnosed != nil {
		node.Diagnosed = new(n.Diagnosed.Finding)
	}
	node.State, node.Reason = n.State()
	for _, refused := range n.RefusedDrains {
		if !slices.ContainsFunc(node.Faults, refused.Repeats) {
			node.Faults = append(node.Faults, refused)
		}
	}
	node.Findings = verdict.AllFindings(node)
	if node.Labels == nil {
		node.Labels = map[string]string{}
	}
	for _, held := range n.Held {
		run := runOn(&node, held.RunID)
		run.Slots = append(run.Slots, held.Slot)
	}
	for _, claim := range n.Claims {
		run := runOn(&node, claim.RunID)
		run.Taken = run.Taken.Plus(claim.Resources)
	}
	return node
}

// lastResume has only those of its events that the worker still lists.
func (n *Node) lastResume() *spec.NodeResume {
	if n.Resumed == nil {
		return nil
	}
	resume := &spec.NodeResume{At: n.Resumed.At, User: n.Resumed.User}
	for _, event := range n.Resumed.Events {
		if slices.ContainsFunc(n.Health, event.Same) {
			resume.Events = append(resume.Events, event)
		}
	}
	return resume
}

// runOn finds a run among a node's, or adds it.
func runOn(node *spec.Node, runID int64) *spec.NodeRun {
	id := FormatID(runID)
	i := slices.IndexFunc(node.Runs, func(r spec.NodeRun) bool { return r.Run == id })
	if i < 0 {
		i = len(node.Runs)
		node.Runs = append(node.Runs, spec.NodeRun{Run: id, Slots: []int{}})
	}
	return &node.Runs[i]
}

// Node reads one node.
func (r Reader) Node(name string) (*Node, error) {
	node, err := one[Node](r.db.Where("name = ?", oneLine(name)), "node %.60q", name)
	if err != nil {
		return nil, err
	}
	node.Held, err = all[Slot](r.db.Where("node = ?", name).Order("slot"))
	if err != nil {
		return nil, err
	}
	claims, err := claimsByNode(r.db.Where("node = ?", name))
	node.Claims = claims[name]
	return node, err
}

// NodeIsDrained reports whether a node is drained, without loading it.
func (r Reader) NodeIsDrained(name string) (bool, error) {
	return exists(r.db.Table("nodes").Where("name = ? AND drain_reason <> ''", oneLine(name)))
}

// Nodes lists them all, by name.
func (r Reader) Nodes() ([]Node, error) { return nodesWithSlots(r.db, r.db) }

// NodesNamed lists those of the named nodes that exist, by name.
func (r Reader) NodesNamed(names []string) ([]Node, error) {
	var nodes []Node
	for batch := range slices.Chunk(slices.Sorted(slices.Values(names)), batchRows) {
		found, err := nodesWithSlots(r.db.Where("name IN ?", batch), r.db.Where("node IN ?", batch))
		if err != nil {
			return nil, err
		}
		nodes = append(nodes, found...)
	}
	return nodes, nil
}

// nodesWithSlots takes a query for some nodes, and one for the slots and allocations of the same nodes.
func nodesWithSlots(nodeQuery, slotQuery *gorm.DB) ([]Node, error) {
	nodes, err := all[Node](nodeQuery.Order("name"))
	if err != nil || len(nodes) == 0 {
		return nodes, err
	}
	held := map[string][]Slot{}
	var slot Slot
	slotQuery = slotQuery.Session(&gorm.Session{}) // It is used twice.
	query := slotQuery.Table("slots").Select("node, slot, attempt_id, run_id").Order("node, slot")
	err = each(query, []any{&slot.Node, &slot.Slot, &slot.AttemptID, &slot.RunID}, func() error {
		held[slot.Node] = append(held[slot.Node], slot)
		return nil
	})
	if err != nil {
		return nil, err
	}
	claims, err := claimsByNode(slotQuery)
	if err != nil {
		return nil, err
	}
	for i := range nodes {
		nodes[i].Held = held[nodes[i].Name]
		nodes[i].Claims = claims[nodes[i].Name]
	}
	return nodes, nil
}

// AbsentNodes lists the nodes that are not connected, and not yet lost, and were
// last seen before the given time.
func (r Reader) AbsentNodes(before Time) ([]Node, error) {
	const absent = "NOT connected AND lost_reason = '' AND last_seen < ?"
	return nodesWithSlots(r.db.Where(absent, before), r.db.Where("node IN (SELECT name FROM nodes WHERE "+absent+")", before))
}

// RefusedNodes names the nodes whose drain waits for the breaker, in order.
func (r Reader) RefusedNodes() ([]string, error) {
	var names []string
	// The condition is that of the index nodes_refused.
	err := r.db.Table("nodes").Where("length(refused_drains) > 4").Order("name").Pluck("name", &names).Error
	return names, err
}

// SaveNode stores a node, new or changed, and tells the cluster's stream and the scheduler.
func (tx *Tx) SaveNode(node *Node) error {
	for _, text := range []*string{&node.WorkerID, &node.Version, &node.Address, &node.DrainReason} {
		*text = oneLine(*text)
	}
	if err := tx.upsert(node); err != nil {
		return err
	}
	tx.Wake(QueueTopic)
	return tx.publishNodes(node.Name)
}

// SeeConnectedNodes sets the time at which every connected node was last seen.
func (tx *Tx) SeeConnectedNodes() error {
	return tx.db.Exec("UPDATE nodes SET last_seen = ? WHERE connected", tx.Now).Error
}

func (tx *Tx) publishNodes(names ...string) error {
	nodes, err := tx.NodesNamed(names)
	if err != nil {
		return err
	}
	described := make([]any, len(nodes))
	for i := range nodes {
		described[i] = nodes[i].Describe()
	}
	return tx.publish(ClusterStream, spec.FrameNode, 0, described...)
}

// LastSeen returns the time at which each node was last seen.
func (r Reader) LastSeen() (map[string]Time, error) {
	seen := map[string]Time{}
	var name string
	var at Time
	return seen, each(r.db.Raw("SELECT name, last_seen FROM nodes"), []any{&name, &at}, func() error {
		seen[name] = at
		return nil
	})
}

// CountPresentNodes counts the nodes that are not lost, and those of them that are drained.
func (r Reader) CountPresentNodes() (present, drained int, err error) {
	err = r.db.Raw("SELECT COUNT(*), COUNT(NULLIF(drain_reason, '')) FROM nodes WHERE lost_reason = ''").Row().Scan(&present, &drained)
	return present, drained, err
}

// DeleteNode forgets a lost node, and whatever may still run on it.
func (tx *Tx) DeleteNode(name string) error {
	node, err := tx.Node(name)
	if err != nil {
		return err
	}
	for _, statement := range []string{
		"UPDATE shares SET state = 'done' WHERE node = ? AND state = 'lost'",
		"DELETE FROM slots WHERE node = ?",
		"DELETE FROM nodes WHERE name = ?",
	} {
		if err := tx.db.Exec(statement, name).Error; err != nil {
			return err
		}
	}
	tx.Wake(QueueTopic)
	last := node.Describe()
	last.Deleted = true
	return tx.publish(ClusterStream, spec.FrameNode, 0, last)
}
