package wire

import "ringside/spec"

// MaxRecordBytes bounds one line of [StreamMetrics] or [StreamLogged].
const MaxRecordBytes = 1_000_000

// Logged is what a script gave to a logging library at one step. In JSON it is one line of [StreamLogged].
type Logged struct {
	Source spec.Source `json:"source"`
	// WorldRank is nil if it is not known, and Step if the script gave none.
	WorldRank *int   `json:"world_rank,omitempty"`
	Step      *int64 `json:"step,omitempty"`
	// Counted says that the script gave no step, so the steps only count its calls. A printed line that states its step is better.
	Counted bool `json:"counted,omitempty"`
	// Label tells apart ranks whose world rank is not known. It becomes [Origin.Label].
	Label string `json:"label,omitempty"`
	// Lost says that the record only names series, whose later values may be in a damaged part of a file. Its numbers mean nothing.
	Lost bool `json:"lost,omitempty"`
	// At is when the script logged it, or 0 if that is not known.
	At Moment `json:"at,omitempty"`
	// Values has the script's own names.
	Values map[string]spec.Float `json:"values"`
}
