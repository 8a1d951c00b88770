package store

import (
	"slices"

	"gorm.io/gorm"

	"ringside/spec"
)

// Blame is a verdict that named a node. It outlasts its run.
type Blame struct {
	ID       int64
	Node     string
	RunID    int64
	RunName  string
	UserName string
	// Program is the same for runs of one user's program, whatever its settings.
	Program  string
	Attempt  int
	Code     string
	PointsAt spec.Origin
	Reason   string
	PlacedAt Time // the attempt's
	At       Time
	Weight   spec.BlameWeight
	// Observed says that the node's worker found the fault, so that no program can have made it up.
	Observed bool
	// Controlled says that a run of the program has since succeeded on other nodes at its first attempt.
	Controlled  bool
	Test        spec.TestOutcome
	Detail      string
	DiagnosisID int64
}

// NodeTest keeps new runs off a node while it is diagnosed. The nodes of one diagnosis have equal ones.
type NodeTest struct {
	// Run and Attempt are those whose failure led to it.
	Run     int64           `json:"run"`
	Attempt int             `json:"attempt"`
	Device  spec.DeviceKind `json:"device"`
	Code    string          `json:"code"`
	// Network says that it is of all the attempt's nodes, and that the run waits for it.
	Network bool `json:"network,omitempty"`
	// BackOffUntil is what such a run's NotBefore goes back to.
	BackOffUntil Time `json:"back_off_until,omitempty"`
	// WantsPeers says that the fault may show only beside other nodes.
	WantsPeers bool `json:"wants_peers,omitempty"`
	// Yields says that it is dropped if the run cannot restart without the node.
	Yields    bool  `json:"yields,omitempty"`
	Diagnosis int64 `json:"diagnosis,omitempty"` // 0 until it has started
	Until     Time  `json:"until"`
}

func (t *NodeTest) describe() *spec.NodeTest {
	if t == nil {
		return nil
	}
	return &spec.NodeTest{Run: FormatID(t.Run), Diagnosis: optionalID(t.Diagnosis)}
}

// SetNodeTest gives nodes a test or, with nil, returns them to service.
func (tx *Tx) SetNodeTest(names []string, test *NodeTest) error {
	for batch := range slices.Chunk(names, batchRows) {
		if err := tx.db.Exec("UPDATE nodes SET test = ? WHERE name IN ?", encode(test), batch).Error; err != nil {
			return err
		}
		if test == nil || test.Diagnosis == 0 {
			continue
		}
		if err := tx.blames().Where("node IN ? AND test = ?", batch, spec.TestUnderWay).Update("diagnosis_id", test.Diagnosis).Error; err != nil {
			return err
		}
	}
	tx.Wake(QueueTopic)
	return tx.publishNodes(names...)
}

func (r Reader) blames() *gorm.DB { return r.db.Model(&Blame{}) }

// liveBlames selects those that count, or may yet.
func (r Reader) liveBlames() *gorm.DB {
	return r.blames().Where("weight IN ?", []spec.BlameWeight{spec.BlameUnproven, spec.BlameCounts})
}

// AddBlames adds to the nodes' records.
func (tx *Tx) AddBlames(blames ...Blame) error { return insert(tx, blames) }

// SetTestOutcome records what became of a node's test.
func (tx *Tx) SetTestOutcome(node string, outcome spec.TestOutcome, detail string) error {
	return tx.db.Exec("UPDATE blames SET test = ?, detail = ? WHERE node = ? AND test = ?", outcome, oneLine(detail), node, spec.TestUnderWay).Error
}

// SetBlameWeight changes the weight of blames.
func (tx *Tx) SetBlameWeight(ids []int64, weight spec.BlameWeight) error {
	return tx.updateBlames(ids, "weight", weight)
}

// SetBlamesControlled sets Controlled.
func (tx *Tx) SetBlamesControlled(ids []int64) error { return tx.updateBlames(ids, "controlled", true) }

func (tx *Tx) updateBlames(ids []int64, column string, value any) error {
	for batch := range slices.Chunk(ids, batchRows) {
		if err := tx.blames().Where("id IN ?", batch).Update(column, value).Error; err != nil {
			return err
		}
	}
	return nil
}

// ForgiveNode starts the count of a node's blames afresh.
func (tx *Tx) ForgiveNode(node string) error {
	return tx.liveBlames().Where("node = ?", node).Update("weight", spec.BlameResumed).Error
}

// RefuteBlames puts a program's blames with a code down to the program, except those of one node.
func (tx *Tx) RefuteBlames(program, code, exceptNode string) error {
	return tx.liveBlames().Where("program = ? AND code = ? AND node <> ? AND NOT observed", program, code, exceptNode).Update("weight", spec.BlameProgram).Error
}

