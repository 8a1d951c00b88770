package store

import (
	"database/sql"
	"slices"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"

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
	Devices  []spec.Device     `gorm:"serializer:json"`
	Labels   map[string]string `gorm:"serializer:json"`
	Health   []spec.Finding    `gorm:"serializer:json"`
	Withheld []int             `gorm:"serializer:json"` // slots that its worker does not offer
	// Faults withhold slots, as [verdict.FaultWithholds] says.
	Faults []spec.Finding `gorm:"serializer:json"`
	// RefusedDrains wait until the breaker has room.
	RefusedDrains []spec.Finding `gorm:"serializer:json"`
	Connected     bool
	ConnectedAt   Time
	LostReason    string // empty unless it is lost
	DrainReason   string // empty unless it is drained
	LastSeen      Time
	HeldBytes     int64 // of runs' files

	Held []Slot `gorm:"-"` // in slot order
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
		HeldBytes: n.HeldBytes, Address: n.Address, Version: n.Version, LastSeen: n.LastSeen.Time(),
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
		run := FormatID(held.RunID)
		i := slices.IndexFunc(node.Runs, func(r spec.NodeRun) bool { return r.Run == run })
		if i < 0 {
			i = len(node.Runs)
			node.Runs = append(node.Runs, spec.NodeRun{Run: run})
		}
		node.Runs[i].Slots = append(node.Runs[i].Slots, held.Slot)
	}
	return node
}

// Node reads one node.
func (r Reader) Node(name string) (*Node, error) {
	node, err := one[Node](r.db.Where("name = ?", oneLine(name)), "node %.60q", name)
	if err != nil {
		return nil, err
	}
	node.Held, err = all[Slot](r.db.Where("node = ?", name).Order("slot"))
	return node, err
}

// FirstSlotOf reads one of the slots that a run holds.
func (r Reader) FirstSlotOf(runID int64) (*Slot, error) {
	return one[Slot](r.db.Where("run_id = ?", runID), "a slot of run %d", runID)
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

// nodesWithSlots takes a query for some nodes, and one for the slots of the same nodes.
func nodesWithSlots(nodeQuery, slotQuery *gorm.DB) ([]Node, error) {
	nodes, err := all[Node](nodeQuery.Order("name"))
	if err != nil || len(nodes) == 0 {
		return nodes, err
	}
	held := map[string][]Slot{}
	var slot Slot
	query := slotQuery.Table("slots").Select("node, slot, attempt_id, run_id").Order("node, slot")
	err = each(query, []any{&slot.Node, &slot.Slot, &slot.AttemptID, &slot.RunID}, func() error {
		held[slot.Node] = append(held[slot.Node], slot)
		return nil
	})
	if err != nil {
		return nil, err
	}
	for i := range nodes {
		nodes[i].Held = held[nodes[i].Name]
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
	if err := tx.db.Clauses(clause.OnConflict{UpdateAll: true}).Create(node).Error; err != nil {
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

// WorkerHolds reports whether a worker is that of a node with a part in an attempt.
func (r Reader) WorkerHolds(node, workerID, attemptID string) (bool, error) {
	return exists(r.allocationsOfWorker(node, workerID).Where("attempt_id = ?", oneLine(attemptID)))
}

// WorkerNeeds reports whether a blob is an input or a kept file of a run that a worker works on.
func (r Reader) WorkerNeeds(node, workerID, ref string) (bool, error) {
	const named = `EXISTS (SELECT 1 FROM run_inputs WHERE run_id = attempts.run_id AND ref = @ref)
		OR EXISTS (SELECT 1 FROM artifacts WHERE ref = @ref AND run_id + 0 = attempts.run_id AND kept IS NOT NULL)`
	return exists(r.allocationsOfWorker(node, workerID).Joins("JOIN attempts ON attempts.id = attempt_id").
		Where("shares.state = ?", AllocationActive).Where("("+named+")", sql.Named("ref", oneLine(ref))))
}

func (r Reader) allocationsOfWorker(node, workerID string) *gorm.DB {
	return r.db.Table("shares").Joins("JOIN nodes ON name = node").Where("node = ? AND worker_id = ?", oneLine(node), oneLine(workerID))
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
