package ingest_test

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"ringside/server/ingest"
	"ringside/spec"
	"ringside/store"
	"ringside/wire"
)

// sender numbers the batches of node n0.
type sender struct {
	*job
	server  *ingest.Ingest
	version int64
}

func (j *job) sender() *sender { return &sender{job: j, server: j.server()} }

func (s *sender) send(body wire.BatchBody, summary []byte) {
	s.Helper()
	s.version++
	batch := wire.Batch{AttemptID: s.attemptID, Version: s.version, Summary: summary,
		Body: must(wire.Pack(body)), Progress: must(wire.Pack([]wire.StreamProgress{}))}
	if receipt := s.server.Batch(s.Context(), "n0", batch); receipt.Retry || receipt.Resume != nil {
		s.Fatalf("batch %d was not stored: %+v", s.version, receipt)
	}
}

func summaryAt(step int64) []byte {
	return must(wire.Pack(wire.NodeSummary{Ranks: []wire.RankReport{{Step: step}}}))
}

func (j *job) summaries() store.Summaries {
	return read(j, func(r store.Reader) (store.Summaries, error) { return r.Summaries(j.attemptID, time.Now()) })
}

func TestANodesLatestSummaryStandsUntilItSendsAnother(t *testing.T) {
	onEachDatabase(t, 2, func(j *job) {
		node := j.sender()
		node.send(wire.BatchBody{}, summaryAt(1))
		node.send(wire.BatchBody{}, summaryAt(2))
		node.send(wire.BatchBody{}, nil)
		repeated := wire.Batch{AttemptID: j.attemptID, Version: 1, Summary: summaryAt(1)}
		node.server.Batch(j.Context(), "n0", repeated)
		node.server.Batch(j.Context(), "n9", repeated)

		got := j.summaries()
		if len(got) != 2 || !got[0].Sent || got[1].Sent {
			j.Fatalf("got %+v, want a summary of only the first of two nodes", got)
		}
		if step := got[0].Summary.Ranks[0].Step; step != 2 {
			j.Errorf("the summary is of step %d, want 2", step)
		}
	})
}

func TestASummaryAndTheProbesStreamMakeNoFrameAndAreNoSignOfLife(t *testing.T) {
	onEachDatabase(t, 1, func(j *job) {
		cursor := func(r store.Reader) (int64, error) { return r.Cursor(j.run.ID) }
		before := read(j, cursor)
		j.sender().send(wire.BatchBody{Pieces: []wire.Piece{{Stream: wire.StreamProbe}}}, summaryAt(1))
		if after := read(j, cursor); after != before {
			j.Errorf("the run's cursor went from %d to %d", before, after)
		}
		if heard := read(j, func(r store.Reader) (store.Time, error) { return r.LastHeard(j.attemptID, 1) }); heard != 0 {
			j.Errorf("a rank was heard at %v, want never", heard.Time())
		}
	})
}

func TestASummaryThatCannotBeReadSaysSo(t *testing.T) {
	onEachDatabase(t, 1, func(j *job) {
		j.sender().send(wire.BatchBody{}, []byte("not zstd"))
		if off := j.summaries()[0].Summary.Off; len(off) != 1 {
			j.Errorf("got the errors %v, want one", off)
		}
	})
}

func TestSummariesGoWithTheirRun(t *testing.T) {
	onEachDatabase(t, 1, func(j *job) {
		j.sender().send(wire.BatchBody{}, summaryAt(1))
		must(0, j.db.Write(j.Context(), func(tx *store.Tx) error {
			return tx.SetAllocationState(store.Allocation{AttemptID: j.attemptID, Node: "n0"}, store.AllocationDone)
		}))
		must(0, j.db.DeleteRun(j.Context(), j.run.ID, func(store.Reader, *store.Run) error { return nil }))
		if read(j, func(r store.Reader) (bool, error) { return r.HasSummaries(j.attemptID) }) {
			j.Error("the summary is still there")
		}
	})
}

func point(name string, step int64, value float64) []wire.SeriesPoints {
	return []wire.SeriesPoints{{Name: name, Steps: []int64{step}, Values: []float64{value}}}
}

// words gives series as in "lr [{1 0.5}]; probe/lr (probe) [{1 2}]".
func words(list []spec.Series) string {
	var parts []string
	for _, s := range list {
		if s.Probe {
			s.Name += " (probe)"
		}
		parts = append(parts, fmt.Sprint(s.Name, " ", s.Points))
	}
	return strings.Join(parts, "; ")
}

