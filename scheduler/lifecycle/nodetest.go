package lifecycle

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"ringside/spec"
	"ringside/store"
	"ringside/verdict/diagnosis"
)

const (
	// retestAfter is how long a node in which a test found no fault is not tested again.
	retestAfter = 10 * time.Minute
	// maxFruitlessTests bounds the tests that find no fault, for each user and hour.
	maxFruitlessTests = 8
	// crashLoopStreak is how many failures in a row, with no progress between them, show that a run would fail anywhere.
	crashLoopStreak = 3
)

// TestLimit is the longest that a test keeps a node out of service, or a run waiting.
func TestLimit(device spec.DeviceKind) time.Duration {
	if device == spec.DeviceCUDA {
		return 10 * time.Minute
	}
	return 2 * time.Minute
}

func (w *attemptWrite) newTest() *store.NodeTest {
	device := spec.DeviceCPU // Only NVIDIA's GPUs have tests of their own.
	if w.run.Device == spec.DeviceCUDA {
		device = spec.DeviceCUDA
	}
	return &store.NodeTest{Run: w.run.ID, Attempt: w.attempt.Number, Device: device, Code: w.attempt.Cause.Code, Until: w.tx.Now.Add(TestLimit(device))}
}

// suspectNode keeps new runs off a blamed node until the scheduler has had it tested, or notes in the blame why not.
func (w *attemptWrite) suspectNode(node *store.Node, blame *store.Blame) (err error) {
	blame.Detail, err = w.whyUntested(node, blame)
	if err != nil {
		return err
	}
	if blame.Detail != "" {
		blame.Test = spec.TestSkipped
		return nil
	}
	blame.Test = spec.TestUnderWay
	blamedBefore, err := w.tx.HasBlamed(w.run.ID, node.Name)
	if err != nil {
		return err
	}
	test := w.newTest()
	test.Yields = !blamedBefore && blame.PointsAt != spec.OriginNode
	heldOthersUp := slices.Contains([]string{spec.CauseHang, spec.CauseCollectiveTimeout, spec.CauseStalled}, blame.Code)
	test.WantsPeers = blame.Code == spec.CauseStraggler || heldOthersUp && w.run.Spec.Nodes > 1
	return w.tx.SetNodeTest([]string{node.Name}, test)
}

// whyUntested is empty if a blamed node is to be tested.
func (w *attemptWrite) whyUntested(node *store.Node, blame *store.Blame) (string, error) {
	switch {
	case w.run.State != spec.Queued:
		return "the run did not start again", nil
	case w.attempt.Cause.Origin() == spec.OriginProgram:
		return "the cause points at the program", nil
	case blame.Weight == spec.BlameProgram && w.run.Retry.Streak >= crashLoopStreak:
		return "the run keeps failing in the same way on other nodes", nil
	case w.attempt.Cause.Code == spec.CauseNodeLost || !node.Connected:
		return "it was out of touch", nil
	case !inService(node):
		return "it was drained, or due to be", nil
	case node.Test != nil:
		return "it was being tested already", nil
	}
	tested, err := w.tx.WasTested(node.Name, w.tx.Now.Add(-retestAfter))
	if err != nil {
		return "", err
	}
	if tested {
		return "it had just been tested", nil
	}
	spent, err := w.hasSpentTests()
	if err != nil || !spent {
		return "", err
	}
	return fmt.Sprintf("within an hour, %s's runs had led to %d tests that found no fault", w.run.UserName, maxFruitlessTests), nil
}

func (w *attemptWrite) hasSpentTests() (bool, error) {
	count, err := w.tx.CountFruitlessTests(w.run.UserName, w.tx.Now.Add(-time.Hour))
	return count >= maxFruitlessTests, err
}

