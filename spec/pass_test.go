package spec

import (
	"encoding/json"
	"os"
	"slices"
	"testing"
)

func TestRowsAreNumberedByTheirPass(t *testing.T) {
	data, err := os.ReadFile("testdata/passes.json")
	if err != nil {
		t.Fatal(err)
	}
	var cases []struct {
		Name   string
		Rows   []SweepRow
		Passes []int
	}
	if err := json.Unmarshal(data, &cases); err != nil {
		t.Fatal(err)
	}
	for _, c := range cases {
		if got := (Sweep{Rows: c.Rows}).Passes(); !slices.Equal(got, c.Passes) {
			t.Errorf("%s: got the passes %v, want %v", c.Name, got, c.Passes)
		}
	}
}
