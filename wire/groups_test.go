package wire

import (
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestLastCallsJoinTheirGroupsAndATornLineIsPassedOver(t *testing.T) {
	report := RankReport{Groups: []GroupPosition{{Group: "a", Size: 2, Issued: 3}}}
	report.AddLastCall([]byte(`{"group": "b", "size": 4, "number": 7, "name": "barrier"}
{"group": "a", "size": 2, "num
{"group": "a", "size": 2, "number": 5, "name": "gather"}
`))
	want := []GroupPosition{
		{Group: "a", Size: 2, Issued: 3, Last: []Call{{Number: 5, Name: "gather"}}},
		{Group: "b", Size: 4, Last: []Call{{Number: 7, Name: "barrier"}}},
	}
	if diff := cmp.Diff(want, report.Groups); diff != "" {
		t.Error(diff)
	}
}
