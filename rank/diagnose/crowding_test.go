package diagnose

import (
	"testing"

	"ringside/verdict/diagnosis"
)

func TestLuckWithCoresSetsNoStandardAndASlowLinkStillShows(t *testing.T) {
	operations := func(seconds ...float64) (done []timing) {
		for _, s := range seconds {
			done = append(done, timing{lastOperation: s})
		}
		return done
	}
	for want, nodeFour := range map[int]float64{0: 1, 1: 2} { // suspects, by the seconds that node 4 needs at least
		inquiry := diagnosis.New([]string{"0", "1", "2", "3", "4", "5"}, false)
		for round, more := inquiry.Next(); more; round, more = inquiry.Next() {
			for _, pair := range round.Pairs {
				done := operations(1, 1, 1, 1, 1, 1, 1, 1)
				if pair[0] == 4 || pair[1] == 4 {
					done = operations(nodeFour, nodeFour, nodeFour)
				} else if round.Target == 0 {
					done = append(done, operations(0.25)...)
				}
				inquiry.AddTrial(diagnosis.Trial{Pair: pair, Measurement: onSharedCores(1, done, round.Target > 0)})
			}
		}
		if suspects, _ := diagnosis.Blame(new(inquiry.Result())); len(suspects.Nodes)+len(suspects.Links) != want || want == 1 && suspects.Nodes[0] != "4" {
			t.Errorf("with node 4 at %v s, it blames %v", nodeFour, suspects)
		}
	}
}
