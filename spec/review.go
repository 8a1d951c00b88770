package spec

// Review is what the server makes of a spec or a suite, without running it.
type Review struct {
	Errors   []FieldError `json:"errors"`
	Uploads  []string     `json:"uploads" doc:"The relative paths that it names. Each has an error until a blob takes its place."`
	Warnings []FieldError `json:"warnings,omitempty" doc:"What would be accepted, but is unlikely to do what was meant. Only a spec with no errors has any."`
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
