package batcher

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"ringside/spec"
	"ringside/wire"
	"ringside/worker/spool"
)

func TestStepsHaveTheTimeOfTheirLineAndSayIfTheyWereStated(t *testing.T) {
	for name, c := range map[string]struct {
		stream      wire.Stream
		keys, lines string
		want        string
	}{
		"printed":                {wire.StreamLog, "", "step 11 loss 2\nsaved\nstep 12 loss 1\n", "printed loss: 11@1 12@3"},
		"without a step":         {wire.StreamLog, "", "loss 2 acc 0.1\nloss 1 acc 0.2\n", "inferred loss, counted: 1@1 2@2; inferred , counted: 1@1 2@2"},
		"steps of epochs":        {wire.StreamLog, "", "step 1 loss 3\nstep 2 loss 2\nstep 1 loss 1\n", "printed loss, counted: 1@1 2@2 3@3"},
		"pattern":                {wire.StreamLog, `metrics_pattern: '(?P<step>\d+)>(?P<x>\d+)'`, "5>1\n6>1\n", "pattern : 5@1 6@2"},
		"pattern without a step": {wire.StreamLog, `metrics_pattern: '>(?P<x>\d+)'`, ">1\n>1\n", "pattern , counted: 1@1 2@2"},
		"extra pattern":          {wire.StreamLog, `extra_metrics_pattern: '>(?P<x>\d+)'`, ">1\n>1\n", "pattern , counted: 1@1 2@2"},
		"records":                {wire.StreamMetrics, "", `{"step": 7, "reward": 1}` + "\n" + `{"step": 8, "reward": 1}` + "\n", "recorded : 7@1 8@2"},
		"records without a step": {wire.StreamMetrics, "", `{"loss": 1}` + "\n" + `{"loss": 1}` + "\n", "recorded loss, counted: 1@1 2@2"},
		"a logger's own time": {wire.StreamLogged, "",
			`{"source": "tensorboard", "step": 7, "at": 9940, "values": {"loss": 1}}` + "\n" + `{"source": "tensorboard", "step": 8, "at": 8, "values": {"loss": 1}}` + "\n",
			"tensorboard loss: 7@-60 8@2"},
		"the probe": {wire.StreamProbe, "", `{"ends": [{"step": 1, "at": 9990}, {"step": 4, "at": 9993}]}` + "\n", " , counted: 1@-10 4@-7"},
	} {
		const start = 10_000
		doc, err := spec.Parse([]byte("kind: command\ncommand: x\n" + c.keys))
		if err != nil {
			t.Fatal(err)
		}
		var stamps []spool.Stamp
		end := 0
		for line := range strings.Lines(c.lines) {
			end += len(line)
			stamps = append(stamps, spool.Stamp{End: int64(end), At: time.Unix(int64(start+1+len(stamps)), 0)})
		}
		b := New("a", "node", &doc.Spec, NewWatches())
		b.Add(wire.Output{Position: wire.Position{Stream: c.stream}, Data: []byte(c.lines)}, Process{}, stamps...)

		var sources []string
		for _, steps := range b.body.Steps {
			text := fmt.Sprint(steps.From.Source, " ", steps.From.Loss)
			if steps.Counted {
				text += ", counted"
			}
			text += ":"
			for _, end := range steps.Ends {
				text += fmt.Sprintf(" %d@%v", end.Step, end.At-start)
			}
			sources = append(sources, text)
		}
		if got := strings.Join(sources, "; "); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
