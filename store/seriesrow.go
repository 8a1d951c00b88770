package store

import (
	"encoding/json"

	"ringside/spec"
	"ringside/wire"
)

// WholeRun is the rank of a series that belongs to no one rank.
const WholeRun = -1

// seriesRow is one series of one attempt. Its migrations describe the columns.
type seriesRow struct {
	ID          int64
	RunID       int64
	Attempt     int
	Rank        int
	Name        string
	Probe       bool
	Origin      string
	ReplacedSeq int64
}

func (seriesRow) TableName() string { return "series" }

func (s seriesRow) describe(points []spec.Point) spec.Series {
	described := spec.Series{Name: s.Name, Attempt: s.Attempt, Probe: s.Probe, Points: orEmpty(points)}
	if s.Rank != WholeRun {
		described.Rank = &s.Rank
	}
	origin := decodeOrigin(s.Origin)
	if !isFromOutput(origin) {
		return described
	}
	described.Source = origin.Source
	if origin.WorldRank == wire.UnknownRank {
		described.FromProcess = &origin.Process
	} else {
		described.FromRank = &origin.WorldRank
	}
	return described
}

// isFromOutput reports whether a node parsed the origin's points. Their steps then rise from one block to the next.
func isFromOutput(origin wire.Origin) bool {
	return origin.Source != "" && origin.Source != spec.SourcePosted
}

func encodeOrigin(origin wire.Origin) string {
	if origin.Source == "" {
		return ""
	}
	text, _ := json.Marshal(origin) // our own types always encode
	return string(text)
}

func decodeOrigin(text string) (origin wire.Origin) {
	_ = decode([]byte(text), &origin) // one that cannot be read is unknown
	return origin
}
