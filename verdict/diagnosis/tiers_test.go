package diagnosis

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"ringside/internal/testenv"
	"ringside/spec"
)

const rackSize, railCount = 18, 4

// racks is a fleet with two tiers, whose nodes are in any order. Every measurement has 5% of noise.
type racks struct {
	random *rand.Rand
	rackOf []int
	// nvlink joins each rack's nodes by that. Otherwise they have a label, and the network is twice as fast within a rack.
	nvlink bool
	// One node may be 30% slow: on one rail, or with a slowRail of -1 on all.
	slowNode, slowRail int
	// masked lets the slower tier hide that, as when it is limited by the links between racks.
	masked bool
}

func newRacks(random *rand.Rand, nodes, trial int) *racks {
	r := &racks{random: random, nvlink: trial%2 == 0, masked: trial/2%2 == 0, slowNode: -1}
	for node := range nodes {
		r.rackOf = append(r.rackOf, node/rackSize)
	}
	if trial%5 > 0 {
		random.Shuffle(nodes, func(i, j int) { r.rackOf[i], r.rackOf[j] = r.rackOf[j], r.rackOf[i] })
	}
	return r
}

func (r *racks) measure(test Test, rail int, p Pair) Measurement {
	speed, tier := 1.0, 1.0
	if slices.Contains(p[:], r.slowNode) && test != TestNVLink && (r.slowRail < 0 || rail < 0 || rail == r.slowRail) {
		speed = 0.7 // a ring moves at its slowest rail's pace
	}
	if r.rackOf[p[0]] != r.rackOf[p[1]] || r.nvlink && test != TestNVLink {
		tier = 0.5
	}
	bandwidth := 600 * tier * speed
	if r.masked && !r.nvlink {
		bandwidth = 600 * min(tier, speed)
	}
	if rail >= 0 {
		bandwidth /= railCount
	}
	return Measurement{BusBW: bandwidth * (1 + 0.05*r.random.NormFloat64())}
}

func (r *racks) diagnose(t *testing.T, thorough bool) spec.Diagnosis {
	return simulation{nodes: len(r.rackOf), ranks: railCount, Options: Options{GPUs: true, Thorough: thorough}, pair: r.measure,
		description: func(node int, description *Node) {
			if !r.nvlink {
				description.Zone = fmt.Sprint("rack-", r.rackOf[node])
			}
		},
		report: func(_ Test, node, _ int, report *Report) {
			if r.nvlink && report.GPU != nil {
				report.GPU.NVLinkDomain = fmt.Sprint("domain-", r.rackOf[node])
			}
		},
	}.diagnose(t)
}

// alone reports whether a node is the only one of its rack.
func (r *racks) alone(node int) bool {
	return len(r.rackOf)%rackSize == 1 && r.rackOf[node] == len(r.rackOf)/rackSize
}

// eachFleet has sizes with a last rack of 1, 2, 3, 4 and more nodes, and how many trials each gets.
func eachFleet(t *testing.T, test func(t *testing.T, nodes, trials int, thorough bool)) {
	effort := 1
	if testenv.Full() {
		effort = 20
	}
	for _, nodes := range []int{19, 20, 21, 22, 24, 36, 37, 54, 128, 256, 1009, 2048} {
		t.Run(fmt.Sprint(nodes, " quick"), func(t *testing.T) { test(t, nodes, effort*max(2000/nodes, 2), false) })
		if nodes <= spec.MaxThoroughNodes {
			t.Run(fmt.Sprint(nodes, " thorough"), func(t *testing.T) { test(t, nodes, effort*max(20000/nodes/nodes, 2), true) })
		} else if testenv.Full() { // which is more than a spec may ask for
			t.Run(fmt.Sprint(nodes, " thorough"), func(t *testing.T) { test(t, nodes, 2, true) })
		}
	}
}

func TestHealthyFleetsWithTwoTiersAreNotBlamed(t *testing.T) {
	eachFleet(t, func(t *testing.T, nodes, trials int, thorough bool) {
		random := rand.New(rand.NewPCG(3, uint64(nodes)))
		blamed := 0
		links := 0
		for trial := range trials {
			d := newRacks(random, nodes, trial).diagnose(t, thorough)
			suspects, _ := Blame(&d)
			links += len(suspects.Links)
			for _, node := range d.Nodes {
				if node.Verdict != spec.VerdictPassed {
					blamed++
				}
			}
		}
		t.Logf("blamed %d of %d nodes, and %d links", blamed, nodes*trials, links)
		if 1000*blamed >= nodes*trials || links > 0 {
			t.Error("that is too many")
		}
	})
}

func TestASlowNodeOrRailIsFoundInEitherTier(t *testing.T) {
	eachFleet(t, func(t *testing.T, nodes, trials int, thorough bool) {
		random := rand.New(rand.NewPCG(4, uint64(nodes)))
		var found, sought, lone, loneFound, others int
		for trial := range trials {
			r := newRacks(random, nodes, trial)
			r.slowNode = random.IntN(nodes)
			r.slowRail = random.IntN(railCount)
			if random.IntN(2) == 0 {
				r.slowRail = -1
			}
			d := r.diagnose(t, thorough)
			v := d.Nodes[r.slowNode]
			suspects, _ := Blame(&d)
			named := v.Verdict == spec.VerdictSlow && (r.slowRail < 0 || v.Port == fmt.Sprintf("mlx5_%d/1", r.slowRail))
			others += len(slices.DeleteFunc(suspects.Nodes, func(name string) bool { return name == v.Name }))
			// Where the slower tier hides a node's speed, one neighbour can show only a slow link, and with none nothing shows.
			// Nor does anything if all of that tier's pairs have the slow node in them.
			hidden := r.masked && !r.nvlink && nodes%rackSize <= 2 && r.rackOf[r.slowNode] == nodes/rackSize
			switch {
			case hidden && !r.alone(r.slowNode):
				named = named || slices.ContainsFunc(suspects.Links, func(ends []string) bool { return slices.Contains(ends, v.Name) })
			case r.alone(r.slowNode) && (hidden || r.slowRail < 0 && nodes == rackSize+1):
				lone++
				if named || strings.Contains(strings.Join(v.Notes, ""), "not judged") {
					loneFound++
				}
				continue
			}
			sought++
			if named {
				found++
			}
		}
		t.Logf("found %d of %d, and blamed %d others; of %d alone in a rack, %d were found or said to be unjudged", found, sought, others, lone, loneFound)
		if 100*found < 99*sought || 1000*others >= nodes*trials || loneFound < lone {
			t.Error("that falls short")
		}
	})
}
