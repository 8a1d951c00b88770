package lifecycle

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"ringside/spec"
	"ringside/store"
)

// longestProof bounds how long an attempt has to outlast the one that blamed a node.
const longestProof = 24 * time.Hour

// blamesToWeigh lists those on which the attempt's success has a bearing.
func (w *attemptWrite) blamesToWeigh() ([]store.Blame, error) {
	if !triesAgain(&w.run.Spec) {
		return nil, nil
	}
	return w.tx.BlamesToWeigh(programOf(w.run), w.attempt, windowStart(w.tx.Now))
}

// weighSuccess takes a success as evidence for the attempt's own nodes, and against the others that its program has blamed.
func (w *attemptWrite) weighSuccess(health Health) error {
	blames, err := w.blamesToWeigh()
	if err != nil || len(blames) == 0 {
		return err
	}
	used, err := w.usedNodes()
	if err != nil {
		return err
	}
	var refuted, proven, controlled []int64
	against := map[string]bool{}
	for _, b := range blames {
		own := b.RunID == w.run.ID
		switch {
		case used[b.Node], own && warnsAgain(w.run, &b):
			refuted = append(refuted, b.ID)
		case own:
			proven = append(proven, b.ID)
			against[b.Node] = true
		case w.attempt.Number == 1 && !warnsAgain(w.run, &b):
			controlled = append(controlled, b.ID)
			against[b.Node] = true
		}
	}
	if err := w.tx.SetBlameWeight(refuted, spec.BlameProgram); err != nil {
		return err
	}
	if err := w.tx.SetBlameWeight(proven, spec.BlameCounts); err != nil {
		return err
	}
	if err := w.tx.SetBlamesControlled(controlled); err != nil {
		return err
	}
	return drainIfMuchBlamed(w.tx, health, slices.Sorted(maps.Keys(against))...)
}

func (w *attemptWrite) usedNodes() (map[string]bool, error) {
	allocations, err := w.tx.Allocations(w.attempt.ID)
	used := make(map[string]bool, len(allocations))
	for _, allocation := range allocations {
		used[allocation.Node] = true
	}
	return used, err
}

// warnsAgain reports whether a run's latest attempt has a warning of what a node was blamed for, such as a straggler.
func warnsAgain(run *store.Run, b *store.Blame) bool {
	return slices.ContainsFunc(run.Warnings, func(w spec.Cause) bool { return w.Code == b.Code && w.Attempt == run.Attempt })
}

// ReviewBlames counts the blames of runs that have long gone on without the node, and makes the drains that are due.
func (m *Manager) ReviewBlames(ctx context.Context) error {
	now := store.TimeOf(m.Clock.Now())
	due, err := store.Get(ctx, m.Store, func(r store.Reader) (bool, error) { return needsReview(r, now) })
	if err != nil || !due {
		return err
	}
	return m.lead(ctx, func(tx *store.Tx) error {
		outlasted, err := outlastedBlames(tx.Reader, now)
		if err != nil {
			return err
		}
		if err := tx.SetBlameWeight(outlasted, spec.BlameCounts); err != nil {
			return err
		}
		nodes, err := tx.MuchBlamedNodes(windowStart(now))
		if err != nil {
			return err
		}
		return drainIfMuchBlamed(tx, m.Health, nodes...)
	})
}

func needsReview(r store.Reader, now store.Time) (bool, error) {
	outlasted, err := outlastedBlames(r, now)
	if err != nil || len(outlasted) > 0 {
		return true, err
	}
	nodes, err := r.MuchBlamedNodes(windowStart(now))
	if err != nil {
		return false, err
	}
	for _, node := range nodes {
		grounds, err := groundsForDrain(r, node, now)
		if err != nil || grounds != nil {
			return true, err
		}
	}
	return false, nil
}

// outlastedBlames lists the ids of the unproven blames whose runs have since got past that point on other nodes.
func outlastedBlames(r store.Reader, now store.Time) (ids []int64, err error) {
	blames, err := r.UnprovenBlamesOfRunning(windowStart(now))
	if err != nil {
		return nil, err
	}
	for _, b := range blames {
		outlasted, err := isOutlasted(r, &b, now)
		if err != nil {
			return nil, err
		}
		if outlasted {
			ids = append(ids, b.ID)
		}
	}
	return ids, nil
}

