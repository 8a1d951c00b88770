package summary

import (
	"slices"
	"testing"

	"ringside/wire"
	"ringside/worker/proc"
)

func TestOneProcessStandsForEachWorldRank(t *testing.T) {
	// process has started at a second since the boot, which is also its pid, and last reported at second 100.
	process := func(name string, second int, changes ...func(*probe)) *probe {
		p := &probe{name: name, state: wire.ProbeState{Start: uint64(second) * 100, Uptime: 100, Expected: true, StartedBy: new(0)}}
		p.id = proc.ID{PID: second}
		for _, change := range changes {
			change(p)
		}
		return p
	}
	trains := func(p *probe) { p.state.Trains = true }
	gone := func(p *probe) { p.liveness = wire.Gone }
	childOfFirst := func(p *probe) { p.ancestors = []proc.ID{{PID: 1}} }
	otherCommand := func(p *probe) {
		p.state.StartedBy = new(1)
		p.state.WorldRank = 1
	}
	for name, c := range map[string]struct {
		probes []*probe
		want   []string
	}{
		"a wrapper and its trainer":          {[]*probe{process("a", 1), process("b", 2, trains, childOfFirst)}, []string{"b"}},
		"a rank and its helper, not joined":  {[]*probe{process("a", 1), process("b", 2, childOfFirst)}, []string{"a"}},
		"siblings with one RANK, not joined": {[]*probe{process("a", 1), process("b", 2)}, nil},
		"a dead rank and its old helper":     {[]*probe{process("a", 1, trains, gone), process("b", 2)}, []string{"a"}},
		"a dead rank and its young helper":   {[]*probe{process("a", 1, trains, gone), process("b", 101, childOfFirst)}, []string{"a"}},
		"a restart":                          {[]*probe{process("a", 1, trains, gone), process("b", 101)}, []string{"b"}},
		"a tool after the training":          {[]*probe{process("a", 1, trains, gone), process("b", 101, gone)}, []string{"a"}},
		"a late start of another process":    {[]*probe{process("a", 1, trains, gone), process("b", 101, otherCommand)}, []string{"a", "b"}},
	} {
		var got []string
		for _, p := range choose(c.probes) {
			got = append(got, p.name)
		}
		slices.Sort(got)
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: chose %q, want %q", name, got, c.want)
		}
	}
}
