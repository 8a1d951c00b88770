package batcher

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"ringside/formats/runlog"
	"ringside/spec"
	"ringside/wire"
)

// Limits on what the probes' lines may add to one batch.
const (
	maxProbeSeries = 32
	maxProbeCounts = 1024
	maxWorldRank   = 1 << 24
	maxStep        = 1<<53 - 1
)

// probePoints is the probes' points in the batch under way.
type probePoints struct {
	added  bool
	counts []*probeCount // in the order of their first lines
}

// probeCount is the points of one Python process, by the name of their series.
type probeCount struct {
	worldRank int
	counter   int64
	run, own  map[string][]spec.Point
}

// addProbeSteps takes whole lines of [wire.ProbeSteps]. The batch gets the piece only to warn of lines that were lost.
func (b *Batcher) addProbeSteps(piece wire.Piece) {
	b.probe.added = true
	data := piece.Data
	loss := ""
	if piece.Gap != "" {
		loss = "bytes were dropped " + piece.Gap
		_, data, _ = bytes.Cut(data, []byte{'\n'}) // The first line may be torn.
	}
	for line := range bytes.Lines(data) {
		if err := b.addProbeLine(line); err != nil {
			loss = "a line was passed over, because " + err.Error()
		}
	}
	if loss == "" {
		return
	}
	piece.Data = nil
	piece.Warnings = []spec.Cause{{
		Code:     spec.CauseProbeSeriesDropped,
		Node:     b.node,
		Evidence: fmt.Sprintf("the probe's series of process %d lack some steps: %s", piece.Process, loss),
		Advice:   "The script's own series are not affected. Check the space in the worker's data folder, and that the script does not write to " + wire.ProbeStepsVariable + ".",
	}}
	b.body.Pieces = append(b.body.Pieces, piece)
}

// addProbeLine returns errors that quote nothing of the line, which is not masked.
func (b *Batcher) addProbeLine(text []byte) error {
	var line wire.ProbeSteps
	if json.Unmarshal(text, &line) != nil {
		return errors.New("it cannot be read")
	}
	if line.WorldRank < 0 || line.WorldRank >= maxWorldRank {
		return errors.New("its world rank is out of range")
	}
	b.addProbeTimes(&line)
	return b.probe.add(&line)
}

func (p *probePoints) add(line *wire.ProbeSteps) error {
	i := slices.IndexFunc(p.counts, func(c *probeCount) bool { return c.worldRank == line.WorldRank && c.counter == line.Counter })
	if i < 0 {
		if len(p.counts) >= maxProbeCounts {
			return fmt.Errorf("more than %d processes of the node report at once", maxProbeCounts)
		}
		i = len(p.counts)
		p.counts = append(p.counts, &probeCount{line.WorldRank, line.Counter, map[string][]spec.Point{}, map[string][]spec.Point{}})
	}
	if err := addColumns(p.counts[i].own, line.Steps, line.Own); err != nil {
		return err
	}
	if len(line.Run) > 0 && p.runSeriesBesides(p.counts[i]) > maxProbeCounts {
		return fmt.Errorf("the node's processes report more than %d series at once", maxProbeCounts)
	}
	return addColumns(p.counts[i].run, line.Steps, line.Run)
}

func (p *probePoints) runSeriesBesides(except *probeCount) int {
	total := 0
	for _, count := range p.counts {
		if count != except {
			total += len(count.run)
		}
	}
	return total
}

// runSeries is the points for series of the whole run.
func (p *probePoints) runSeries() []wire.SeriesPoints {
	var list []wire.SeriesPoints
	for _, count := range p.counts {
		for _, name := range slices.Sorted(maps.Keys(count.run)) {
			series := columns(name, runlog.FirstOfEachStep(count.run[name]))
			series.Counter = count.counter
			list = append(list, series)
		}
	}
	return list
}

// rankValues is the points for the ranks' own series.
func (p *probePoints) rankValues() ([]wire.RankValues, error) {
	var list []wire.RankValues
	for _, count := range p.counts {
		if len(count.own) == 0 {
			continue
		}
		var series []wire.RankSeries
		for _, name := range slices.Sorted(maps.Keys(count.own)) {
			series = append(series, wire.RankSeries{Name: name, Points: runlog.FirstOfEachStep(count.own[name])})
		}
		encoded, err := json.Marshal(series)
		if err != nil {
			return nil, err
		}
		list = append(list, wire.RankValues{WorldRank: count.worldRank, Series: encoded, Counter: count.counter})
	}
	return list, nil
}

func addColumns(to map[string][]spec.Point, steps []int64, byName map[string][]*spec.Float) error {
	for name, values := range byName {
		switch {
		case !spec.ValidSeriesName(name):
			return errors.New("the name of a series is not valid")
		case len(values) != len(steps):
			return errors.New("a series does not have a value for each step")
		case to[name] == nil && len(to) >= maxProbeSeries:
			return fmt.Errorf("there are more than %d series", maxProbeSeries)
		}
		for i, value := range values {
			if steps[i] < 0 || steps[i] > maxStep {
				return errors.New("a step is out of range")
			}
			if value != nil {
				to[name] = append(to[name], spec.Point{Step: steps[i], Value: *value})
			}
		}
	}
	return nil
}
