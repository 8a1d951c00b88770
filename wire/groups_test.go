package wire

import (
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestOnlyTheFirstLineOfALastCallCounts(t *testing.T) {
	var report RankReport
	report.AddLastCall([]byte(`{"group": "a", "size": 4, "num`))
	report.AddLastCall([]byte(`{"group": "b", "size": 4, "number": 7, "name": "barrier"}` + "\n" + `float32"}` + "\n"))
	want := []GroupPosition{{Group: "b", Size: 4, Last: &Call{Number: 7, Name: "barrier"}}}
	if diff := cmp.Diff(want, report.Groups); diff != "" {
		t.Error(diff)
	}
}
