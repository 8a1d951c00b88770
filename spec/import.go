package spec

// Import asks for a saved log to be stored as a run.
type Import struct {
	Name   string            `json:"name" minLength:"1" maxLength:"200" doc:"The run's name, such as the file's."`
	Log    string            `json:"log" doc:"The log, as the ref of a blob. It may also be one of TensorBoard's event files, or a tar archive of some."`
	Expect []Expectation     `json:"expect,omitempty" doc:"Checks, as in a spec."`
	Labels map[string]string `json:"labels,omitempty" doc:"The labels of the nodes that the log came from, for the checks' when."`
	// MetricsPattern is as in a spec.
	MetricsPattern string `json:"metrics_pattern,omitempty" doc:"As in a spec."`
}
