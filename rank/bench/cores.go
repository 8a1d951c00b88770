package bench

// shareOfCores deals a machine's cores out so that no two ranks of a run have one
// in common, and returns this rank's. It returns them all if there are too few.
//
// Left alone, the kernel puts two ranks that wake each other on one core as soon as
// the others see any use, and a small all-reduce then takes thirty times as long.
func shareOfCores(cores []int, rank, ranks, ranksPerNode int) []int {
	shares := ranks // several nodes may be workers of one machine
	if shares > len(cores) {
		shares = ranksPerNode
	}
	if shares > len(cores) {
		return cores
	}
	var share []int
	for i := rank % shares; i < len(cores); i += shares {
		share = append(share, cores[i])
	}
	return share
}