// suspectNetwork puts a restart off until the attempt's nodes have been tested together.
func (w *attemptWrite) suspectNetwork() error {
	if w.run.State != spec.Queued {
		return nil
	}
	names, err := w.nodesForNetworkTest()
	if err != nil || len(names) == 0 {
		return err
	}
	blames := make([]store.Blame, len(names))
	for i, name := range names {
		blames[i] = w.newBlame(name)
		blames[i].Weight = spec.BlameNetwork
		blames[i].Test = spec.TestUnderWay
	}
	if err := w.tx.AddBlames(blames...); err != nil {
		return err
	}
	test := w.newTest()
	test.Network = true
	test.WantsPeers = w.run.Spec.Nodes > 1
	test.BackOffUntil = w.run.Retry.NotBefore
	if err := w.tx.SetNodeTest(names, test); err != nil {
		return err
	}
	w.run.Retry.NotBefore = max(test.Until, test.BackOffUntil)
	w.run.Reason = fmt.Sprintf("waiting up to %v for a diagnosis of its %s before it starts again: %s",
		spec.Duration(TestLimit(test.Device)), spec.Count(len(names), "node"), w.attempt.Reason)
	return w.tx.SaveRun(w.run)
}

// nodesForNetworkTest names those of the attempt's nodes that can be tested. It is nil if a test is not worth while.
func (w *attemptWrite) nodesForNetworkTest() (names []string, err error) {
	spent, err := w.hasSpentTests()
	if err != nil || spent {
		return nil, err
	}
	nodes, err := w.tx.AttemptNodes(w.attempt.ID)
	if err != nil {
		return nil, err
	}
	for _, node := range nodes {
		if inService(&node) && node.Connected && node.Test == nil {
			names = append(names, node.Name)
		}
	}
	tested, err := w.tx.NetworkTestedNodes(w.tx.Now.Add(-retestAfter))
	if err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(names, func(name string) bool { return !slices.Contains(tested, name) }) {
		return nil, nil
	}
	return names[:min(len(names), spec.MaxDiagnosedNodes)], nil
}

// NoteTest records that a test's diagnosis has started on some nodes.
func NoteTest(tx *store.Tx, nodes []string, test store.NodeTest) error {
	event := spec.NodeEvent{
		Type: spec.NodeEventFinding, Code: spec.FindingSuspect,
		Text: fmt.Sprintf("attempt %d of run %d ended with %s, so run %d tests it", test.Attempt, test.Run, test.Code, test.Diagnosis),
	}
	for _, node := range nodes {
		if err := tx.AddNodeEvent(node, event); err != nil {
			return err
		}
	}
	return tx.SetNodeTest(nodes, &test)
}

// excuseSharedNodes keeps a test from finding a node slow while other runs use its cores, buses and network.
func (w *attemptWrite) excuseSharedNodes() error {
	for i := range w.run.Diagnosis.Nodes {
		found := &w.run.Diagnosis.Nodes[i]
		if found.Verdict != spec.VerdictSlow {
			continue
		}
		node, err := w.tx.Node(found.Name)
		if errors.Is(err, store.ErrNotFound) {
			continue
		}
		if err != nil {
			return err
		}
		isSuspect := node.Test != nil && node.Test.Diagnosis == w.run.ID
		shared := slices.ContainsFunc(node.Held, func(slot store.Slot) bool { return slot.RunID != w.run.ID }) || len(node.Claims) > 0
		if isSuspect && shared {
			found.Verdict = spec.VerdictUndecided
			found.Detail = "it was slow, but other runs were using it: " + found.Detail
		}
	}
	return nil
}

// SkipTest returns nodes to service untested.
func SkipTest(tx *store.Tx, nodes []string, why string) error {
	for _, node := range nodes {
		if err := tx.SetTestOutcome(node, spec.TestSkipped, why); err != nil {
			return err
		}
	}
	return tx.SetNodeTest(nodes, nil)
}

