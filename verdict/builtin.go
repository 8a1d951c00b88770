package verdict

import (
	"ringside/formats/runlog"
	"ringside/spec"
)

// ExplainBuiltIn gives the code and the advice for what a library said to a built-in rank, and the index of the line that shows
// them. A rank's own trouble comes before a lost peer, which is often only a result of it. With no known signature, the index is -1.
func ExplainBuiltIn(lines ...string) (code, advice string, index int) {
	var best runlog.Match
	index = -1
	for i, line := range lines {
		match, found := runlog.MatchError(line)
		if found && (index < 0 || match.Outweighs(best)) {
			best = match
			index = i
		}
	}
	return best.Code, best.Advice, index
}

// SocketFallback is the warning of a built-in rank whose NCCL chose TCP on a node with adapters for RDMA.
func SocketFallback(rank int, node string) *spec.Cause {
	return &spec.Cause{Code: spec.CauseSocketFallback, Rank: &rank, Node: node, Evidence: "NCCL uses TCP sockets between nodes, although " + node + " has RDMA adapters",
		Advice: "That is many times slower. Check that the ranks can see /dev/infiniband, that libibverbs is installed (on EFA, libfabric and aws-ofi-nccl), " +
			"and that NCCL_IB_DISABLE, NCCL_IB_HCA and NCCL_NET allow the adapters."}
}
