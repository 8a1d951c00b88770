package trainlog

import (
	"bytes"
	"math"
	"slices"

	"ringside/spec"
)

// value is one named number of a line.
type value struct {
	Name   string     `json:"name"`
	Number spec.Float `json:"number"`
	// Common is the name that it also has in every run, such as "loss" or "lr".
	Common string `json:"common,omitempty"`

	traits trait
	// plain says that it is a whole number with only a space before it, as in any sentence.
	plain bool
	// prefix is that of a held-out word earlier on the line, which may or may not be about this value.
	prefix string
	// mean is the running mean that an evaluation prints beside a batch's value, or else the value itself.
	mean spec.Float
}

func (v value) isLoss() bool    { return v.Common == spec.SeriesLoss }
func (v value) isResult() bool  { return v.traits&(isResult|isTuning) == isResult }
func (v value) isHeldOut() bool { return v.traits&isHeldOut != 0 }
func (v value) isProse() bool   { return v.plain && v.Common == "" && !v.isResult() }

// report is what one line says.
type report struct {
	values []value

	step, total    int64 // the 10 and the 500 of "10/500"
	stepConfidence int   // 0 if there is no step
	epoch          int64
	hasEpoch       bool
	// stepLeads and epochLeads say that they come before any value.
	stepLeads, epochLeads bool
	boxed                 bool // whether the step's name follows a bracket
	hasFraction           bool // whether it has a count such as "10/500", be that its step or not

	lossConfidence int
	// heading is the prefix for the names of a line that is about an evaluation as a whole.
	heading string
	// headingLeads says that the heading comes before the step, which may then count the evaluation's batches.
	headingLeads bool

	// loggerMayEvaluate is set before the scan. Without it a logger's name is no heading, and sets hasHeldOutLogger.
	loggerMayEvaluate, hasHeldOutLogger bool

	strays        int // words that name no number
	leadingStrays int // those before the step
	hasFiller     bool
	namesTraining bool // whether it has the word "train"
	settings      int
	traits        trait // isAside, isMessage and isException
}

func (r *report) hasLoss() bool    { return r.lossConfidence > 0 }
func (r *report) isSentence() bool { return r.strays > 0 || r.hasFiller }

func (r *report) hasLooseStep() bool {
	return r.stepConfidence == looseStep || r.stepConfidence == pluralStep
}

// isListAfterStep reports whether a line has a named step, and then nothing but names and their numbers.
func (r *report) isListAfterStep() bool {
	return r.stepLeads && r.stepConfidence >= namedStep && r.strays == r.leadingStrays
}

// mostWords is the longest name. More words in a row are a sentence.
const mostWords = 5

// longestLabel leaves room in a name for an evaluation's prefix.
const longestLabel = spec.MaxSeriesNameBytes - len("eval_")

type word struct {
	start, end int
	traits     trait
}

// scanner reads a line as words, of which the last few name the number that follows them.
type scanner struct {
	*report
	text []byte

	words     [mostWords]word
	count     int
	closed    bool   // whether anything but one space has followed the words
	separated bool   // whether a colon or an equals sign has
	timeUnit  []byte // the "ms" of a "(ms)" that has
	prefix    string
	valueEnd  int // where the last value ends
}

// scan adds what text says to the report.
func (r *report) scan(text []byte) {
	s := scanner{report: r, text: text}
	for at := 0; at < len(text) && r.traits&isAside == 0; {
		c := text[at]
		switch {
		case isLetter(c):
			at = s.readWord(at)
		case (isDigit(c) || c == '-' || c == '+' || c == '.') && numberLength(text[at:]) > 0:
			at = s.readNumber(at)
		default:
			at = s.readMark(at)
		}
	}
	s.dropWords()
}

func (s *scanner) readMark(at int) (next int) {
	switch s.text[at] {
	case ' ':
		s.closed = s.closed || at > 0 && s.text[at-1] == ' '
	case ':', '=':
		s.closed = true
		s.separated = true
	case '(':
		s.closed = true
		return s.readAnnotation(at)
	case '\t', '\'', '"', '[', '#':
		s.closed = true
	default:
		return s.readOtherMark(at)
	}
	return at + 1
}

// readOtherMark takes an arrow or a full-width colon for a colon. Any other mark ends a name.
func (s *scanner) readOtherMark(at int) (next int) {
	if s.count == 0 {
		s.clearWords()
		return at + 1
	}
	for _, mark := range []string{"->", "："} {
		if bytes.HasPrefix(s.text[at:], []byte(mark)) {
			s.closed = true
			s.separated = true
			return at + len(mark)
		}
	}
	if isArrowhead := s.text[at] == '>' && s.text[at-1] == '='; !isArrowhead {
		s.dropWords()
	}
	return at + 1
}

