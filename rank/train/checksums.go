package train

import (
	"slices"

	"ringside/rank/device"
)

// A rank's checksums, and the ranks that should have the same.
const (
	wholeWord = iota // of the tensors that it holds whole: all ranks
	splitWord        // of its parts of the others: those at its place in the other tensor-parallel groups
	sumsWord         // of the results of the split layers' all-reduces so far: its group
	checksumWords
)

func word(words device.Buffer, index int) device.Buffer {
	size := device.Uint64.Size()
	return words.Slice(index*size, size)
}

// checksums has every rank's words.
type checksums struct {
	words  []uint64
	places int // ranks in a tensor-parallel group
}

// replicas is the ranks from first up to end, stride apart, which should agree in one word.
type replicas struct{ word, first, end, stride int }

func (c checksums) of(r replicas, rank int) uint64 { return c.words[rank*checksumWords+r.word] }

func (c checksums) differ(r replicas) bool {
	for rank := r.first; rank < r.end; rank += r.stride {
		if c.of(r, rank) != c.of(r, r.first) {
			return true
		}
	}
	return false
}

// diverged finds replicas that differ.
func (c checksums) diverged() (replicas, bool) {
	ranks := len(c.words) / checksumWords
	if r := (replicas{word: wholeWord, end: ranks, stride: 1}); c.differ(r) {
		return r, true
	}
	for place := range c.places {
		if r := (replicas{word: splitWord, first: place, end: ranks, stride: c.places}); c.differ(r) {
			return r, true
		}
	}
	for first := 0; first < ranks; first += c.places {
		if r := (replicas{word: sumsWord, first: first, end: first + c.places, stride: 1}); c.differ(r) {
			return r, true
		}
	}
	return replicas{}, false
}

func (c checksums) agree() bool {
	_, found := c.diverged()
	return !found
}

// vote is how replicas divide.
type vote struct {
	ranks    []int
	odd      []int // those without the most common checksum
	versions int   // different checksums
	tied     bool  // another is as common
}

func (c checksums) vote(r replicas) (v vote) {
	votes := map[uint64]int{}
	for rank := r.first; rank < r.end; rank += r.stride {
		v.ranks = append(v.ranks, rank)
		votes[c.of(r, rank)]++
	}
	v.versions = len(votes)
	mostCommon := c.of(r, slices.MaxFunc(v.ranks, func(a, b int) int { return votes[c.of(r, a)] - votes[c.of(r, b)] }))
	for _, rank := range v.ranks {
		if sum := c.of(r, rank); sum != mostCommon {
			v.odd = append(v.odd, rank)
			v.tied = v.tied || votes[sum] == votes[mostCommon]
		}
	}
	return v
}
