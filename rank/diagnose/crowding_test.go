package diagnose

import (
	"slices"
	"strconv"
	"testing"

	"ringside/verdict/diagnosis"
)

func TestLuckWithCoresSetsNoBaselineAndASlowLinkStillShows(t *testing.T) {
	operations := func(seconds ...float64) (done []timing) {
		for _, s := range seconds {
			done = append(done, timing{lastOperation: s})
		}
		return done
	}
	for want, nodeFour := range map[int]float64{0: 1, 1: 2} { // suspects, by the seconds that node 4 needs at least
		nodes := make([]diagnosis.Node, 6)
		for i := range nodes {
			nodes[i] = diagnosis.Node{Name: strconv.Itoa(i), Ranks: 1}
		}
		result, err := diagnosis.Conduct(nodes, diagnosis.Options{}, func(o diagnosis.Order) ([][]diagnosis.Report, error) {
			reports := slices.Repeat([][]diagnosis.Report{{{}}}, len(nodes))
			for _, pair := range o.Pairs {
				done := operations(1, 1, 1, 1, 1, 1, 1, 1)
				if pair[0] == 4 || pair[1] == 4 {
					done = operations(nodeFour, nodeFour, nodeFour)
				} else if o.Target == 0 {
					done = append(done, operations(0.25)...)
				}
				for _, end := range pair {
					reports[end] = []diagnosis.Report{{Pair: onSharedCores(1, done, o.Target > 0)}}
				}
			}
			return reports, nil
		})
		if err != nil {
			t.Fatal(err)
		}
		if suspects, _ := diagnosis.Blame(&result); len(suspects.Nodes)+len(suspects.Links) != want || want == 1 && suspects.Nodes[0] != "4" {
			t.Errorf("with node 4 at %v s, it blames %v", nodeFour, suspects)
		}
	}
}
