package bench

// coresFor divides a machine's cores so that no two ranks of a run share one, and
// returns this rank's. If there are too few, it returns all of them.
//
// Without binding, the kernel puts two ranks that wake each other on one core as soon
// as the other cores are in use, and a small all-reduce takes thirty times as long.
func coresFor(cores []int, rank, ranks, ranksPerNode int) []int {
	groups := ranks // several nodes may be workers on one machine
	if groups > len(cores) {
		groups = ranksPerNode
	}
	if groups > len(cores) {
		return cores
	}
	var own []int
	for i := rank % groups; i < len(cores); i += groups {
		own = append(own, cores[i])
	}
	return own
}
