package rank

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"ringside/spec"
)

func TestKilledRankFailsEveryOtherAndLeavesNoSharedMemory(t *testing.T) {
	ranks := startAll(t, jobsFor(t, "{nodes: 2, ranks_per_node: 2, "+endless+"}"))
	ranks[0].await("events", `"row"`)

	// What has no name while it is mapped goes with the last process that maps it.
	maps, err := os.ReadFile(fmt.Sprintf("/proc/%d/maps", ranks[3].Process.Pid))
	if err != nil {
		t.Fatal(err)
	}
	shared := 0
	for line := range strings.Lines(string(maps)) {
		if strings.Contains(line, " rw-s ") {
			shared++
			if !strings.HasSuffix(line, "/memfd:ringside (deleted)\n") {
				t.Errorf("this mapping could outlive the rank: %s", line)
			}
		}
	}
	if shared == 0 {
		t.Error("ranks of one node share no memory")
	}

	if err := ranks[3].Process.Kill(); err != nil {
		t.Fatal(err)
	}
	for rank, p := range ranks[:3] {
		if cause := p.mustExit(1); cause.Code != spec.CausePeerUnreachable {
			t.Errorf("rank %d: %v", rank, cause)
		}
	}
}
