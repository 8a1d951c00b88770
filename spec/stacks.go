package spec

// Stacks is where the ranks of a run stand, with equal stacks folded together.
type Stacks struct {
	Stacks  []StackGroup `json:"stacks" doc:"The smallest group comes first."`
	Missing []int        `json:"missing" doc:"The world ranks whose stacks could not be read."`
}

// StackGroup is one stack, and the ranks that have it.
type StackGroup struct {
	WorldRanks []int        `json:"world_ranks"`
	Frames     []StackFrame `json:"frames" doc:"The main thread's, innermost first."`
}

// StackFrame is one call in a Python stack.
type StackFrame struct {
	File     string `json:"file" cbor:"1,keyasint"`
	Line     int    `json:"line" cbor:"2,keyasint"`
	Function string `json:"function" cbor:"3,keyasint"`
	Library  bool   `json:"library,omitempty" cbor:"4,keyasint,omitempty" doc:"Whether the file is part of Python or of an installed package."`
}
