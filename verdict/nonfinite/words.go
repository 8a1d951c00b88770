package nonfinite

import (
	"fmt"
	"slices"
	"strings"

	"ringside/spec"
	"ringside/verdict/ranks"
	"ringside/wire"
)

const (
	mostNameBytes = 200
	mostSpans     = 8
)

const (
	divergedAdvice = "Lower the learning rate or clip the gradients, look for NaN, Inf or huge values in the data and the weights, " +
		"and resume from an earlier checkpoint."
	nodeAdvice = " If the same node fails on other data, take it out of service."
)

func (s *badStep) evidence() string {
	clauses := []string{fmt.Sprintf("at step %d, %s had NaN or Inf %s", s.number, s.name(s.witnesses()), s.where())}
	switch {
	case len(s.later) > 0:
		clauses = append(clauses, s.name(s.later)+" had it only later in that step")
	case len(s.first) > 0 && s.checked > len(s.first):
		clauses = append(clauses, "no other rank had one of its own")
	}
	if s.missing > 0 {
		clauses = append(clauses, fmt.Sprintf("%d of %d ranks did not report on that step", s.missing, s.size()))
	}
	if skipped := s.witnesses()[0].Nonfinite.Skipped; skipped > 0 {
		clauses = append(clauses, fmt.Sprintf("loss scaling had skipped %d steps in a row", skipped))
	}
	return strings.Join(clauses, "; ")
}

func (s *badStep) size() int { return s.checked + s.missing }

// where says where the witnesses saw it.
func (s *badStep) where() string {
	found := s.witnesses()[0].Nonfinite
	gradients := s.gradients()
	switch found.Place {
	case wire.InInput:
		return "in the input of the first tensor-parallel layer, and then " + gradients
	case wire.InOutput:
		return "in a pipeline stage's output, and then " + gradients
	case wire.InLoss:
		return "in the loss, and then " + gradients
	case wire.InReceived:
		return "in what another pipeline stage sent, and then " + gradients
	}
	switch {
	case s.size() == 1:
		return gradients
	case found.Own:
		return gradients + ", before the reduction"
	}
	return gradients + ", after the reduction"
}

func (s *badStep) gradients() string {
	name := s.tensor()
	if name == "" {
		return "in the gradients"
	}
	witnesses := s.witnesses()
	i := slices.IndexFunc(witnesses, func(rank *ranks.Rank) bool { return shorten(rank.Nonfinite.Tensor) == name })
	if count := witnesses[i].Nonfinite.Tensors; count > 1 {
		return fmt.Sprintf("in the gradients of %s and %d more", name, count-1)
	}
	return "in the gradient of " + name
}

func (s *badStep) advice() string {
	origin := s.origin()
	switch {
	case len(s.first) == 0:
		return "No rank was seen to have it first, so a sum over the ranks may have overflowed. " + divergedAdvice
	case s.size() == 1 || len(s.first) == s.size():
		return divergedAdvice
	case origin == nil:
		return "Look at the batch that these ranks had in that step. Ranks that split a layer pass a NaN to each other. " + divergedAdvice
	case placeOrder(origin.Nonfinite.Place) < placeOrder(wire.InGradient):
		return "It began before the backward pass. Look for NaN, Inf or huge values in that rank's batch of that step, " +
			"and for a loss over no labels." + nodeAdvice
	}
	return "It began in the backward pass. Look near that parameter for a square root, a logarithm or a division at zero, " +
		"with that rank's batch of that step." + nodeAdvice
}

// name lists some of the ranks, as in "rank 3", "ranks 1, 8-15" or "all 16 ranks".
func (s *badStep) name(some []*ranks.Rank) string {
	if len(some) == 1 {
		return fmt.Sprintf("rank %d", some[0].WorldRank)
	}
	if len(some) == s.size() {
		return fmt.Sprintf("all %d ranks", len(some))
	}
	numbers := make([]int, len(some))
	for i, rank := range some {
		numbers[i] = rank.WorldRank
	}
	slices.Sort(numbers)
	return spec.NameRanks(numbers, mostSpans)
}

// shorten bounds a name that a rank sent. Its end tells the most.
func shorten(name string) string {
	if len(name) > mostNameBytes {
		name = "..." + name[len(name)-mostNameBytes:]
	}
	return strings.ToValidUTF8(name, "")
}
