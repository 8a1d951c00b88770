package diagnosis

import (
	"fmt"
	"slices"
	"strconv"
	"testing"

	"ringside/spec"
)

// simulation is a fleet whose nodes are named by their numbers.
type simulation struct {
	nodes int
	Options
	ranks int // on each node; default: 1
	// description changes what a node says of itself.
	description func(node int, description *Node)
	// pair is what a pair measures over a rail, or for -1 over all. Default: 1 GB/s.
	pair func(test Test, rail int, p Pair) Measurement
	// report changes what a rank reports, which is healthy and like all others.
	report func(test Test, node, rank int, r *Report)
}

func (s simulation) diagnose(t *testing.T) spec.Diagnosis {
	t.Helper()
	result, err := s.conduct(t)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func (s simulation) conduct(t *testing.T) (spec.Diagnosis, error) {
	t.Helper()
	s.ranks = max(s.ranks, 1)
	descriptions := make([]Node, s.nodes)
	for node := range descriptions {
		descriptions[node] = Node{Name: strconv.Itoa(node), Ranks: s.ranks}
		for rank := 0; s.GPUs && rank < s.ranks; rank++ {
			descriptions[node].GPUs = append(descriptions[node].GPUs, rank)
			descriptions[node].Rails = append(descriptions[node].Rails, Rail{Name: fmt.Sprintf("mlx5_%d/1", rank), Rank: rank, Active: true, Gbps: 400})
		}
		if s.description != nil {
			s.description(node, &descriptions[node])
		}
	}
	return Conduct(descriptions, s.Options, func(o Order) ([][]Report, error) {
		reports := make([][]Report, s.nodes)
		for node := range reports {
			reports[node] = make([]Report, s.ranks)
			for rank := range reports[node] {
				s.answer(o.Test, node, rank, &reports[node][rank])
			}
		}
		s.play(t, o, -1, o.Round, reports)
		for rank := range s.ranks {
			s.play(t, o, rank, o.RailRounds[rank], reports)
		}
		return reports, nil
	})
}

func (s simulation) answer(test Test, node, rank int, r *Report) {
	switch test {
	case TestBasic, TestDevices, TestSoak:
		r.Computation = Computation{Model: "model", GFLOPS: 100, Digest: 7}
	case TestCopies:
		for gpu := 0; rank == 0 && gpu < s.ranks; gpu++ {
			r.Copies = append(r.Copies, Copy{From: gpu, To: Host, GBps: 50, Route: "host"})
		}
	}
	if test == TestDevices {
		r.GPU = &GPUReport{PCIeWidth: 16, PCIeMaxWidth: 16, NVLinksUp: 18}
	}
	if test == TestSoak {
		r.Soak = &Soak{Seconds: 600, TFLOPS: 600, Samples: 600, Celsius: 70, SlowdownCelsius: 89}
	}
	if s.report != nil {
		s.report(test, node, rank, r)
	}
}

func (s simulation) play(t *testing.T, o Order, rail int, round Round, reports [][]Report) {
	busy := map[int]bool{}
	for _, p := range round.Pairs {
		if busy[p[0]] || busy[p[1]] || p[0] >= p[1] || slices.Contains(o.Skip, p[0]) || slices.Contains(o.Skip, p[1]) {
			t.Fatalf("the pair %v overlaps another of %v, or has one of %v", p, round.Pairs, o.Skip)
		}
		m := Measurement{BusBW: 1}
		if s.pair != nil {
			m = s.pair(o.Test, rail, p)
		}
		for _, node := range p {
			busy[node] = true
			for rank := range reports[node] {
				if rail < 0 || rank == rail {
					reports[node][rank].Pair = m
				}
			}
		}
	}
}
