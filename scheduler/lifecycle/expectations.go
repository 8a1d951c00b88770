package lifecycle

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"ringside/formats/runlog"
	"ringside/spec"
	"ringside/store"
	"ringside/verdict"
	"ringside/wire"
)

// checkExpectations adds the checks of the spec's expectations to the run.
func (j *judgement) checkExpectations(ctx context.Context) error {
	if len(j.run.Spec.Expect) == 0 {
		return nil
	}
	results := &verdict.Results{Labels: map[string]map[string]string{}, Matches: map[int]string{}, LastLineUnread: j.lastLineUnread}
	results.Layout = verdict.LayoutOf(&j.run.Spec)
	err := j.manager.Store.View(ctx, func(r store.Reader) error {
		nodes, err := r.AttemptNodes(j.attempt.ID)
		if err != nil {
			return err
		}
		for _, node := range nodes {
			results.Labels[node.Name] = node.Labels
		}
		return r.LoadResults(j.run, results)
	})
	if err != nil {
		return err
	}
	results.Streams, err = j.lastValues()
	if err != nil {
		return err
	}
	results.Measured, err = j.manager.Store.LastMeasured(ctx, j.run)
	if err != nil {
		return err
	}
	// Going backwards leaves the match of the lowest rank.
	for rank, reading := range slices.Backward(j.readings) {
		if reading == nil {
			continue
		}
		results.Printed = true
		for i, line := range reading.Matches {
			results.Matches[i] = fmt.Sprintf("rank %d: %s", rank, line)
		}
	}
	// A match shows that the patterns were in use, and saves parsing them.
	results.PatternsUnread = results.Printed && len(results.Matches) == 0 && !j.run.Spec.PatternsFit()
	j.run.Checks = append(j.run.Checks, verdict.Judge(j.run.Spec.Expect, results)...)
	return nil
}

// lastValues gives what each stream last had of the series that checks name.
func (j *judgement) lastValues() ([]verdict.Stream, error) {
	var streams []verdict.Stream
	for process, reading := range j.readings {
		if reading != nil && len(reading.Last) > 0 {
			streams = append(streams, j.streamOf(process, wire.StreamLog, reading.Last))
		}
	}
	for _, offset := range j.records {
		var reading runlog.Reading
		if err := json.Unmarshal(offset.Reading, &reading); err != nil {
			return nil, fmt.Errorf("load what was read of process %d's records: %w", offset.Process, err)
		}
		streams = append(streams, j.streamOf(j.process(offset.Process).Number, offset.Stream, reading.Last))
	}
	return streams, nil
}

func (j *judgement) streamOf(process int, name wire.Stream, last runlog.LastValues) verdict.Stream {
	s := &j.run.Spec
	stream := verdict.Stream{Process: process, Log: name == wire.StreamLog, Ranks: 1, Last: last}
	switch s.Launch {
	case spec.LaunchLeader:
		stream.Ranks = s.Ranks()
	case spec.LaunchPerNode:
		stream.Ranks = s.RanksBefore(process+1) - s.RanksBefore(process)
	}
	task := j.process(process).Task()
	if task.WorldRank() != nil {
		stream.Ranks = 1
	}
	for _, series := range last {
		for _, entry := range series.ByOrigin {
			entry.Origin = runlog.InTask(entry.Origin, process, task, s)
		}
	}
	return stream
}
