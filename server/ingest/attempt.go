package ingest

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sync/semaphore"

	"ringside/formats/runlog"
	"ringside/spec"
	"ringside/store"
	"ringside/wire"
)

// attempt is what ingest remembers of an attempt, so that a commit needs no reads first.
// Only the goroutine of its queue uses it, unless a field says otherwise.
type attempt struct {
	// parsers bounds the parsing of raw bytes. Any goroutine may use it.
	parsers *semaphore.Weighted

	id        string
	recalled  time.Time // when its queue last began; the lock of Ingest guards it
	committed time.Time // when its last commit began
	written   int       // how many series that commit had
	nodes     map[string]*node

	runID  int64 // 0 until it is loaded
	number int
	// builtIn is the spec of a built-in workload, whose events need it. It is empty for a command.
	builtIn spec.Spec
	// alwaysKept has the names of series that no limit drops.
	alwaysKept []string
}

// node is what ingest remembers of one allocation.
type node struct {
	// version is that of the last batch known to be stored. The commit checks it again.
	version   int64
	processes map[int]store.Process
}

func (a *attempt) load(ctx context.Context, db *store.Store) error {
	if a.runID != 0 {
		return nil
	}
	return db.View(ctx, func(r store.Reader) error {
		run, number, err := runOf(r, a.id)
		if err != nil {
			return err
		}
		a.runID = run.ID
		a.number = number
		a.alwaysKept = runlog.AlwaysKept(&run.Spec)
		if run.Spec.BuiltIn() {
			a.builtIn = run.Spec
		}
		return nil
	})
}

// runOf reads an attempt's run and number.
func runOf(r store.Reader, attemptID string) (*store.Run, int, error) {
	row, err := r.Attempt(attemptID)
	if err != nil {
		return nil, 0, err
	}
	run, err := r.Run(row.RunID)
	return run, row.Number, err
}

// processesOf reads the processes that an attempt has on a node, by number.
func processesOf(r store.Reader, attemptID, node string) (map[int]store.Process, error) {
	list, err := r.AllocationProcesses(store.Allocation{AttemptID: attemptID, Node: node})
	processes := make(map[int]store.Process, len(list))
	for _, process := range list {
		processes[process.Number] = process
	}
	return processes, err
}

// accepts reports whether a batch follows the node's last, and is about processes known to be there.
func (n *node) accepts(d *delivery) bool {
	return n != nil && d.batch.Version == n.version+1 && !slices.ContainsFunc(d.body.Pieces, n.lacks)
}

func (n *node) lacks(piece wire.Piece) bool {
	_, known := n.processes[piece.Process]
	return !known
}

// admit returns the batches to store. It tells the nodes of the others where to resume.
func (a *attempt) admit(ctx context.Context, db *store.Store, group []*delivery) ([]*delivery, error) {
	var admitted []*delivery
	inGroup := make(map[string]bool, len(group))
	for _, d := range group {
		if inGroup[d.node] { // The node has reconnected, and its earlier batch is in this commit.
			d.receipt.Retry = true
			continue
		}
		if !a.nodes[d.node].accepts(d) {
			if err := db.View(ctx, func(r store.Reader) error { return a.reloadNode(r, d) }); err != nil {
				return nil, err
			}
		}
		n := a.nodes[d.node]
		if d.receipt.Resume != nil || len(n.processes) == 0 {
			continue
		}
		// A node may report only its own processes. The receipt lets it move on past any others.
		d.body.Pieces = slices.DeleteFunc(d.body.Pieces, n.lacks)
		inGroup[d.node] = true
		admitted = append(admitted, d)
	}
	return admitted, nil
}

// reloadNode reads a node's state again, and checks a batch against it.
func (a *attempt) reloadNode(r store.Reader, d *delivery) error {
	progress, err := r.Progress(a.id, d.node)
	if err != nil {
		return err
	}
	processes, err := processesOf(r, a.id, d.node)
	if err != nil {
		return err
	}
	a.nodes[d.node] = &node{version: progress.Version, processes: processes}
	if len(processes) > 0 && d.batch.Version != progress.Version+1 {
		d.receipt.Resume = &wire.Resume{Version: progress.Version, Progress: progress.State}
	}
	return nil
}