// HasBlamedAnother reports whether a blame's program has, since a time, blamed another node with the same code.
func (r Reader) HasBlamedAnother(b *Blame, since Time) (bool, error) {
	return exists(r.blames().Where("program = ? AND code = ? AND node <> ? AND at > ? AND weight <> ? AND NOT observed", b.Program, b.Code, b.Node, since, spec.BlameNetwork))
}

// HasBlamed reports whether a run has blamed a node.
func (r Reader) HasBlamed(runID int64, node string) (bool, error) {
	return exists(r.blames().Where("node = ? AND run_id = ?", node, runID))
}

// BlamesToWeigh lists those of a program, since a time, that the success of one of its attempts can change.
func (r Reader) BlamesToWeigh(program string, attempt *Attempt, since Time) ([]Blame, error) {
	affected := "run_id = ? OR node IN (SELECT node FROM shares WHERE attempt_id = ?)"
	if attempt.Number == 1 {
		affected += " OR NOT controlled"
	}
	query := r.liveBlames().Omit("reason", "detail").Where("program = ? AND at > ? AND NOT observed", program, since)
	return all[Blame](query.Where("("+affected+")", attempt.RunID, attempt.ID))
}

// CountedBlames lists those of a node that count, oldest first.
func (r Reader) CountedBlames(node string, since Time) ([]Blame, error) {
	return all[Blame](r.blames().Where("node = ? AND weight = ? AND at > ?", node, spec.BlameCounts, since).Order("id"))
}

// UnprovenBlamesOfRunning lists those since a time whose runs are running.
func (r Reader) UnprovenBlamesOfRunning(since Time) ([]Blame, error) {
	const running = "EXISTS (SELECT 1 FROM runs WHERE runs.id = blames.run_id AND state = ?)"
	return all[Blame](r.blames().Where("weight = ? AND at > ?", spec.BlameUnproven, since).Where(running, spec.Running))
}

// MuchBlamedNodes names the nodes that enough runs have blamed since a time, by blames that count.
func (r Reader) MuchBlamedNodes(since Time) (names []string, err error) {
	err = r.muchBlamed(since).Pluck("node", &names).Error
	return names, err
}

// NodesAwaitingControl is [Reader.MuchBlamedNodes] for the runs of one program, none of whose blames is controlled.
func (r Reader) NodesAwaitingControl(program string, since Time) (names []string, err error) {
	err = r.muchBlamed(since).Where("program = ? AND NOT observed", program).Having("COUNT(*) FILTER (WHERE controlled) = 0").Pluck("node", &names).Error
	return names, err
}

func (r Reader) muchBlamed(since Time) *gorm.DB {
	return r.blames().Where("weight = ? AND at > ?", spec.BlameCounts, since).Group("node").Having("COUNT(DISTINCT run_id) >= ?", spec.BlamesToDrain).Order("node")
}

// fruitlessTests selects the blames since a time whose test has found no fault, or none yet.
func (r Reader) fruitlessTests(since Time) *gorm.DB {
	return r.blames().Where("at > ? AND test IN ?", since, []spec.TestOutcome{spec.TestUnderWay, spec.TestPassed, spec.TestUndecided})
}

// WasTested reports whether a blame since a time has led to a test that found no fault in a node.
func (r Reader) WasTested(node string, since Time) (bool, error) {
	return exists(r.fruitlessTests(since).Where("node = ?", node))
}

// NetworkTestedNodes names the nodes in which a test of the network has found no fault since a time.
func (r Reader) NetworkTestedNodes(since Time) (names []string, err error) {
	err = r.fruitlessTests(since).Where("weight = ?", spec.BlameNetwork).Distinct().Pluck("node", &names).Error
	return names, err
}

// CountFruitlessTests counts the tests since a time that a user's runs have led to, and that have found no fault.
func (r Reader) CountFruitlessTests(user string, since Time) (count int64, err error) {
	attempts := r.fruitlessTests(since).Where("user_name = ?", user).Distinct("run_id", "attempt")
	err = r.db.Table("(?) AS tests", attempts).Count(&count).Error
	return count, err
}

// NodeBlames has up to limit of a node's blames, newest first.
func (r Reader) NodeBlames(node string, limit int, now Time) ([]spec.Blame, error) {
	rows, err := all[Blame](r.db.Where("node = ?", node).Order("id DESC").Limit(limit))
	blames := make([]spec.Blame, len(rows))
	for i, b := range rows {
		live := b.Weight == spec.BlameUnproven || b.Weight == spec.BlameCounts
		if live && b.At <= now.Add(-spec.BlameWindow) {
			b.Weight = spec.BlameExpired
		}
		blames[i] = spec.Blame{
			Run: FormatID(b.RunID), Name: b.RunName, Attempt: b.Attempt, Code: b.Code, Reason: b.Reason, At: b.At.Time(),
			Weight: b.Weight, Test: b.Test, Detail: b.Detail, Diagnosis: optionalID(b.DiagnosisID),
		}
	}
	return blames, err
}
