package batcher

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"

	"ringside/spec"
	"ringside/wire"
)

// Limits on what the probes' lines may add to one batch.
const (
	maxProbeSeries = 32
	maxProbeRanks  = 1024
	maxWorldRank   = 1 << 24
	maxStep        = 1<<53 - 1
)

// probePoints is the probes' points in the batch under way, by the name of their series.
type probePoints struct {
	added bool
	run   map[string][]spec.Point
	own   map[int]map[string][]spec.Point // by world rank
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
		if err := b.probe.addLine(line); err != nil {
			loss = "a line was passed over, because " + err.Error()
		}
	}
	if loss == "" {
		return
	}
	piece.Data = nil
	piece.Warnings = []spec.Cause{{
		Code:     spec.CauseSeriesDropped,
		Node:     b.node,
		Evidence: fmt.Sprintf("the probe's series of process %d lack some steps: %s", piece.Process, loss),
		Advice:   "The script's own series are not affected. Check the space in the worker's data folder, and that the script does not write to " + wire.ProbeStepsVariable + ".",
	}}
	b.body.Pieces = append(b.body.Pieces, piece)
}

// addLine returns errors that quote nothing of the line, which is not masked.
func (p *probePoints) addLine(text []byte) error {
	var line wire.ProbeSteps
	if json.Unmarshal(text, &line) != nil {
		return errors.New("it cannot be read")
	}
	if line.WorldRank < 0 || line.WorldRank >= maxWorldRank {
		return errors.New("its world rank is out of range")
	}
	if p.own == nil {
		p.run = map[string][]spec.Point{}
		p.own = map[int]map[string][]spec.Point{}
	}
	if p.own[line.WorldRank] == nil {
		if len(p.own) >= maxProbeRanks {
			return fmt.Errorf("the node reports more than %d world ranks", maxProbeRanks)
		}
		p.own[line.WorldRank] = map[string][]spec.Point{}
	}
	if err := addColumns(p.own[line.WorldRank], line.Steps, line.Own); err != nil {
		return err
	}
	return addColumns(p.run, line.Steps, line.Run)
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
