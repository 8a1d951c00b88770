package runlog

import (
	"fmt"
	"strings"
	"testing"
)

// raises is the end of a traceback, with a label before each line.
func raises(label, exception string) string {
	return label + strings.ReplaceAll(traceback+exception, "\n", "\n"+label) + "\n"
}

// torchrunReport is what torchrun prints when its ranks have failed, from pairs of a world rank and an exit code.
func torchrunReport(pairs ...int) string {
	report := fmt.Sprintf("E0101 api.py:874] failed (exitcode: %d) local_rank: 1 (pid: 7) of binary: python\n", pairs[1])
	report += raises("", "torch.distributed.elastic.multiprocessing.errors.ChildFailedError: ")
	for i := 0; i < len(pairs); i += 2 {
		report += fmt.Sprintf("  host      : a\n  rank      : %d (local_rank: 1)\n  exitcode  : %d (pid: 7)\n", pairs[i], pairs[i+1])
	}
	return report
}

func TestAFailureHasTheWorldRankThatTheLogSinglesOut(t *testing.T) {
	const (
		none  = -1
		own   = "KeyError: 'label'"
		reset = "RuntimeError: Connection reset by peer"
	)
	for name, c := range map[string]struct {
		log  string
		want int
	}{
		"PyTorch's label":              {raises("[rank3]: ", own) + raises("[rank2]: ", reset), 3},
		"the same rank twice":          {raises("[rank3]: ", own) + raises("[rank3]: ", own), 3},
		"another error on another":     {raises("[rank3]: ", own) + raises("[rank2]: ", "ValueError: shape"), 3},
		"the same error on another":    {raises("[rank3]: ", "IndexError: 13") + raises("[rank2]: ", "IndexError: 7") + torchrunReport(3, 1), none},
		"a local rank":                 {raises("[default1]:", own), none},
		"a rank of a subgroup":         {"[PG ID 2 PG GUID 9 Rank 1] CUDA error: an illegal memory access", none},
		"a rank of the default group":  {"[PG ID 0 PG GUID 0(default_pg) Rank 5] CUDA error: an illegal memory access", 5},
		"torchrun's report":            {torchrunReport(3, -11, 2, -15), 3},
		"torchrun's report of several": {torchrunReport(3, 1, 2, 1), none},
		"no label, once":               {raises("", own) + torchrunReport(3, 1), 3},
		"no label, twice":              {raises("", own) + raises("", own) + torchrunReport(3, 1), none},
		"a lost peer":                  {raises("[rank2]: ", reset) + torchrunReport(3, -9, 2, -15), 3},
		"a torchrun under srun":        {raises("1: ", own) + "1:   rank      : 11 (local_rank: 3)\n1:   exitcode  : 1 (pid: 7)\nsrun: error: a: task 1: Exited with exit code 1", 11},
		"srun's report":                {"srun: error: a: task 3: Exited with exit code 1\nsrun: error: a: tasks 0-2: Terminated", 3},
		"srun's report of several":     {"srun: error: a: tasks 0-3: Exited with exit code 1", none},
		"mpirun's report of a signal":  {"mpirun noticed that process rank 2 with PID 0 on node a exited on signal 11 (Segmentation fault).", 2},
		"mpirun's report of an exit":   {"mpirun detected that one or more processes exited with non-zero status\n  Process name: [[4711,1],2]", 2},
	} {
		got := none
		if failure := logCause([]byte(c.log)); failure.WorldRank != nil {
			got = *failure.WorldRank
		}
		if got != c.want {
			t.Errorf("%s: got world rank %d, want %d", name, got, c.want)
		}
	}
}

func TestALostPeerDoesNotGetTheHostOfTheRankThatLostIt(t *testing.T) {
	const reset = "[1,0]<stderr>:a:1:1 [0] NCCL WARN Connection reset by peer\n"
	if got := logCause([]byte(reset)).Node; got != "a" {
		t.Errorf("the line alone: got the node %q, want a", got)
	}
	if got := logCause([]byte(reset + "mpirun noticed that process rank 3 with PID 0 on node b exited on signal 9")).Node; got != "b" {
		t.Errorf("with mpirun's report: got the node %q, want b", got)
	}
}