// EndTest records what a test found, and lets go of its nodes and of a run that waits for it.
// A diagnosis that is still going is cancelled. One that blamed a node has drained it already.
func EndTest(tx *store.Tx, nodes []string, test store.NodeTest) error {
	result, err := tx.Run(test.Diagnosis)
	if errors.Is(err, store.ErrNotFound) {
		result = &store.Run{ID: test.Diagnosis, State: spec.Cancelled, Reason: "its run was deleted"}
	} else if err != nil {
		return err
	}
	if err := CancelRun(tx, result, "it did not finish in time"); err != nil {
		return err
	}
	for _, node := range nodes {
		if err := recordOutcome(tx, node, test, result); err != nil {
			return err
		}
	}
	if err := tx.SetNodeTest(nodes, nil); err != nil {
		return err
	}
	return StopWaiting(tx, test, result.Retry.Avoid)
}

func recordOutcome(tx *store.Tx, node string, test store.NodeTest, result *store.Run) error {
	outcome, detail := outcomeOf(node, test, result)
	if err := tx.SetTestOutcome(node, outcome, detail); err != nil {
		return err
	}
	if outcome == spec.TestFailed {
		return nil // The diagnosis has put that in the history.
	}
	text := fmt.Sprintf("it passed the diagnosis in run %d", result.ID)
	if outcome == spec.TestUndecided {
		text = fmt.Sprintf("the diagnosis in run %d was undecided: %s", result.ID, detail)
	}
	return tx.AddNodeEvent(node, spec.NodeEvent{Type: spec.NodeEventCleared, Code: spec.FindingSuspect, Text: text})
}

// outcomeOf is what a diagnosis's run made of a node.
func outcomeOf(node string, test store.NodeTest, result *store.Run) (outcome spec.TestOutcome, detail string) {
	if result.Suspects == nil {
		return spec.TestUndecided, result.Reason
	}
	found := spec.NodeVerdict{Verdict: spec.VerdictUndecided, Detail: result.Reason}
	if result.Diagnosis != nil {
		if i := slices.IndexFunc(result.Diagnosis.Nodes, func(n spec.NodeVerdict) bool { return n.Name == node }); i >= 0 {
			found = result.Diagnosis.Nodes[i]
		}
	}
	blamed := slices.Contains(result.Suspects.Nodes, node)
	endsBadLink := slices.ContainsFunc(result.Suspects.Links, func(link []string) bool { return slices.Contains(link, node) })
	switch {
	case blamed && found.Verdict == spec.VerdictUndecided: // The diagnosis could not even run on it.
		return spec.TestFailed, found.Detail
	case blamed:
		return spec.TestFailed, diagnosis.Describe(found)
	case found.Verdict != spec.VerdictPassed:
		return spec.TestUndecided, found.Detail
	case endsBadLink:
		return spec.TestPassed, "one of its links is bad"
	case test.Code == spec.CauseStraggler && result.Spec.Ranks() == 1:
		return spec.TestUndecided, "its results are right, and no idle node was there to compare its speed with"
	}
	return spec.TestPassed, ""
}

// StopWaiting lets a run that waits for a test of the network start again, away from the given nodes.
func StopWaiting(tx *store.Tx, test store.NodeTest, suspects []string) error {
	if !test.Network {
		return nil
	}
	run, err := tx.Run(test.Run)
	if errors.Is(err, store.ErrNotFound) {
		return nil
	}
	if err != nil || run.State != spec.Queued || run.Attempt != test.Attempt {
		return err
	}
	// The cause's own node only met the fault first.
	attempt, err := tx.CurrentAttempt(run)
	if err != nil {
		return err
	}
	if len(suspects) > 0 {
		run.Retry.Avoid = slices.DeleteFunc(run.Retry.Avoid, func(node string) bool { return node == attempt.Cause.Node })
	}
	for _, node := range suspects {
		avoid(&run.Retry, node)
	}
	run.Retry.NotBefore = test.BackOffUntil
	run.Reason = "waiting to start again: " + attempt.Reason
	return tx.SaveRun(run)
}
