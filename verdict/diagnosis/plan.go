package diagnosis

import (
	"math"
	"slices"

	"ringside/spec"
)

// Next plans the next round, and reports false if the inquiry is over. Every device also computes in every round.
func (q *Inquiry) Next() (Round, bool) {
	var round Round
	switch {
	case q.rounds < q.survey:
		round.Pairs = slices.DeleteFunc(tournament(len(q.nodes), q.rounds), func(p Pair) bool { return q.Dead(p[0]) || q.Dead(p[1]) })
	case q.rounds == q.limit:
		return round, false
	default:
		s := q.assess()
		slow := slices.ContainsFunc(s.own, func(f Fault) bool { return f.Verdict == spec.VerdictSlow })
		if round = s.retest(); len(round.Pairs) == 0 && (!slow || q.rounds >= q.survey+retestRounds) {
			return round, false
		}
	}
	q.rounds++
	return round, true
}

// seats is the number of nodes made even. Whoever meets the extra seat sits the round out.
func seats(nodes int) int { return nodes + nodes%2 }

// tournament is one round of the circle method, in which all pairs meet within seats-1 rounds.
func tournament(nodes, round int) (pairs []Pair) {
	turning := seats(nodes) - 1
	round %= turning
	if turning < nodes {
		pairs = append(pairs, pairOf(round, turning))
	}
	for i := 1; i <= turning/2; i++ {
		pairs = append(pairs, pairOf((round+i)%turning, (round-i+turning)%turning))
	}
	return pairs
}

func (s *standing) retest() Round {
	var round Round
	busy, next := make([]bool, len(s.nodes)), 0
	add := func(p Pair) {
		round.Pairs, busy[p[0]], busy[p[1]] = append(round.Pairs, p), true, true
		round.Target = math.Max(round.Target, soundFrom*s.expected(p))
	}
	for suspect := range s.nodes {
		if s.cleared[suspect] || s.Dead(suspect) || s.rounds >= s.survey+retestRounds {
			continue
		}
		partner, fresh := s.partner(suspect, next, busy)
		// More tries tell slowness from noise, but a dead node only costs another timeout.
		verdict, failures := s.failures(suspect)
		settled := verdict != spec.VerdictSlow && (len(failures) > witnesses || len(failures) == witnesses && !fresh)
		if partner >= 0 && !settled {
			add(pairOf(suspect, partner))
			next = partner + 1
		}
	}
	for _, l := range s.sortedLinks() {
		if a, b := l.pair[0], l.pair[1]; s.cleared[a] && s.cleared[b] && !busy[a] && !busy[b] && !s.confirmed(l) {
			add(l.pair)
		}
	}
	return round
}

// partner is a free cleared node from first on, if possible one that the suspect has not met. It is -1 if there is none.
func (s *standing) partner(suspect, first int, busy []bool) (found int, fresh bool) {
	found = -1
	for i := range s.nodes {
		if candidate := (first + i) % len(s.nodes); s.cleared[candidate] && !busy[candidate] {
			if found = candidate; s.links[pairOf(suspect, candidate)] == nil {
				return found, true
			}
		}
	}
	return found, false
}

// confirmed reports whether a link needs no repeat.
func (s *standing) confirmed(l *link) bool {
	switch s.grade(l).Verdict {
	case spec.VerdictSlow:
		return len(l.trials) >= 3
	case spec.VerdictDead:
		return len(l.trials) >= 2
	}
	return true
}
