package pace

import (
	"slices"

	"ringside/verdict/ranks"
	"ringside/wire"
)

// window is one of the spans over which ranks report their work.
type window struct {
	of    func(*wire.Pace) *wire.Spread
	ratio float64
	// countsDelay says that its work includes waiting for a CPU.
	countsDelay bool
}

// A short window finds a steady straggler soon. Longer ones see through uneven data, evaluations and saves.
var windows = []window{
	{of: func(p *wire.Pace) *wire.Spread { return p.Short }, ratio: ratioShort},
	{of: func(p *wire.Pace) *wire.Spread { return p.Medium }, ratio: ratioSustained},
	{of: func(p *wire.Pace) *wire.Spread { return p.Long }, ratio: ratioSustained, countsDelay: true},
}

func spreadOf(s *wire.Spread) spread {
	return spread{float64(s.Low), float64(s.Median), float64(s.High)}
}

// findStraggler compares the ranks of each role, and returns the finding that costs the run most.
func findStraggler(all []*ranks.Rank) *finding {
	var worst *finding
	roles := byRole(all)
	for _, peers := range roles {
		found := compareWithPeers(peers)
		if found != nil && (worst == nil || found.lost > worst.lost) {
			worst = found
		}
	}
	if worst == nil && len(roles) > 1 && len(roles) == len(all) {
		return compareWithPast(all)
	}
	return worst
}

func byRole(all []*ranks.Rank) [][]*ranks.Rank {
	var roles [][]*ranks.Rank
	places := map[string]int{}
	for _, rank := range all {
		place, known := places[rank.Pace.Role]
		if !known {
			place = len(roles)
			places[rank.Pace.Role] = place
			roles = append(roles, nil)
		}
		roles[place] = append(roles[place], rank)
	}
	return roles
}

func compareWithPeers(peers []*ranks.Rank) *finding {
	for _, w := range windows {
		full := slices.DeleteFunc(slices.Clone(peers), func(r *ranks.Rank) bool { return w.of(r.Pace) == nil })
		if len(full) < 2 {
			return nil
		}
		if found := compare(full, w).find(); found != nil {
			return found
		}
	}
	return nil
}

// comparison is the ranks of one role, over one window.
type comparison struct {
	peers   []*ranks.Rank
	window  window
	typical spread
	// logging is the extra work between steps of the role's first rank, which scripts leave their logging to.
	logging float64
}

func compare(peers []*ranks.Rank, w window) comparison {
	return comparison{
		peers:  peers,
		window: w,
		typical: spread{
			median: typicalOf(peers, func(r *ranks.Rank) float64 { return float64(w.of(r.Pace).Median) }),
			high:   typicalOf(peers, func(r *ranks.Rank) float64 { return float64(w.of(r.Pace).High) }),
		},
		logging: max(between(peers[0])-typicalOf(peers, between), 0),
	}
}

// work is what a rank can be blamed for.
func (c comparison) work(rank *ranks.Rank) spread {
	s := spreadOf(c.window.of(rank.Pace))
	if rank == c.peers[0] {
		return spread{s.low - c.logging, s.median - c.logging, s.high - c.logging}
	}
	return s
}

func (c comparison) excess(rank *ranks.Rank) float64 { return c.work(rank).median - c.typical.median }

func (c comparison) isSlow(rank *ranks.Rank) bool {
	return c.typical.median > 0 && c.work(rank).exceeds(c.typical, c.window.ratio)
}

func (c comparison) find() *finding {
	slowest := c.peers[0]
	for _, rank := range c.peers {
		if c.excess(rank) > c.excess(slowest) {
			slowest = rank
		}
	}
	if !c.isSlow(slowest) || !c.othersWaitFor(slowest) {
		return nil
	}
	slow := c.singleOut(slowest)
	if slow == nil {
		return nil
	}
	return &finding{
		slow:      slow,
		steps:     c.window.of(slowest.Pace).Steps,
		work:      c.work(slowest).median,
		usualWork: c.typical.median,
		lost:      c.excess(slowest),
		sink:      c.sink(slowest),
	}
}

// othersWaitFor checks that the rank works longer now, and that its peers wait that much longer. Without it, ranks that
// train apart would be compared, and so would reports from before and after a change that slows all ranks.
func (c comparison) othersWaitFor(rank *ranks.Rank) bool {
	others := slices.DeleteFunc(slices.Clone(c.peers), func(r *ranks.Rank) bool { return r == rank })
	half := c.excess(rank) / 2
	return working(rank)-typicalOf(others, working) > half && typicalOf(others, waiting)-waiting(rank) > half
}

// singleOut returns the slowest rank, followed by those on its node that are about as slow. Which of them holds up the
// rest is then unknown. It returns nil if so many are slow that it looks like the script's design.
func (c comparison) singleOut(slowest *ranks.Rank) []*ranks.Rank {
	onNode := []*ranks.Rank{slowest}
	slowElsewhere := 0
	peersElsewhere := 0
	for _, rank := range c.peers {
		isAlike := rank != slowest && c.excess(rank) > c.excess(slowest)*2/3
		switch {
		case rank.Node != slowest.Node:
			peersElsewhere++
			if isAlike {
				slowElsewhere++
			}
		case isAlike && !c.isSlow(rank):
			return nil // More steps will tell whether it is slow too.
		case isAlike:
			onNode = append(onNode, rank)
		}
	}
	if slowElsewhere > peersElsewhere/20 || (len(onNode) > 1 && peersElsewhere == 0) {
		return nil
	}
	return onNode
}

// sink says where most of a slow rank's extra time goes.
func (c comparison) sink(rank *ranks.Rank) sink {
	explains := func(part func(*ranks.Rank) float64) bool {
		return part(rank)-typicalOf(c.peers, part) > c.excess(rank)/2
	}
	switch {
	case c.window.countsDelay && explains(delayed):
		return sinkCPU
	case explains(loading):
		return sinkData
	}
	return sinkComputing
}