func (j *job) series(names ...string) []spec.Series {
	filter := store.MetricFilter{RunID: j.run.ID, Names: names, ToStep: math.MaxInt64, Until: math.MaxInt64}
	return read(j, func(r store.Reader) ([]spec.Series, error) { return r.Metrics(filter) })
}

func TestTheProbeHasANameOnlyUntilTheScriptUsesIt(t *testing.T) {
	onEachDatabase(t, 1, func(j *job) {
		node := j.sender()
		for _, step := range []struct {
			body wire.BatchBody
			want string
		}{
			{wire.BatchBody{ProbeSeries: point("lr", 5, 1)}, "lr (probe) [{5 1}]"},
			{wire.BatchBody{Series: point("lr", 2, 7)}, "lr [{2 7}]; probe/lr (probe) [{5 1}]"},
			{wire.BatchBody{ProbeSeries: point("lr", 6, 1)}, "lr [{2 7}]; probe/lr (probe) [{5 1} {6 1}]"},
		} {
			node.send(step.body, nil)
			if got := words(j.series()); got != step.want {
				j.Fatalf("got %s, want %s", got, step.want)
			}
		}
	})
}

func TestTheScriptsSeriesAndTheProbesNeverMixInAnyOrder(t *testing.T) {
	onEachDatabase(t, 1, func(j *job) {
		const ofScript, ofProbe, steps = 1, 2, 60
		node := j.sender()
		random := rand.New(rand.NewPCG(1, 2))
		sent := map[spec.Float]int{}
		for step := range int64(steps) {
			name := fmt.Sprint("s", random.IntN(6))
			scriptName := strings.Repeat(spec.ProbePrefix, random.IntN(2)) + name
			body := wire.BatchBody{ProbeSeries: point(name, step, ofProbe)}
			sent[ofProbe]++
			switch random.IntN(6) {
			case 0:
				body.Series = point(scriptName, step, ofScript)
				sent[ofScript]++
			case 1:
				posted := spec.Series{Name: scriptName, Rank: new(0), Probe: true, Points: []spec.Point{{Step: step, Value: ofScript}}}
				must(0, node.server.Metrics(j.Context(), j.run.ID, []spec.Series{posted}))
				sent[ofScript]++
			}
			node.send(body, nil)
		}
		sources := map[string]spec.Float{}
		for _, s := range j.series() {
			for _, p := range s.Points {
				if s.Probe != (p.Value == ofProbe) || sources[s.Name] != 0 && sources[s.Name] != p.Value {
					j.Fatalf("%s has points of both: %s", s.Name, words(j.series(s.Name)))
				}
				sources[s.Name] = p.Value
				sent[p.Value]--
			}
		}
		if sent[ofScript] != 0 || sent[ofProbe] != 0 {
			j.Errorf("%d points of the script and %d of the probe are lost", sent[ofScript], sent[ofProbe])
		}
	})
}

func TestARanksOwnValuesDoNotMixWithTheProbesEither(t *testing.T) {
	onEachDatabase(t, 1, func(j *job) {
		node := j.sender()
		for _, s := range []spec.Series{
			{Name: "step_time", Probe: true, Points: []spec.Point{{Step: 1, Value: 2}}},
			{Name: "comm_wait", Probe: true, Points: []spec.Point{{Step: 1, Value: 1}}},
			{Name: "step_time", Points: []spec.Point{{Step: 10, Value: 2000}}},
		} {
			values := []wire.RankValues{{Series: must(json.Marshal([]spec.Series{s}))}}
			if s.Probe {
				node.send(wire.BatchBody{ProbeValues: values}, nil)
			} else {
				node.send(wire.BatchBody{Values: values}, nil)
			}
		}
		for names, want := range map[string]string{
			"":                "comm_wait (probe) [{1 1}]; probe/step_time (probe) [{1 2}]; step_time [{10 2000}]",
			"step_time":       "step_time [{10 2000}]",
			"probe/step_time": "probe/step_time (probe) [{1 2}]",
		} {
			filter := store.MetricFilter{RunID: j.run.ID, Rank: new(0), Names: strings.Fields(names), ToStep: math.MaxInt64, Until: math.MaxInt64}
			if got := words(must(j.db.RankValues(j.Context(), filter))); got != want {
				j.Errorf("for the names %q got %s, want %s", names, got, want)
			}
		}
	})
}
