package batcher

import (
	"encoding/json"
	"maps"
	"slices"

	"ringside/formats/runlog"
	"ringside/spec"
	"ringside/wire"
)

// series gathers a batch's points twice: once for the whole run, and once for the world rank that reported each.
type series struct {
	run    runlog.Points
	byRank map[int]*runlog.Points
}

// collector takes the points in one process's output. Where the process is itself a world
// rank they are all its own, and otherwise each belongs to the rank that its line states, if any.
func (s *series) collector(job *spec.Spec, processRank int) runlog.Emit {
	isWorldRank := job.Launch == spec.LaunchPerRank || job.Ranks() == 1
	return func(name string, worldRank int, point spec.Point) {
		s.run.Add(name, runlog.UnknownRank, point)
		if isWorldRank {
			worldRank = processRank
		}
		if worldRank >= 0 && worldRank < job.Ranks() {
			s.of(worldRank).Add(name, runlog.UnknownRank, point)
		}
	}
}

func (s *series) of(worldRank int) *runlog.Points {
	if s.byRank == nil {
		s.byRank = map[int]*runlog.Points{}
	}
	if s.byRank[worldRank] == nil {
		s.byRank[worldRank] = &runlog.Points{}
	}
	return s.byRank[worldRank]
}

func (s *series) addTo(body *wire.BatchBody) error {
	for _, one := range s.run.Series {
		columns := wire.SeriesPoints{Name: one.Name}
		for _, point := range one.Points {
			columns.Steps = append(columns.Steps, point.Step)
			columns.Values = append(columns.Values, float64(point.Value))
		}
		body.Series = append(body.Series, columns)
	}
	for _, rank := range slices.Sorted(maps.Keys(s.byRank)) {
		encoded, err := json.Marshal(s.byRank[rank].Series)
		if err != nil {
			return err
		}
		body.Values = append(body.Values, wire.RankValues{WorldRank: rank, Series: encoded})
	}
	return nil
}
