package spec

import "time"

// Blame is a verdict that named a node, and what came of it.
type Blame struct {
	Run       string      `json:"run"`
	Name      string      `json:"name" doc:"The run's."`
	Attempt   int         `json:"attempt"`
	Code      string      `json:"code" doc:"The cause's."`
	Reason    string      `json:"reason" doc:"Why the attempt ended."`
	At        time.Time   `json:"at"`
	Weight    BlameWeight `json:"weight" enum:"unproven,counts,program,network,expired,resumed" doc:"Only a blame that counts leads to a drain. program: the program failed in the same way on another node, or has since succeeded on this one. network: the cause named no node. resumed: the node has been resumed since."`
	Test      TestOutcome `json:"test" enum:"testing,passed,failed,undecided,skipped" doc:"What became of the node's diagnosis."`
	Detail    string      `json:"detail,omitempty" doc:"What the diagnosis found, or why there was none."`
	Diagnosis string      `json:"diagnosis,omitempty" doc:"The id of the diagnosis's run."`
}

// BlameWeight says whether a blame counts towards its node's drain.
type BlameWeight string

// The weights.
const (
	BlameUnproven BlameWeight = "unproven" // nothing shows yet whether the node or the program was at fault
	BlameCounts   BlameWeight = "counts"
	BlameProgram  BlameWeight = "program"
	BlameNetwork  BlameWeight = "network"
	BlameExpired  BlameWeight = "expired" // older than [BlameWindow]
	BlameResumed  BlameWeight = "resumed"
)

// A node is drained once the blames of BlamesToDrain different runs count within BlameWindow.
const (
	BlamesToDrain = 3
	BlameWindow   = 7 * 24 * time.Hour
)

// TestOutcome is what became of the diagnosis of a blamed node.
type TestOutcome string

// The outcomes.
const (
	TestUnderWay  TestOutcome = "testing"
	TestPassed    TestOutcome = "passed"
	TestFailed    TestOutcome = "failed"
	TestUndecided TestOutcome = "undecided"
	TestSkipped   TestOutcome = "skipped"
)

// The codes of the entries that blames make in a node's history.
const (
	FindingSuspect = "suspect"
	FindingBlamed  = "blamed"
)

// NodeTest is a diagnosis that keeps new runs off a node until it ends.
type NodeTest struct {
	Run       string `json:"run" doc:"The run whose failure led to it."`
	Diagnosis string `json:"diagnosis,omitempty" doc:"The id of the diagnosis's run, once it has started."`
}
