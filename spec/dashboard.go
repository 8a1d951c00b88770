package spec

// Progress is how far a run has come, in few enough bytes for a list.
type Progress struct {
	Run  string  `json:"run"`
	Loss []Point `json:"loss" doc:"The loss, thinned. Where attempts overlap, the later one's. The last point is the last step."`
	Size *int64  `json:"size" doc:"The message size of the newest sweep row."`
}

// ProgressList has the progress of those of the runs asked for that exist.
type ProgressList struct {
	Runs []Progress `json:"runs"`
}

// LogLine is a line of one rank's log, without terminal codes. Of a line that redraws itself, it is the last drawing that matched.
type LogLine struct {
	Rank   int    `json:"rank"`
	Number int    `json:"number" doc:"From 1, among the lines of the rank that the server holds."`
	Text   string `json:"text"`
}

// LogLineList is the first lines that match a search.
type LogLineList struct {
	Lines []LogLine `json:"lines"`
	More  bool      `json:"more" doc:"Whether further lines match."`
	Gap   bool      `json:"gap" doc:"Whether the search passed output that was dropped, after which numbers are lower than the rank's own."`
}

// Review is what the server makes of a spec or a suite, without running it.
type Review struct {
	Errors  []FieldError `json:"errors"`
	Uploads []string     `json:"uploads" doc:"The relative paths that it names. Each has an error until a blob takes its place."`
}

// Example is one of the specs that come with Ringside.
type Example struct {
	Name string `json:"name"`
	Text string `json:"text"`
}

// ExampleList is all examples, by name.
type ExampleList struct {
	Examples []Example `json:"examples"`
}

// Usual is the median bus bandwidth of one row in earlier runs that passed with the same shape.
type Usual struct {
	Sweep int     `json:"sweep"`
	Size  int64   `json:"size"`
	Type  *string `json:"type"`
	RedOp *string `json:"redop"`
	BusBW Float   `json:"busbw" doc:"GB/s, in place."`
}

// Baseline is what a baseline expectation compares a run with, at every size.
type Baseline struct {
	Rows []Usual `json:"rows"`
}
