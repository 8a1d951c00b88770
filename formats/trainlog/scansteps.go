package trainlog

import (
	"bytes"
	"math"
)

func (s *scanner) takeStep(n number, confidence int) {
	if !n.whole || len(n.unit) > 0 || !isStep(n.value) || confidence <= s.stepConfidence {
		return
	}
	if s.stepConfidence == 0 {
		s.stepLeads = len(s.values) == 0
		s.leadingStrays = s.strays
	}
	s.step = int64(n.value)
	s.total = n.total
	s.stepConfidence = confidence
	if s.count > 0 {
		start := s.words[s.count-1].start
		s.boxed = start > 0 && s.text[start-1] == '['
	}
}

func (s *scanner) takeEpoch(n number) {
	if s.hasEpoch || len(n.unit) > 0 || !isStep(math.Floor(n.value)) {
		return
	}
	s.epoch = int64(n.value)
	s.hasEpoch = true
	s.epochLeads = len(s.values) == 0
}

// takeFraction reads "10/500" as the step, unless it is "accuracy: 98/100" or "rank 0/8".
func (s *scanner) takeFraction(n number) {
	var traits trait
	if s.count > 0 {
		traits = traitsOfName(s.label(s.count - 1))
	}
	before := bytes.TrimRight(s.text[:n.start], " ")
	switch {
	case traits&isID != 0, n.value > float64(n.total):
		s.dropWords()
	case traits&isResult != 0:
		n.value /= float64(n.total)
		n.whole = false
		s.takeValue(n, meaning{})
	case bytes.HasPrefix(s.text[n.end:], []byte("][")): // as in "[1/5][50/900]"
		s.dropWords()
		s.takeEpoch(n)
	case bytes.HasSuffix(before, []byte("[")):
		s.dropWords()
		s.takeStep(n, boxedProgress)
	default:
		s.dropWords()
		s.takeStep(n, bareProgress)
	}
}
