package data

import "math/bits"

// Order says which rows make up each step's global batch. It holds no state, so
// any rank can ask about any step, and it takes no memory however many rows there are.
type Order struct {
	Rows, GlobalBatch int
	Shuffle           bool
	Seed              int64
}

// Row is the index of the row at a place in the global batch of a step, counted
// from 1. The rows that are left after an epoch's last whole batch are not used in it.
func (o Order) Row(step, place int) int {
	stepsPerEpoch := o.Rows / o.GlobalBatch
	index := (step-1)%stepsPerEpoch*o.GlobalBatch + place
	if !o.Shuffle {
		return index
	}
	epoch := (step - 1) / stepsPerEpoch
	return int(permute(uint64(index), uint64(o.Rows), Mix(uint64(o.Seed))+uint64(epoch)))
}

// permute maps 0 to n-1 onto themselves, in an order that the key picks. A
// Feistel network permutes the numbers below a power of four; it is applied
// again until the result is below n, which keeps it one to one.
func permute(x, n, key uint64) uint64 {
	const rounds = 6
	half := (bits.Len64(n-1) + 1) / 2
	mask := uint64(1)<<half - 1
	key = Mix(key)
	for {
		left, right := x>>half, x&mask
		for round := range uint64(rounds) {
			mixed := left ^ Mix(key+right*rounds+round)&mask
			left = right
			right = mixed
		}
		x = left<<half | right
		if x < n {
			return x
		}
	}
}

// Mix is SplitMix64's output function: neighbouring inputs give unrelated results.
func Mix(x uint64) uint64 {
	x += 0x9e3779b97f4a7c15
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}
