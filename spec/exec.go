package spec

// Exec asks for a command beside a running rank, in its environment.
type Exec struct {
	Rank    int      `json:"rank,omitempty" minimum:"0" doc:"Default: 0."`
	Node    string   `json:"node,omitempty" doc:"In place of rank: one of the run's nodes, which under launch: leader need have no rank."`
	Command []string `json:"command" minItems:"1" doc:"The program and its arguments. Its standard input is empty."`
}

// Guest is an exec session: a process that joined a running attempt, with a range of its output.
// Its output is not part of the run's log, and its failure does not end the run.
type Guest struct {
	ID     string `json:"id"`
	Output []byte `json:"output" doc:"Its standard output and error from the offset that was asked for, in base64."`
	Next   int64  `json:"next" doc:"The offset to ask for next."`
	// ExitCode is 255 if its node or its attempt ended first, as with ssh.
	ExitCode *int `json:"exit_code" doc:"Set once it has ended and no output is left to read."`
}

// Environment is the variables that a rank was started with. Secrets are masked.
type Environment struct {
	Rank      int               `json:"rank"`
	Attempt   int               `json:"attempt"`
	Variables map[string]string `json:"variables"`
}
