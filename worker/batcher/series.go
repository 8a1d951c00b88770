package batcher

import (
	"encoding/json"
	"maps"
	"slices"

	"ringside/formats/runlog"
	"ringside/spec"
	"ringside/wire"
)

// scriptPoints is the script's points in the batch under way.
type scriptPoints struct {
	run    runlog.Curves
	byRank map[int]*runlog.Curves // by world rank
}

// collector takes the points in one process's output.
func (b *Batcher) collector(process int, task *wire.Task) runlog.Emit {
	return func(name string, from wire.Origin, point spec.Point) {
		b.script.add(name, runlog.InTask(from, process, task, b.spec), point)
	}
}

func (p *scriptPoints) add(name string, from wire.Origin, point spec.Point) {
	p.run.Add(name, from, point)
	if from.WorldRank == wire.UnknownRank {
		return
	}
	own := p.byRank[from.WorldRank]
	if own == nil {
		if p.byRank == nil {
			p.byRank = map[int]*runlog.Curves{}
		}
		own = &runlog.Curves{}
		p.byRank[from.WorldRank] = own
	}
	own.Add(name, from, point)
}

// runSeries is the points for the run's own series.
func (p *scriptPoints) runSeries() []wire.SeriesPoints {
	list := make([]wire.SeriesPoints, len(p.run.List))
	for i, curve := range p.run.List {
		list[i] = columns(curve.Name, curve.Points)
		list[i].Origin = curve.Origin
	}
	return list
}

func columns(name string, points []spec.Point) wire.SeriesPoints {
	series := wire.SeriesPoints{Name: name}
	for _, point := range points {
		series.Steps = append(series.Steps, point.Step)
		series.Values = append(series.Values, float64(point.Value))
	}
	return series
}

// rankValues is the points whose world rank is known.
func (p *scriptPoints) rankValues() ([]wire.RankValues, error) {
	var list []wire.RankValues
	for _, rank := range slices.Sorted(maps.Keys(p.byRank)) {
		var series []wire.RankSeries
		for _, curve := range p.byRank[rank].List {
			from := curve.Origin
			series = append(series, wire.RankSeries{Name: curve.Name, Source: from.Source, Label: from.Label, Alias: from.Alias, Counted: from.Counted, Points: curve.Points})
		}
		encoded, err := json.Marshal(series)
		if err != nil {
			return nil, err
		}
		list = append(list, wire.RankValues{WorldRank: rank, Series: encoded})
	}
	return list, nil
}
