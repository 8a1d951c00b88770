package ranks

import (
	"cmp"
	"path"
	"slices"
	"strconv"

	"ringside/spec"
)

// Fold groups the ranks by their stacks, the smallest group first. World ranks below worldSize that have no stack are missing.
func Fold(snapshot Snapshot, worldSize int) spec.Stacks {
	folded := spec.Stacks{Stacks: []spec.StackGroup{}, Missing: []int{}}
	places := map[string]int{}
	present := make([]bool, max(worldSize, 0))
	var key []byte
	for i := range snapshot.Ranks {
		rank := &snapshot.Ranks[i]
		if len(rank.Frames) == 0 {
			continue
		}
		if rank.WorldRank >= 0 && rank.WorldRank < worldSize {
			present[rank.WorldRank] = true
		}
		key = rank.AppendStackKey(key[:0])
		place, found := places[string(key)]
		if !found {
			place = len(folded.Stacks)
			places[string(key)] = place
			folded.Stacks = append(folded.Stacks, spec.StackGroup{Frames: rank.Frames})
		}
		group := &folded.Stacks[place]
		group.WorldRanks = append(group.WorldRanks, rank.WorldRank)
	}
	slices.SortStableFunc(folded.Stacks, func(a, b spec.StackGroup) int { return cmp.Compare(len(a.WorldRanks), len(b.WorldRanks)) })
	for worldRank, found := range present {
		if !found {
			folded.Missing = append(folded.Missing, worldRank)
		}
	}
	return folded
}

// AppendStackKey appends bytes that are equal for equal stacks. It leaves out the files' folders, which differ between nodes.
func (r *Rank) AppendStackKey(key []byte) []byte {
	for _, frame := range r.Frames {
		key = append(key, path.Base(frame.File)...)
		key = append(key, 0)
		key = append(key, frame.Function...)
		key = append(key, 0)
		key = strconv.AppendInt(key, int64(frame.Line), 10)
		key = append(key, 0)
	}
	return key
}

// OwnFrame is the innermost frame outside any library, or else the innermost of all. It is nil without a stack.
func (r *Rank) OwnFrame() *spec.StackFrame {
	if len(r.Frames) == 0 {
		return nil
	}
	own := slices.IndexFunc(r.Frames, func(frame spec.StackFrame) bool { return !frame.Library })
	return &r.Frames[max(own, 0)]
}
