package verdict

import (
	"testing"

	"ringside/spec"
)

func TestABuiltInRanksOwnTroubleComesBeforeALostPeer(t *testing.T) {
	code, _, index := ExplainBuiltIn("NCCL WARN nothing known", "NCCL WARN Connection reset by peer", "NCCL WARN Cuda failure 2 'out of memory'")
	if code != spec.CauseCUDAOOM || index != 2 {
		t.Errorf("got %q at line %d, want cuda-oom at line 2", code, index)
	}
	if _, _, index := ExplainBuiltIn("NCCL WARN nothing known"); index != -1 {
		t.Errorf("an unknown error gave line %d, want -1", index)
	}
}
