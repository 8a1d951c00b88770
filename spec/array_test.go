package spec

import (
	"strings"
	"testing"
	"unicode/utf8"
)

func TestAnArraysRunsAreNamedByTheirIndex(t *testing.T) {
	array := Spec{Name: "sweep", Slurm: &Slurm{}, Matrix: map[string][]string{ArrayTaskVariable: {"2", "40"}}}
	if run, _ := array.Combination(1); run.Name != "sweep_40" {
		t.Errorf("got %q, want sweep_40", run.Name)
	}
	array.Name = strings.Repeat("é", maxNameRunes)
	if run, _ := array.Combination(1); utf8.RuneCountInString(run.Name) > maxNameRunes {
		t.Errorf("%q is too long for a name", run.Name)
	}
}
