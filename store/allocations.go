package store

import (
	"database/sql"
	"errors"
	"slices"

	"gorm.io/gorm"

	"ringside/spec"
	"ringside/wire"
)

// AllocationState is how far a node is with its part of an attempt.
type AllocationState string

// A lost allocation no longer holds its attempt up, but keeps its slots until its
// worker is back and reports it done.
const (
	AllocationActive AllocationState = "active"
	AllocationLost   AllocationState = "lost"
	AllocationDone   AllocationState = "done"
)

// Allocation is one node's part of an attempt.
type Allocation struct {
	AttemptID string `gorm:"primaryKey"`
	Node      string `gorm:"primaryKey"`
	Place     int    // the node's index in the attempt
	Slots     []int  `gorm:"serializer:json"`
	// Resources is the cores and memory that it holds. UnstatedCPUs of those cores are held although the spec states none.
	spec.Resources
	UnstatedCPUs int `gorm:"column:unstated_cpus"`
	// SlotlessRanks is its number of ranks, readers aside, if it has no slots.
	SlotlessRanks int
	Ready         bool
	State         AllocationState
	// Kept says that the node had sent all the files of its work folders before the next attempt was placed.
	Kept  bool
	Quiet bool            // as its worker last said
	Clues *wire.Clues     `gorm:"serializer:json"`
	Held  *spec.HeldFiles `gorm:"serializer:json"`
}

// Trainers is the number of its ranks, readers aside.
func (a *Allocation) Trainers() int { return len(a.Slots) + a.SlotlessRanks }

// TableName is the name that the first release gave the table.
func (Allocation) TableName() string { return "shares" }

// Allocation reads one node's part of an attempt.
func (r Reader) Allocation(attemptID, node string) (*Allocation, error) {
	return one[Allocation](r.db.Where("attempt_id = ? AND node = ?", attemptID, oneLine(node)), "an allocation of the attempt on %.60q", node)
}

// Allocations lists an attempt's allocations by their place.
func (r Reader) Allocations(attemptID string) ([]Allocation, error) {
	return all[Allocation](r.db.Where("attempt_id = ?", attemptID).Order("place"))
}

// OpenAllocations lists the allocations that a node has yet to report done, oldest first.
func (r Reader) OpenAllocations(node string) ([]Allocation, error) {
	list := []Allocation{}
	row := Allocation{Node: node}
	var slots, clues, held sql.RawBytes
	query := r.db.Raw(`SELECT attempt_id, place, slots, slotless_ranks, cpus, unstated_cpus, memory, ready, state, kept, quiet, clues, shares.held
		FROM shares JOIN attempts ON attempts.id = attempt_id
		WHERE node = ? AND state IN (?, ?) ORDER BY placed_at, attempt_id`, node, AllocationActive, AllocationLost)
	columns := []any{&row.AttemptID, &row.Place, &slots, &row.SlotlessRanks, &row.CPUs, &row.UnstatedCPUs, (*int64)(&row.Memory),
		&row.Ready, (*string)(&row.State), &row.Kept, &row.Quiet, &clues, &held}
	err := each(query, columns, func() error {
		list = append(list, row)
		last := &list[len(list)-1]
		return errors.Join(decode(slots, &last.Slots), decode(clues, &last.Clues), decode(held, &last.Held))
	})
	return list, err
}

// OpenAllocationOf reads one of a run's allocations that its node has yet to report done.
func (r Reader) OpenAllocationOf(runID int64) (*Allocation, error) {
	query := r.db.Where("attempt_id IN (SELECT id FROM attempts WHERE run_id = ?) AND state <> ?", runID, AllocationDone)
	return one[Allocation](query, "an open allocation of run %d", runID)
}

// AbsentFromFailedAttempts lists the allocations that failed attempts still wait for, on the nodes of [Reader.AbsentNodes].
func (r Reader) AbsentFromFailedAttempts(before Time) ([]Allocation, error) {
	return all[Allocation](r.db.Where("node IN (SELECT name FROM nodes WHERE NOT connected AND last_seen < ?) AND state = ?", before, AllocationActive).
		Where("EXISTS (SELECT 1 FROM attempts WHERE id = attempt_id AND outcome = ?)", spec.Failed))
}

// EarlierPlaces lists the Node and Place of each allocation of a run, those of the latest attempt first.
func (r Reader) EarlierPlaces(runID int64) ([]Allocation, error) {
	return all[Allocation](r.db.Select("node, place").Joins("JOIN attempts ON id = attempt_id").Where("run_id = ?", runID).Order("number DESC"))
}

// AttemptNodes lists an attempt's nodes by name, without their held slots.
func (r Reader) AttemptNodes(attemptID string) ([]Node, error) {
	return all[Node](r.db.Where("name IN (SELECT node FROM shares WHERE attempt_id = ?)", attemptID).Order("name"))
}

// ConnectedSince reports whether all of an attempt's nodes are connected, and when the last of them connected.
func (r Reader) ConnectedSince(attemptID string) (since Time, connected bool, err error) {
	var away int
	err = r.db.Raw(`SELECT COALESCE(MAX(connected_at), 0), COUNT(*) FILTER (WHERE NOT connected)
		FROM shares JOIN nodes ON name = node WHERE attempt_id = ?`, attemptID).Row().Scan(&since, &away)
	return since, away == 0, err
}

