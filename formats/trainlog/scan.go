package trainlog

import (
	"bytes"

	"ringside/spec"
)

// mostWords is the longest name. More words in a row are a sentence.
const mostWords = 5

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
	separated bool   // whether a colon or an equals sign has followed them
	timeUnit  []byte // the "ms" of a "(ms)" that has followed them
	prefix    string // such as "val_", from the last held-out name on the line
	valueEnd  int    // where the last value ends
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
