package ingest

import (
	"time"

	"ringside/spec"
	"ringside/store"
	"ringside/wire"
)

// stepTimes is when a group's steps and saves ended, by this server's clock.
type stepTimes struct {
	ends  []wire.StepEnds
	saves []wire.Save
}

// nodeClock converts the times in one batch.
type nodeClock struct {
	sent, arrived wire.Moment
}

func clockOf(d *delivery, now store.Time) nodeClock {
	return nodeClock{sent: d.batch.SentAt, arrived: now.Add(-time.Since(d.arrived)).Moment()}
}

// convert goes by how long before the batch something happened, so a node's clock may be set wrong.
func (c nodeClock) convert(at wire.Moment) wire.Moment {
	if age := c.sent - at; age > 0 && at > 0 && c.sent > 0 {
		return c.arrived - age
	}
	return c.arrived
}

// addBatch takes a batch's steps, and those of its built-in ranks' events.
func (s *stepTimes) addBatch(body *wire.BatchBody, events []processEvents, clock nodeClock) {
	for _, reported := range body.Steps {
		s.addEnds(reported, clock)
	}
	for _, save := range body.Saves {
		s.addSave(save, clock)
	}
	if clock.sent == 0 {
		s.addUntimed(body, clock)
	}
	for _, ofProcess := range events {
		for _, event := range ofProcess.events {
			s.addEvent(event, clock)
		}
	}
}

func (s *stepTimes) addEnds(reported wire.StepEnds, clock nodeClock) {
	if len(reported.Ends) == 0 {
		return
	}
	ends := make([]wire.StepEnd, len(reported.Ends))
	for i, end := range reported.Ends {
		ends[i] = wire.StepEnd{Step: end.Step, At: clock.convert(end.At)}
	}
	reported.Ends = ends
	s.ends = append(s.ends, reported)
}

func (s *stepTimes) addSave(save wire.Save, clock nodeClock) {
	if save.Seconds > 0 && spec.Float(save.Seconds).IsFinite() {
		save.At = clock.convert(save.At)
		s.saves = append(s.saves, save)
	}
}

func (s *stepTimes) addEvent(event wire.Event, clock nodeClock) {
	if event.Save != nil {
		s.addSave(*event.Save, clock)
	}
	ends := event.Ends
	for _, series := range event.Series {
		if ends == nil && series.Name == spec.SeriesLoss { // An older rank program states no times.
			ends = untimedEnds(series.Points)
		}
	}
	s.addEnds(wire.StepEnds{From: wire.StepSource{Loss: spec.SeriesLoss}, Ends: ends}, clock)
}

// addUntimed takes the steps of a worker that does not time them. It does not say either whether the script stated them.
func (s *stepTimes) addUntimed(body *wire.BatchBody, clock nodeClock) {
	add := func(from wire.StepSource, steps []int64) {
		ends := make([]wire.StepEnd, len(steps))
		for i, step := range steps {
			ends[i].Step = step
		}
		s.addEnds(wire.StepEnds{From: from, Counted: true, Ends: ends}, clock)
	}
	for _, series := range body.Series {
		add(wire.StepSourceOf(series.Name, series.Origin), series.Steps)
	}
	for _, series := range body.ProbeSeries {
		add(wire.StepSource{Probe: true}, series.Steps)
	}
}

// addPosted takes posted points as reported when they came.
func (s *stepTimes) addPosted(list []spec.Series, now store.Time) {
	for _, series := range list {
		from := wire.StepSourceOf(series.Name, wire.Origin{Source: spec.SourcePosted})
		s.addEnds(wire.StepEnds{From: from, Ends: untimedEnds(series.Points)}, nodeClock{arrived: now.Moment()})
	}
}

func untimedEnds(points []spec.Point) []wire.StepEnd {
	ends := make([]wire.StepEnd, len(points))
	for i, point := range points {
		ends[i].Step = point.Step
	}
	return ends
}

// timePosted notes the steps that are posted to a live attempt.
func timePosted(tx *store.Tx, run *store.Run, list []spec.Series) error {
	if !takesWarnings(run) {
		return nil
	}
	attempt, err := tx.CurrentAttempt(run)
	if err != nil {
		return err
	}
	var times stepTimes
	times.addPosted(list, tx.Now)
	return tx.AddStepTimes(attempt.ID, times.ends, nil)
}