// AttemptUses reports whether a node has a part in an attempt.
func (r Reader) AttemptUses(attemptID, node string) (bool, error) {
	return exists(r.db.Model(&Allocation{}).Where("attempt_id = ? AND node = ?", attemptID, node))
}

// HasWorkerBefore reports whether any node of an attempt speaks a revision of the protocol before the given one.
func (r Reader) HasWorkerBefore(attemptID string, revision int) (bool, error) {
	return exists(r.db.Table("shares").Joins("JOIN nodes ON name = node").Where("attempt_id = ? AND revision < ?", attemptID, revision))
}

// HasTalkingAllocation reports whether any worker of at least the given revision has yet to say that its allocation's running ranks are quiet.
func (r Reader) HasTalkingAllocation(attemptID string, revision int) (bool, error) {
	return exists(r.db.Table("shares").Joins("JOIN nodes ON name = node").
		Where("attempt_id = ? AND state = ? AND NOT quiet AND revision >= ?", attemptID, AllocationActive, revision).
		Where("EXISTS (SELECT 1 FROM processes WHERE attempt_id = shares.attempt_id AND node = shares.node AND state = ? AND guest IS NULL)", spec.RankRunning))
}

// HasUnreadyAllocation reports whether any active allocation of an attempt is not yet ready.
func (r Reader) HasUnreadyAllocation(attemptID string) (bool, error) {
	return exists(r.db.Model(&Allocation{}).Where("attempt_id = ? AND state = ? AND ready = ?", attemptID, AllocationActive, false))
}

// HasAllocation reports whether any allocation of an attempt is in the given state.
func (r Reader) HasAllocation(attemptID string, state AllocationState) (bool, error) {
	return exists(r.db.Model(&Allocation{}).Where("attempt_id = ? AND state = ?", attemptID, state))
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

// Tenancy is a run that has an open allocation on a node.
type Tenancy struct {
	Node     string
	RunID    int64
	UserName string
}

// Tenancies lists the runs that have an open allocation on any of the nodes.
func (r Reader) Tenancies(nodes []string) ([]Tenancy, error) {
	const query = `SELECT DISTINCT shares.node, attempts.run_id, runs.user_name FROM shares
		JOIN attempts ON attempts.id = shares.attempt_id JOIN runs ON runs.id = attempts.run_id
		WHERE shares.node IN ? AND shares.state IN (?, ?) AND NOT runs.deleted`
	var tenancies []Tenancy
	for batch := range slices.Chunk(nodes, batchRows) {
		var found []Tenancy
		if err := r.db.Raw(query, batch, AllocationActive, AllocationLost).Scan(&found).Error; err != nil {
			return nil, err
		}
		tenancies = append(tenancies, found...)
	}
	return tenancies, nil
}

// SaveAllocationNotes stores what a worker has said of an allocation besides its processes: Quiet, Clues and Held.
func (tx *Tx) SaveAllocationNotes(allocation Allocation) error {
	return tx.db.Select("quiet", "clues", "held").Updates(&allocation).Error
}

// SetAllocationReady records that an allocation has all that it needs to start.
func (tx *Tx) SetAllocationReady(allocation Allocation) error {
	return tx.db.Model(&allocation).Update("ready", true).Error
}

// SetAllocationState moves an allocation on. An allocation that is done gives its slots, cores and memory back.
func (tx *Tx) SetAllocationState(allocation Allocation, state AllocationState) error {
	tx.Wake(ExecSessionTopic(allocation.AttemptID))
	if err := tx.db.Model(&allocation).Update("state", state).Error; err != nil {
		return err
	}
	if state != AllocationDone {
		return nil
	}
	if err := tx.db.Where("node = ? AND attempt_id = ?", allocation.Node, allocation.AttemptID).Delete(&Slot{}).Error; err != nil {
		return err
	}
	tx.Wake(AssignmentTopic(allocation.Node))
	tx.Wake(QueueTopic)
	return tx.publishNodes(allocation.Node)
}

// WakeLostAllocations tells the nodes that were given up on with one of a run's attempts.
func (tx *Tx) WakeLostAllocations(runID int64) error {
	return tx.wakeNodes("state = ? AND attempt_id IN (SELECT id FROM attempts WHERE run_id = ?)", AllocationLost, runID)
}

func (tx *Tx) wakeActiveNodes(attemptID string) error {
	return tx.wakeNodes("attempt_id = ? AND state = ?", attemptID, AllocationActive)
}

// wakeNodes tells the nodes of the allocations that a condition selects to read their assignments again.
func (tx *Tx) wakeNodes(condition string, args ...any) error {
	var nodes []string
	if err := tx.db.Model(&Allocation{}).Where(condition, args...).Pluck("node", &nodes).Error; err != nil {
		return err
	}
	for _, node := range nodes {
		tx.Wake(AssignmentTopic(node))
	}
	return nil
}
