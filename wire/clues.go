package wire

// Clues is what a worker found out that may explain its attempt's failure.
type Clues struct {
	// Stacks has one entry for each training process of an allocation that stalled. It is empty unless every rank that was still running has one.
	Stacks []Stack `json:"stacks,omitempty"`
	// Ignored has paths that a rank or the spec asked for, and that .gitignore kept out of the upload.
	Ignored []IgnoredPath `json:"ignored,omitempty"`
}

// Stack is where the main thread of a Python process stood.
type Stack struct {
	// Process is the one that we started, which this is or descends from.
	Process int `json:"process"`
	// WorldRank is its rank by its own variables, or empty.
	WorldRank string `json:"world_rank,omitempty"`
	// Digest is equal for equal stacks.
	Digest string `json:"digest"`
	// Where is the innermost frame outside any installed package, as in "next_batch (data.py:88)".
	Where string `json:"where"`
	// Waiting says that it is inside a call that waits for other ranks.
	Waiting bool `json:"waiting,omitempty"`
	// MayWait says that it may be waiting for its GPU, and so for other ranks, in a line of its own.
	MayWait bool `json:"may_wait,omitempty"`
}

// IgnoredPath is a path of the work folder, and the pattern that left it out.
type IgnoredPath struct {
	// Named is how the rank or the spec wrote it, which for a Python module is no path.
	Named   string `json:"named"`
	Path    string `json:"path"`
	Pattern string `json:"pattern"`
}