// readAnnotation passes over the brackets of "Epoch(val) [3]" and "time (ms): 87".
func (s *scanner) readAnnotation(at int) (next int) {
	const longest = 16
	inner, _, closes := bytes.Cut(s.text[at+1:min(at+1+longest, len(s.text))], []byte(")"))
	if !closes || s.count == 0 || len(inner) == 0 || inner[0] == '[' || numberLength(inner) > 0 || bytes.ContainsAny(inner, " :=") {
		return at + 1
	}
	traits := traitsOfWord(inner)
	if traits&isHeldOut != 0 {
		s.setHeading(inner)
	}
	if traits&(isTime|isSecond) != 0 {
		s.timeUnit = inner
	}
	return at + len(inner) + 2
}

func (s *scanner) readWord(at int) (next int) {
	w := word{start: at, end: at + wordLength(s.text[at:])}
	text := s.text[w.start:w.end]
	if s.expectsNumber() && nonfiniteLength(text, 0) == len(text) {
		return s.readNumber(at)
	}
	w.traits = traitsOfWord(text)
	if w.traits&isHeldOut != 0 && !s.loggerMayEvaluate && namesLogger(s.text, w) {
		s.hasHeldOutLogger = true
		w.traits = 0
	}
	if w.traits&isWrapper != 0 {
		s.closed = true
		return w.end
	}
	if s.closed || s.count == mostWords || w.traits&isFiller != 0 {
		s.dropWords()
	}
	if w.traits&isAside != 0 && s.stepConfidence >= namedStep && len(s.values) == 0 { // the step's loss may still follow
		w.traits = isMessage | isFiller
	}
	s.traits |= w.traits & (isAside | isMessage | isException)
	s.namesTraining = s.namesTraining || w.traits&isTraining != 0
	if w.traits&isFiller != 0 {
		s.hasFiller = true
		return w.end
	}
	s.words[s.count] = w
	s.count++
	return w.end
}

// expectsNumber tells the "nan" of "loss nan" from that of "number of nan iterations".
func (s *scanner) expectsNumber() bool {
	if s.count == 0 {
		return false
	}
	return s.closed || string(s.label(s.count-1)) != "of"
}

// dropWords gives up the words so far, which name no number.
func (s *scanner) dropWords() {
	s.strays += s.count
	s.noteHeading()
	s.clearWords()
}

func (s *scanner) clearWords() {
	s.count = 0
	s.closed = false
	s.separated = false
	s.timeUnit = nil
}

// label is the text of the words from the one with the given index on.
func (s *scanner) label(from int) []byte { return s.text[s.words[from].start:s.words[s.count-1].end] }

// meaning looks up all the words as a label, then the last two, and then the last one.
func (s *scanner) meaning() meaning {
	if s.count == 1 { // most lines have these two, which need no look-up
		switch string(s.label(0)) {
		case keyStep:
			return meaning{keyStep, namedStep}
		case spec.SeriesLoss:
			return meaning{spec.SeriesLoss, surelyLoss}
		}
	}
	var buffer [64]byte
	for from := 0; from < s.count; from = max(from+1, s.count-2) {
		if from > 0 && s.words[from-1].traits&isQualifier != 0 {
			break
		}
		words := appendWords(buffer[:0], s.label(from))
		if m, known := labels[string(words)]; known {
			return m
		}
		if confidence := lossConfidence(words); confidence > 0 {
			if from > 0 {
				confidence = maybeLoss
			}
			return meaning{spec.SeriesLoss, confidence}
		}
	}
	return meaning{}
}

func (s *scanner) readNumber(at int) (next int) {
	n := measure(s.text, at)
	if n.isStamp {
		s.dropWords()
		return n.end
	}
	s.hasFraction = s.hasFraction || n.total > 0 || startsWithSpacedTotal(s.text[n.end:])
	m := s.meaning()
	switch {
	case m.key == keyStep:
		s.noteHeading()
		s.takeStep(n, m.confidence)
	case m.key == keyEpoch:
		s.noteHeading()
		s.takeEpoch(n)
	case s.takeEvaluationsCounter(n):
	case n.total > 0:
		s.takeFraction(n)
	default:
		n = s.takeValue(n, m)
	}
	s.clearWords()
	return n.end
}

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
	if unit, _, _ = bytes.Cut(unit, []byte("/")); len(unit) > 0 {
		v.Name += "_" + string(unit)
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

// rankLoss leaves one value of the line as the training loss.
func (r *report) rankLoss(v *value, confidence int) {
	if confidence <= r.lossConfidence {
		v.Common = ""
		return
	}
	if earlier := slices.IndexFunc(r.values, value.isLoss); earlier >= 0 {
		r.values[earlier].Common = ""
	}
	r.lossConfidence = confidence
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

// wordLength measures the word that text starts with. Joiners may hold its parts together, as in "train/loss" and "Acc@1".
func wordLength(text []byte) int {
	for i, c := range text {
		if isLetter(c) || isDigit(c) {
			continue
		}
		if !isJoiner(c) || i+1 == len(text) || !isLetter(text[i+1]) && !isDigit(text[i+1]) {
			return i
		}
	}
	return len(text)
}
