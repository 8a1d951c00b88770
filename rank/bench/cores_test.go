package bench

import (
	"fmt"
	"testing"
)

func TestRanksShareNoCoreIfThereAreEnough(t *testing.T) {
	cores := []int{2, 3, 6, 7}
	for _, c := range []struct {
		ranks, perNode int
		want           string
	}{
		{1, 1, "[[2 3 6 7]]"},
		{2, 1, "[[2 6] [3 7]]"},
		{3, 3, "[[2 7] [3] [6]]"},
		{6, 2, "[[2 6] [3 7] [2 6] [3 7] [2 6] [3 7]]"},
		{5, 5, "[[2 3 6 7] [2 3 6 7] [2 3 6 7] [2 3 6 7] [2 3 6 7]]"},
	} {
		assigned := make([][]int, c.ranks)
		for rank := range assigned {
			assigned[rank] = coresFor(cores, rank, c.ranks, c.perNode)
		}
		if got := fmt.Sprint(assigned); got != c.want {
			t.Errorf("%d ranks, %d on a node, get %s", c.ranks, c.perNode, got)
		}
	}
}
