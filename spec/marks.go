package spec

// Mark is a step of a series that a chart should point out.
type Mark struct {
	Series   string `json:"series"`
	Step     int64  `json:"step"`
	Kind     string `json:"kind" enum:"nonfinite,skipped" doc:"skipped: the update was left out, as after an overflow that loss scaling recovers from."`
	Value    *Float `json:"value,omitempty" doc:"The series' value, if that is what was not finite."`
	Elements Float  `json:"elements,omitempty" doc:"How many elements of the gradient were not finite."`
}

// The kinds of marks.
const (
	MarkNonfinite = "nonfinite"
	MarkSkipped   = "skipped"
)

// MarkList has the marks of a run's series.
type MarkList struct {
	Marks []Mark `json:"marks" doc:"By series and step. A long series is thinned first, so not all of its marks are listed."`
}
