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
func (q *pathTest) planSurvey() {
	if len(q.nodes) == 0 {
		return
	}
	largest, smallest := len(q.groups[0]), len(q.groups[len(q.groups)-1])
	q.nearRounds = minNearRounds
	farRounds := 0
	switch {
	case q.thorough && q.nvlink:
		q.nearRounds = max(roundUpToEven(largest)-1, minNearRounds)
	case q.thorough:
		q.nearRounds = max(roundUpToEven(len(q.nodes))-1, minNearRounds)
	case len(q.nodes) == 3 || slices.ContainsFunc(q.groups, func(g []int) bool { return len(g) == 3 }):
		q.nearRounds = 3 // two rounds of three nodes may never show a healthy pair
	}
	if !q.thorough && !q.nvlink && len(q.groups) > 1 && largest > 1 {
		farRounds = 1
		if smallest < 3 { // its nodes have few neighbours that could clear them
			farRounds = 2
		}
	}
	q.surveyRounds = q.nearRounds + farRounds
}

// next plans the next round, and reports false if the path test is over.
func (q *pathTest) next() (Round, bool) {
	limit := q.surveyRounds + retestRounds
	if q.thorough {
		limit += q.surveyRounds // one node may have many links to confirm
	}
	var round Round
	switch {
	case q.rounds >= limit:
		return round, false
	case q.rounds >= q.surveyRounds:
		round = q.assess().retest()
		if len(round.Pairs) == 0 {
			return round, false
		}
	case q.rounds >= q.nearRounds:
		round.Pairs = q.farPairs(q.rounds - q.nearRounds)
	case q.thorough && !q.nvlink:
		round.Pairs, _ = tournament(q.nodes, q.rounds)
	default:
		round.Pairs = q.nearPairs(q.rounds)
	}
	round.Pairs = slices.DeleteFunc(round.Pairs, func(p Pair) bool { return q.out(p[0]) || q.out(p[1]) })
	q.rounds++
	return round, true
}

// nearPairs pairs each group's nodes, and then those that are left over.
func (q *pathTest) nearPairs(round int) (pairs []Pair) {
	var leftOver []int
	for _, group := range q.groups {
		own, idle := tournament(group, round)
		pairs = append(pairs, own...)
		leftOver = append(leftOver, idle...)
	}
	if q.nvlink {
		return pairs
	}
	across, _ := tournament(leftOver, round)
	return append(pairs, across...)
}

// farPairs lines the groups up, and pairs the second half of the line with the first.
func (q *pathTest) farPairs(round int) (pairs []Pair) {
	line := slices.Concat(q.groups...)
	half := max(len(q.groups[0]), (len(line)+1)/2)
	for i, node := range line[half:] {
		partner := line[(i+(round+1)*(half-1))%half]
		if pair := pairOf(node, partner); q.tier(pair) != spec.TierLocal {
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
