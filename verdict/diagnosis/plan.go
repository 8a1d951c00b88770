package diagnosis

import (
	"slices"

	"ringside/spec"
)

const (
	minNearRounds = 2
	retestRounds  = 2
)

// planSurvey sets the number of survey rounds. A quick survey has rounds within groups, and then across them.
func (pt *pathTest) planSurvey() {
	if len(pt.nodes) == 0 {
		return
	}
	largest, smallest := len(pt.groups[0]), len(pt.groups[len(pt.groups)-1])
	pt.nearRounds = minNearRounds
	farRounds := 0
	switch {
	case pt.thorough && pt.nvlink:
		pt.nearRounds = max(roundUpToEven(largest)-1, minNearRounds)
	case pt.thorough:
		pt.nearRounds = max(roundUpToEven(len(pt.nodes))-1, minNearRounds)
	case len(pt.nodes) == 3 || slices.ContainsFunc(pt.groups, func(g []int) bool { return len(g) == 3 }):
		pt.nearRounds = 3 // two rounds of three nodes may never show a healthy pair
	}
	if !pt.thorough && !pt.nvlink && len(pt.groups) > 1 && largest > 1 {
		farRounds = 1
		if smallest < 3 { // its nodes have few neighbours that could clear them
			farRounds = 2
		}
	}
	pt.surveyRounds = pt.nearRounds + farRounds
}

// next plans the next round, and reports false if the path test is over.
func (pt *pathTest) next() (Round, bool) {
	limit := pt.surveyRounds + retestRounds
	if pt.thorough {
		limit += pt.surveyRounds // one node may have many links to confirm
	}
	var round Round
	switch {
	case pt.rounds >= limit:
		return round, false
	case pt.rounds >= pt.surveyRounds:
		round = pt.assess().retest()
		if len(round.Pairs) == 0 {
			return round, false
		}
	case pt.rounds >= pt.nearRounds:
		round.Pairs = pt.farPairs(pt.rounds - pt.nearRounds)
	case pt.thorough && !pt.nvlink:
		round.Pairs, _ = tournament(pt.nodes, pt.rounds)
	default:
		round.Pairs = pt.nearPairs(pt.rounds)
	}
	round.Pairs = slices.DeleteFunc(round.Pairs, func(p Pair) bool { return pt.out(p[0]) || pt.out(p[1]) })
	pt.rounds++
	return round, true
}

// nearPairs pairs each group's nodes, and then those that are left over.
func (pt *pathTest) nearPairs(round int) (pairs []Pair) {
	var leftOver []int
	for _, group := range pt.groups {
		own, idle := tournament(group, round)
		pairs = append(pairs, own...)
		leftOver = append(leftOver, idle...)
	}
	if pt.nvlink {
		return pairs
	}
	across, _ := tournament(leftOver, round)
	return append(pairs, across...)
}

// farPairs lines the groups up, and pairs the second half of the line with the first.
func (pt *pathTest) farPairs(round int) (pairs []Pair) {
	line := slices.Concat(pt.groups...)
	half := max(len(pt.groups[0]), (len(line)+1)/2)
	for i, node := range line[half:] {
		partner := line[(i+(round+1)*(half-1))%half]
		if pair := pairOf(node, partner); pt.tier(pair) != spec.TierLocal {
			pairs = append(pairs, pair)
		}
	}
	return pairs
}

// roundUpToEven is the size of a tournament. The node that is paired with the extra place sits the round out.
func roundUpToEven(nodes int) int { return nodes + nodes%2 }

// tournament is one round of a round-robin by the circle method, in which all pairs meet within roundUpToEven(n)-1 rounds.
func tournament(nodes []int, round int) (pairs []Pair, idle []int) {
	if len(nodes) == 0 {
		return nil, nil
	}
	turning := roundUpToEven(len(nodes)) - 1
	round %= turning
	if turning < len(nodes) {
		pairs = append(pairs, pairOf(nodes[round], nodes[turning]))
	} else {
		idle = []int{nodes[round]}
	}
	for i := 1; i <= turning/2; i++ {
		pairs = append(pairs, pairOf(nodes[(round+i)%turning], nodes[(round-i+turning)%turning]))
	}
	return pairs, idle
}

// retest pairs each doubtful node with a cleared one, and repeats each doubtful link.
func (s *assessment) retest() Round {
	var round Round
	busy := map[int]bool{}
	add := func(p Pair) {
		round.Pairs = append(round.Pairs, p)
		round.Target = max(round.Target, healthyFrom*s.expected(p))
		busy[p[0]] = true
		busy[p[1]] = true
	}
	for _, suspect := range s.nodes {
		if s.cleared[suspect] || s.out(suspect) || s.rounds >= s.surveyRounds+retestRounds {
			continue
		}
		partner, fresh := s.partner(suspect, s.groupOf[suspect], busy)
		if partner < 0 && !s.nvlink {
			partner, fresh = s.partner(suspect, s.nodes, busy)
		}
		// More tries tell slowness from noise, but a dead node only costs another timeout.
		verdict, failures := s.failures(suspect)
		settled := verdict != spec.VerdictSlow && (len(failures) > failuresToBlame || len(failures) == failuresToBlame && !fresh)
		if partner >= 0 && !settled {
			add(pairOf(suspect, partner))
		}
	}
	for _, l := range s.sortedLinks() {
		if a, b := l.pair[0], l.pair[1]; s.cleared[a] && s.cleared[b] && !busy[a] && !busy[b] && !s.confirmed(l) {
			add(l.pair)
		}
	}
	return round
}

// partner picks a free, cleared candidate, preferring one that the suspect has not met. It returns -1 if there is none.
func (s *assessment) partner(suspect int, candidates []int, busy map[int]bool) (found int, fresh bool) {
	found = -1
	for _, candidate := range candidates {
		if !s.cleared[candidate] || busy[candidate] {
			continue
		}
		if s.links[pairOf(suspect, candidate)] == nil {
			return candidate, true
		}
		found = candidate
	}
	return found, false
}

// confirmed reports whether a link needs no repeat.
func (s *assessment) confirmed(l *link) bool {
	switch s.grade(l).Verdict {
	case spec.VerdictSlow:
		return len(l.trials) >= 3
	case spec.VerdictDead:
		return len(l.trials) >= 2
	}
	return true
}
