package verdict

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"ringside/formats/tfevents"
	tb "ringside/formats/tfevents/tfeventstest"
	"ringside/spec"
)

func TestAnEventFileGivesItsCurveAndItsLastValue(t *testing.T) {
	loss := func(step int64, value float32) []byte { return tb.AddScalar("loss", step, value) }
	damaged := loss(9, 9)
	damaged[len(damaged)-1]++
	for _, c := range []struct {
		what         string
		records      [][]byte
		curve, check string
	}{
		{"without steps", [][]byte{loss(0, 9), loss(0, 5), loss(0, 1)}, "[{0 9} {1 5} {2 1}]", "true 1 at step 2"},
		{"from step 0", [][]byte{loss(0, 9), loss(10, 1)}, "[{0 9} {10 1}]", "true 1 at step 10"},
		{"twice at step 0", [][]byte{loss(0, 9), loss(0, 8), loss(0, 7), loss(1, 1)}, "[{0 9} {1 1}]", "true 1 at step 1"},
		{"in epochs from step 0", [][]byte{loss(0, 9), loss(1, 8), loss(0, 7), loss(1, 1)}, "[{0 9} {1 8} {2 7} {3 1}]", "true 1 at step 3"},
		{"damaged at its end", [][]byte{loss(1, 1), damaged}, "[{1 1}]", "false nothing to measure"},
		{"damaged in its middle", [][]byte{loss(1, 1), damaged, loss(10, 1)}, "[{1 1} {10 1}]", "true 1 at step 10"},
	} {
		content := slices.Concat(c.records...)
		s := &spec.Spec{Kind: spec.KindCommand, Expect: []spec.Expectation{{Metric: &spec.MetricExpectation{Name: "loss", Max: new(2.0)}}}}
		log, err := ReadEventFiles([]tfevents.SavedFile{{Content: io.NewSectionReader(bytes.NewReader(content), 0, int64(len(content)))}}, s)
		if err != nil {
			t.Fatal(err)
		}
		if got := fmt.Sprint(log.Series[0].Points); got != c.curve {
			t.Errorf("%s: the curve is %s, want %s", c.what, got, c.curve)
		}
		check := Judge(s.Expect, &Results{Streams: []Stream{{Last: log.Last}}})[0]
		if got := fmt.Sprint(check.Passed, " ", check.Detail); !strings.HasPrefix(got, c.check) {
			t.Errorf("%s: the check gives %q, want %q", c.what, got, c.check)
		}
	}
}
