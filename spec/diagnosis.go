package spec

// Suspects is what a diagnosis or a preflight check blames.
type Suspects struct {
	Nodes []string   `json:"nodes"`
	Links [][]string `json:"links" doc:"Each is two nodes that work with others, but not with each other."`
}

// Diagnosis is the evidence of a run of kind diagnose.
type Diagnosis struct {
	Nodes  []NodeVerdict `json:"nodes" doc:"In the order of the run's ranks."`
	Pairs  []PairVerdict `json:"pairs" doc:"The bandwidth matrix, which is symmetric: one entry for each pair of nodes that was measured."`
	Rounds int           `json:"rounds"`
	// TypicalBusBW is what slowness is judged against.
	TypicalBusBW float64 `json:"typical_busbw" doc:"What a sound pair of this fleet reaches, in GB/s."`
}

// Verdict is what a diagnosis makes of a node or a pair.
type Verdict string

// The verdicts.
const (
	VerdictPassed    Verdict = "passed"
	VerdictSlow      Verdict = "slow"
	VerdictDead      Verdict = "dead"
	VerdictWrong     Verdict = "wrong"
	VerdictUndecided Verdict = "undecided"
)

// NodeVerdict is one node in a diagnosis.
type NodeVerdict struct {
	Name    string  `json:"name"`
	Verdict Verdict `json:"verdict" enum:"passed,slow,dead,wrong,undecided" doc:"undecided: something is wrong, and the evidence does not say where."`
	Detail  string  `json:"detail,omitempty"`
	GFLOPS  float64 `json:"gflops" doc:"The matrix product on its slowest device; 0 if there is no figure."`
}

// PairVerdict is one cell of the bandwidth matrix.
type PairVerdict struct {
	A       int     `json:"a" doc:"An index into nodes, below b."`
	B       int     `json:"b"`
	BusBW   float64 `json:"busbw" doc:"All-reduce bus bandwidth in GB/s, the best of its measurements; 0 if there is none."`
	Verdict Verdict `json:"verdict" enum:"passed,slow,dead,wrong"`
}