func isOutlasted(r store.Reader, b *store.Blame, now store.Time) (bool, error) {
	run, err := r.Run(b.RunID)
	if err != nil {
		return false, err
	}
	attempt, err := r.CurrentAttempt(run)
	if err != nil {
		return false, err
	}
	failedAfter := b.At.Time().Sub(b.PlacedAt.Time())
	proof := min(max(2*failedAfter, steadyAfter), longestProof)
	hangs := slices.ContainsFunc(run.Warnings, func(w spec.Cause) bool { return w.Hangs() })
	if now < attempt.PlacedAt.Add(proof) || warnsAgain(run, b) || hangs {
		return false, nil
	}
	used, err := r.AttemptUses(attempt.ID, b.Node)
	return !used, err
}

// AvoidAwaitedNodes makes a new run the control for its program's blames. It starts away from the
// nodes that only this program has blamed, which shows whether the program fails at first anywhere.
func AvoidAwaitedNodes(tx *store.Tx, run *store.Run) error {
	if !triesAgain(&run.Spec) {
		return nil
	}
	nodes, err := tx.NodesAwaitingControl(programOf(run), windowStart(tx.Now))
	for _, node := range nodes {
		avoid(&run.Retry, node)
	}
	return err
}

func drainIfMuchBlamed(tx *store.Tx, health Health, nodes ...string) error {
	for _, node := range nodes {
		grounds, err := groundsForDrain(tx.Reader, node, tx.Now)
		if err != nil {
			return err
		}
		if grounds == nil {
			continue
		}
		if err := health.Suspect(tx, Suspicion{Node: node, Finding: blamedFinding(grounds), Drain: true}); err != nil {
			return err
		}
	}
	return nil
}

// groundsForDrain lists the blames for which a node is to be drained now, or is nil. A lost node
// waits until it is back, since the breaker does not count it.
func groundsForDrain(r store.Reader, name string, now store.Time) ([]store.Blame, error) {
	blames, err := r.CountedBlames(name, windowStart(now))
	if err != nil {
		return nil, err
	}
	grounds := independent(blames)
	if len(grounds) < spec.BlamesToDrain {
		return nil, nil
	}
	node, err := r.Node(name)
	if err != nil || !inService(node) {
		return nil, err
	}
	return grounds, nil
}

// inService reports whether a node is neither lost nor drained, nor waits for the breaker to let it be.
func inService(node *store.Node) bool {
	state, _ := node.State()
	return state == spec.NodeReady && len(node.RefusedDrains) == 0
}

// independent picks, from a node's blames in their order, those that are separate evidence:
// one for each run, one for a fault that ends several runs, and one for a program without a control.
func independent(blames []store.Blame) []store.Blame {
	controlled := map[string]bool{}
	for _, b := range blames {
		controlled[b.Program] = controlled[b.Program] || b.Controlled
	}
	var picked []store.Blame
	for _, b := range blames {
		repeats := func(earlier store.Blame) bool {
			sameFault := b.PointsAt == spec.OriginNode && b.Code == earlier.Code && b.PlacedAt < earlier.At
			sameProgram := b.Program == earlier.Program && !b.Observed && !controlled[b.Program]
			return b.RunID == earlier.RunID || sameFault || sameProgram
		}
		if !slices.ContainsFunc(picked, repeats) {
			picked = append(picked, b)
		}
	}
	return picked
}

func blamedFinding(grounds []store.Blame) spec.Finding {
	var latest []string
	for _, b := range grounds[len(grounds)-spec.BlamesToDrain:] {
		latest = append(latest, fmt.Sprintf("run %d (%s)", b.RunID, b.Code))
	}
	return spec.Finding{
		Code:   spec.FindingBlamed,
		Detail: fmt.Sprintf("%d runs have blamed it within %d days, lately %s", len(grounds), spec.BlameWindow/(24*time.Hour), strings.Join(latest, ", ")),
		Advice: "A short diagnosis can miss a fault that comes and goes. Read the node's blames and its kernel log. Resuming it starts the count afresh.",
	}
}
