package spec

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
)

// Limits on what a spec grows to.
const (
	// MaxExpandedBytes bounds a spec with its aliases written out, as JSON.
	MaxExpandedBytes = 2 << 20
	// MaxSuiteBytes bounds the same for all the specs of one file.
	MaxSuiteBytes = 8 << 20
	// maxSuiteSpecs bounds their number.
	maxSuiteSpecs = 1000
	// maxWordBytes is the longest argument or variable that Linux starts a program with.
	maxWordBytes = 128<<10 - 1
	// Each process gets its own copy of the command and the variables. These bound the sum of both on a node, and of the variables in a run.
	maxLaunchBytesPerNode = 128 << 20
	maxEnvBytesPerRun     = 1 << 30
)

// CheckSize checks the size limits of a spec that was changed after parsing. Any error is an [Invalid].
func (d *Document) CheckSize() error {
	p := problems{at: d.at}
	d.Spec.validateSize(&p)
	return p.err()
}

func (s *Spec) validateSize(p *problems) {
	if encoded, err := json.Marshal(s); err == nil && len(encoded) > MaxExpandedBytes {
		p.add("", "the spec expands to %d bytes of JSON, over the limit of %viB; upload large inputs as files", len(encoded), Size(MaxExpandedBytes))
	}
	word := func(field string, size int) int {
		if size > maxWordBytes {
			p.add(field, "has %d bytes, and Linux starts no program with an argument or a variable of 128 KiB; put it in a file of the workdir", size)
		}
		return size
	}
	commandBytes := word("command", len(s.Command.Script))
	for i, arg := range s.Command.Args {
		commandBytes += 1 + word(fmt.Sprintf("command[%d]", i), len(arg))
	}
	for i, arg := range s.Wrapper {
		commandBytes += 1 + word(fmt.Sprintf("wrapper[%d]", i), len(arg))
	}
	envBytes := 0
	env := s.largestRun().Env
	for _, name := range slices.Sorted(maps.Keys(env)) {
		field := "env." + name
		if s.Matrix[name] != nil {
			field = "matrix." + name
		}
		envBytes += word(field, len(name)+len("=")+len(env[name]))
	}
	perNode := min(s.Processes(), s.RanksPerNode+s.ReadersPerNode)
	if size := commandBytes + envBytes; size*perNode > maxLaunchBytesPerNode {
		p.add("ranks_per_node", "gives %d processes on a node %d bytes of command and env each, over the limit of %viB in all; put the text in a file of the workdir",
			perNode, size, Size(maxLaunchBytesPerNode))
	}
	if envBytes*s.Processes() > maxEnvBytesPerRun {
		p.add("env", "gives %d processes %d bytes each, over the limit of %viB in all; put the text in a file of the workdir", s.Processes(), envBytes, Size(maxEnvBytesPerRun))
	}
	if all := s.QuotaSlots(); all > 2*MaxRanks {
		p.add("readers_per_node", "makes %d ranks with the trainers; use at most %d", all, 2*MaxRanks)
	}
}
