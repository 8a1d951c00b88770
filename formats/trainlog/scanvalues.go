package trainlog

import (
	"bytes"

	"ringside/spec"
)

// longestLabel leaves room in a name for an evaluation's prefix.
const longestLabel = spec.MaxSeriesNameBytes - len("eval_")

// takeValue keeps a number that is a series' value. It returns the number with the unit that it took.
func (s *scanner) takeValue(n number, m meaning) number {
	n = withSpacedUnit(s.text, n)
	label := s.nameLabel()
	if label == nil && isRate(n.unit) {
		label = n.unit
		s.separated = true
	}
	if m.key == "" && s.takeDuration(label, n) {
		return n
	}
	scale, isQuantity := scaleOf(n.unit)
	if label == nil || len(label) > longestLabel || !isQuantity || s.timeUnit != nil || m.key != "" && n.attached || isInExpression(s.text, n) {
		s.dropWords()
		return n
	}
	v := value{Number: spec.Float(n.value * scale), Common: m.key, plain: n.whole && !s.separated}
	switch {
	case m.key == "" || s.count > 1:
		v.traits = traitsOfName(label)
	case v.isLoss():
		v.traits = isResult
	}
	if v.plain && v.traits&(isHeldOut|isResult) == isHeldOut { // as in "Validation DataLoader 0"
		s.dropWords()
		return n
	}
	if m.key == "" && !s.isSeries(v, n) {
		return n
	}
	v.Name = nameOf(label, m.key)
	s.keep(v, n, m.confidence)
	return n
}

// takeDuration keeps the time of a step, and reports whether the number is one. Its name gets its unit, which may change from line to line.
func (s *scanner) takeDuration(label []byte, n number) bool {
	if !isStepDuration(label) {
		return false
	}
	unit := s.timeUnit
	if unit == nil {
		unit = n.unit
	}
	if len(label)+len(unit) >= longestLabel || len(unit) > 0 && !isDuration(unit) {
		return false
	}
	v := value{Name: nameOf(label, ""), Number: spec.Float(n.value)}
	timeUnit, _, _ := bytes.Cut(unit, []byte("/"))
	if len(timeUnit) > 0 {
		v.Name += "_" + string(timeUnit)
	}
	s.keep(v, n, 0)
	return true
}

// keep adds a named value to the report.
func (s *scanner) keep(v value, n number, lossConfidence int) {
	s.placeInEvaluation(&v)
	if s.traits&isException != 0 && (!v.isLoss() || v.Number.IsFinite()) {
		return
	}
	if v.isLoss() {
		s.rankLoss(&v, lossConfidence)
	}
	v.mean = v.Number
	if s.heading != "" {
		if mean, found := meanBeside(s.text[n.end:]); found {
			v.mean = spec.Float(mean)
		}
	}
	s.values = append(s.values, v)
	s.valueEnd = n.end
}

// nameLabel is the words that name the next number, or nil.
func (s *scanner) nameLabel() []byte {
	if s.count == 0 {
		return nil
	}
	last := s.label(s.count - 1)
	if string(last) == "of" {
		return nil
	}
	// A name such as "eval_loss" or "loss/train/total" is whole by itself.
	if s.count > 1 && bytes.ContainsAny(last, "_/") && !isRate(last) && !bytes.Contains(s.label(0)[:len(s.label(0))-len(last)], []byte("/")) {
		s.count--
		s.strays += s.count
		s.noteHeading()
		s.words[0] = s.words[s.count]
		s.count = 1
	}
	return s.label(0)
}

// isSeries leaves out times, ids, settings and the line numbers that loggers print.
func (s *scanner) isSeries(v value, n number) bool {
	switch {
	case v.traits&isTime != 0, v.traits&isID != 0 && n.whole, s.isLocation(n):
		return false
	case v.traits&isResult != 0:
		return true
	case v.traits&isSetting != 0:
		s.settings++
		return false
	case v.traits&isCounter != 0, s.count > 0 && string(s.label(0)) == "v_num":
		return false
	case !v.Number.IsFinite():
		return s.separated
	}
	return true
}

// isLocation matches the line number that a logger puts before a message, as in "train.py:45] step 3".
func (s *scanner) isLocation(n number) bool {
	if !n.whole || n.start < 2 || s.text[n.start-1] != ':' || s.text[n.start-2] == '"' {
		return false
	}
	return bytes.HasSuffix(s.text[:n.start], []byte(".py:")) || s.stepConfidence == 0 && !s.hasEpoch && !s.hasLoss() && n.end < len(s.text)
}

// nameOf spells a label as a series' name. Words are joined by underscores, and lose a capital that only starts them.
func nameOf(label []byte, common string) string {
	if string(label) == common || len(label) == len(common) && bytes.EqualFold(label, []byte(common)) {
		return common
	}
	if bytes.IndexByte(label, '/') >= 0 && !isRate(label) {
		return string(label) // as it is in TensorBoard
	}
	var buffer [64]byte
	name := buffer[:0]
	for word := range bytes.SplitSeq(label, []byte(" ")) {
		if len(name) > 0 {
			name = append(name, '_')
		}
		name = append(name, word...)
		if !bytes.ContainsFunc(word[1:], func(r rune) bool { return r >= 'A' && r <= 'Z' }) && word[0] != '_' {
			name[len(name)-len(word)] |= 0x20
		}
	}
	return string(name)
}
