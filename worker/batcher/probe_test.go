package batcher

import (
	"fmt"
	"strings"
	"testing"

	"ringside/spec"
	"ringside/wire"
)

func stepsAt(offset int, lines string) wire.Output {
	return wire.Output{Position: wire.Position{Stream: wire.StreamProbe, Offset: int64(offset)}, Data: []byte(lines + "\n")}
}

func commandBatcher() *Batcher {
	return New("attempt", "node", &spec.Spec{Kind: spec.KindCommand, Nodes: 1, RanksPerNode: 1}, NewWatches())
}

func describeValues(list []wire.RankValues) (text string) {
	for _, values := range list {
		text += fmt.Sprintf("%d %s\n", values.WorldRank, values.Series)
	}
	return text
}

func TestProbeStepsBecomeSeriesByWorldRankAndNoPiece(t *testing.T) {
	b := commandBatcher()
	// The ranks of mpirun's other nodes descend from exec sessions.
	b.Add(stepsAt(0, `{"world_rank": 5, "counter": 77, "steps": [1, 2], "own": {"step_time": [0.5, null]}, "run": {"grad_norm": [3, "NaN"]}}
{"world_rank": 4, "steps": [2], "own": {"comm_wait": [0.25]}}`), Process{ExecSession: true})
	body := bodyOf(t, b)
	want := `5 [{"name":"step_time","points":[[1,0.5]]}]` + "\n" +
		`4 [{"name":"comm_wait","points":[[2,0.25]]}]` + "\n"
	if got := describeValues(body.ProbeValues); got != want {
		t.Errorf("the ranks' values are\n%swant\n%s", got, want)
	}
	if got, want := fmt.Sprint(body.ProbeSeries), "[{grad_norm [1 2] [3 NaN] 77 { 0 0   false 0 0}}]"; got != want {
		t.Errorf("the probe's series are %s, want %s", got, want)
	}
	if len(body.Pieces)+len(body.Series) > 0 {
		t.Errorf("the batch has the pieces %v and the script's series %v, want none", body.Pieces, body.Series)
	}
	if next := bodyOf(t, b); len(next.ProbeValues)+len(next.ProbeSeries) > 0 {
		t.Errorf("the next batch repeats %+v", next)
	}
}

func TestAScriptsOwnValuesAreKeptApartFromTheProbes(t *testing.T) {
	b := commandBatcher()
	b.Add(wire.Output{Position: wire.Position{Stream: wire.StreamMetrics}, Data: []byte(`{"step": 1, "step_time": 700}` + "\n")}, Process{})
	b.Add(stepsAt(0, `{"steps": [2], "own": {"step_time": [0.7]}}`), Process{})
	body := bodyOf(t, b)
	if got, want := describeValues(body.Values), `0 [{"name":"step_time","source":"recorded","points":[[1,700]]}]`+"\n"; got != want {
		t.Errorf("the script's values are %s, want %s", got, want)
	}
	if got, want := describeValues(body.ProbeValues), `0 [{"name":"step_time","points":[[2,0.7]]}]`+"\n"; got != want {
		t.Errorf("the probe's values are %s, want %s", got, want)
	}
}

func TestLostProbeStepsAreAWarningAndSpareTheOthers(t *testing.T) {
	const good = `{"steps": [9], "run": {"lr": [1]}}`
	var many []string
	for i := range maxProbeSeries + 1 {
		many = append(many, fmt.Sprintf(`"s%d": [1]`, i))
	}
	for want, output := range map[string]wire.Output{
		"cannot be read":         stepsAt(0, "hunter2\n"+good),
		"world rank":             stepsAt(0, `{"world_rank": -1}`+"\n"+good),
		"a value for each step":  stepsAt(0, `{"steps": [1], "own": {"a": [1, 2]}}`+"\n"+good),
		"not valid":              stepsAt(0, `{"steps": [1], "own": {"hunter2,": [1]}}`+"\n"+good),
		"a step is out of range": stepsAt(0, `{"steps": [-1], "own": {"a": [1]}}`+"\n"+good),
		"more than 32 series":    stepsAt(0, `{"steps": [1], "own": {`+strings.Join(many, ",")+"}}\n"+good),
		wire.GapDisk:             stepsAt(100, "torn]}\n"+good),
	} {
		b := commandBatcher()
		b.Add(output, Process{})
		body := bodyOf(t, b)
		if got := fmt.Sprint(body.Pieces); !strings.Contains(got, want) || strings.Contains(got, "hunter2") || body.Pieces[0].Data != nil {
			t.Errorf("the pieces are %s, want only a warning with %q", got, want)
		}
		if len(body.ProbeSeries) != 1 || body.Failure != nil {
			t.Errorf("%s: the series are %v and the failure %v, want the good line's and none", want, body.ProbeSeries, body.Failure)
		}
	}
}
