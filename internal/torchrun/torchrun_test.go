package torchrun

import (
	"strings"
	"testing"
)

func TestFlagsAreReadAsArgparseDoes(t *testing.T) {
	for command, want := range map[string]Flags{
		"torchrun --tee 3 a.py":                                       {Tee: true},
		"torchrun -t 3 a.py":                                          {Tee: true},
		"torchrun --standalone --nnodes=2 a.py":                       {Standalone: true, Nodes: "2"},
		"torchrun --nnode 1 --standa a.py":                            {Standalone: true, Nodes: "1"},
		"python -u -m torch.distributed.run --no_python --nn=1:4 ./a": {Nodes: "1:4"},
		"torchrun --nproc_per_node 8 a.py --standalone --nnodes 2":    {},
	} {
		if got, is := Parse(strings.Fields(command)); !is || got != want {
			t.Errorf("%q has %+v (torchrun: %v), want %+v", command, got, is, want)
		}
	}
}
