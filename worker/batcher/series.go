package batcher

import (
	"encoding/json"
	"maps"
	"slices"

	"ringside/formats/runlog"
	"ringside/spec"
	"ringside/wire"
)

// collector takes the points in one process's output. Where the process is itself a world
// rank they are all its own, and otherwise each belongs to the rank that its line states, if any.
func (b *Batcher) collector(processRank int) runlog.Emit {
	if b.spec.HasLauncher() && b.spec.Ranks() > 1 {
		return b.points.Add
	}
	return func(name string, _ int, point spec.Point) { b.points.Add(name, processRank, point) }
}

// runSeries is the batch's points for the run's own series.
func (b *Batcher) runSeries() []wire.SeriesPoints {
	list := make([]wire.SeriesPoints, len(b.points.Series))
	for i, series := range b.points.Series {
		list[i].Name = series.Name
		for _, point := range series.Points {
			list[i].Steps = append(list[i].Steps, point.Step)
			list[i].Values = append(list[i].Values, float64(point.Value))
		}
	}
	return list
}

// rankValues is the batch's points whose world rank is known.
func (b *Batcher) rankValues() ([]wire.RankValues, error) {
	byRank := map[int][]spec.Series{}
	for _, series := range b.points.ByRank {
		if series.Rank != nil {
			byRank[*series.Rank] = append(byRank[*series.Rank], spec.Series{Name: series.Name, Points: series.Points})
		}
	}
	var list []wire.RankValues
	for _, rank := range slices.Sorted(maps.Keys(byRank)) {
		encoded, err := json.Marshal(byRank[rank])
		if err != nil {
			return nil, err
		}
		list = append(list, wire.RankValues{WorldRank: rank, Series: encoded})
	}
	return list, nil
}
