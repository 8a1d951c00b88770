package trainlog

import (
	"bytes"
	"strconv"
)

// number is a number on a line, with what belongs to it.
type number struct {
	start, end int
	value      float64
	whole      bool
	total      int64 // the 500 of "10/500"
	unit       []byte
	attached   bool // whether the unit follows with no space
	// isStamp says that it starts a time of day, a date, a version or an address.
	isStamp bool
}

// measure reads the number at a place where [numberLength] finds one.
func measure(text []byte, at int) number {
	n := number{start: at, end: at + numberLength(text[at:])}
	n.whole = isWhole(text[at:n.end])
	if isStamp(text, n) {
		n.isStamp = true
		for n.end < len(text) && (isDigit(text[n.end]) || joinsDigits(text, n.end, ":-/.,T")) {
			n.end++
		}
		return n
	}
	digits := text[at:n.end]
	if end := groupsEnd(text, n); end > n.end {
		n.end = end
		digits = bytes.ReplaceAll(text[at:end], []byte(","), nil)
		n.whole = isWhole(digits)
	}
	n.value = parseNumber(digits)
	if n.whole {
		n.total, n.end = totalAt(text, n.end)
	}
	if n.end < len(text) && isLetter(text[n.end]) {
		n.unit = text[n.end : n.end+wordLength(text[n.end:])]
		n.attached = true
		n.end += len(n.unit)
	} else if bytes.HasPrefix(text[n.end:], []byte("/s")) { // as in "14.5/s/gpu", which names no later number
		n.end += 1 + wordLength(text[n.end+1:])
	}
	return n
}

// meanBeside reads the running mean of "0.47 (0.54)". rest is what follows the first number.
func meanBeside(rest []byte) (mean float64, found bool) {
	rest, found = bytes.CutPrefix(rest, []byte(" ("))
	rest = bytes.TrimLeft(rest, " ")
	if !found || len(rest) == 0 {
		return 0, false
	}
	size := numberLength(rest)
	if size == 0 || !bytes.HasPrefix(rest[size:], []byte(")")) {
		return 0, false
	}
	return parseNumber(rest[:size]), true
}

// joinsDigits reports whether one of the marks stands at a place, with a digit after it.
func joinsDigits(text []byte, at int, marks string) bool {
	if at+1 >= len(text) || !isDigit(text[at+1]) {
		return false
	}
	for i := range len(marks) {
		if text[at] == marks[i] {
			return true
		}
	}
	return false
}

func isStamp(text []byte, n number) bool {
	if joinsDigits(text, n.end, ".") || n.whole && joinsDigits(text, n.end, ":-") {
		return true
	}
	if !n.whole || !joinsDigits(text, n.end, "/") {
		return false
	}
	end := skipDigits(text, n.end+1)
	if joinsDigits(text, end, "/") {
		return true
	}
	// "08/11" is a date if a time of day stands beside it.
	const date, clock = len("08/11"), len("09:10:10 ")
	if end-n.start != date || n.end-n.start != 2 {
		return false
	}
	return startsWithClock(text[min(end+1, len(text)):]) || n.start >= clock && startsWithClock(text[n.start-clock:])
}

func startsWithClock(text []byte) bool { return skipDigits(text, 0) == 2 && joinsDigits(text, 2, ":") }

// groupsEnd is where a number ends if it goes on with thousands, as in "12,000" and "1,004.6".
func groupsEnd(text []byte, n number) int {
	end := n.end
	if end == len(text) || text[end] != ',' {
		return end
	}
	if lead := bytes.TrimPrefix(text[n.start:end], []byte("-")); len(lead) > 3 || !isWhole(lead) || lead[0] == '0' {
		return end
	}
	for end < len(text) && text[end] == ',' && skipDigits(text, end+1) == end+4 {
		end += 4
	}
	if end > n.end && joinsDigits(text, end, ".") {
		return skipDigits(text, end+1)
	}
	return end
}

// startsWithSpacedTotal matches the " / 500" of fairseq's "10 / 500".
func startsWithSpacedTotal(rest []byte) bool {
	return bytes.HasPrefix(rest, []byte(" /")) && joinsDigits(rest, 2, " ")
}

// totalAt reads the "/500" of "10/500", which may be padded or have thousands.
func totalAt(text []byte, at int) (total int64, end int) {
	if at == len(text) || text[at] != '/' {
		return 0, at
	}
	start := len(text) - len(bytes.TrimLeft(text[at+1:], " "))
	end = skipDigits(text, start)
	if end == start {
		return 0, at
	}
	end = groupsEnd(text, number{start: start, end: end})
	digits := text[start:end]
	if bytes.IndexByte(digits, ',') >= 0 {
		digits = bytes.ReplaceAll(digits, []byte(","), nil)
	}
	total, err := strconv.ParseInt(string(digits), 10, 52)
	if err != nil || joinsDigits(text, end, ".") {
		return 0, at
	}
	return total, end
}

// withSpacedUnit takes the unit of "0.5 sec" and "510 tokens/s", unless that word names the next number.
func withSpacedUnit(text []byte, n number) number {
	start := n.end + 1
	if n.attached || start >= len(text) || text[n.end] != ' ' || !isLetter(text[start]) {
		return n
	}
	end := start + wordLength(text[start:])
	unit := text[start:end]
	if rest := bytes.TrimLeft(text[end:], " "); len(rest) > 0 && (rest[0] == ':' || rest[0] == '=' || numberLength(rest) > 0) {
		return n
	}
	if _, isSize := scales[string(unit)]; isSize && len(unit) > 1 || isRate(unit) || isDuration(unit) {
		n.unit = unit
		n.end = end
	}
	return n
}

// scales has the units of quantities. A size is charted in the unit that it is printed in.
var scales = map[string]float64{"k": 1e3, "K": 1e3, "M": 1e6, "B": 1e9, "G": 1, "GB": 1, "GiB": 1, "MB": 1, "MiB": 1, "dB": 1}

// scaleOf is what a number with this unit is multiplied by. A time, or a number with letters that are no unit, is no quantity.
func scaleOf(unit []byte) (scale float64, isQuantity bool) {
	if len(unit) == 0 || isRate(unit) {
		return 1, true
	}
	scale, isQuantity = scales[string(unit)]
	return scale, isQuantity
}

// isRate matches "tokens/s" and "imgs/sec/gpu".
func isRate(unit []byte) bool {
	_, rest, divides := bytes.Cut(unit, []byte("/"))
	if !divides {
		return false
	}
	per, _, _ := bytes.Cut(rest, []byte("/"))
	return traitsOfWord(per)&isSecond != 0
}

// isDuration matches "sec" and "ms/step".
func isDuration(unit []byte) bool {
	unit, _, _ = bytes.Cut(unit, []byte("/"))
	switch string(unit) {
	case "s", "sec", "secs", "seconds", "ms", "us", "mins", "minutes", "hours":
		return true
	}
	return false
}

// isStepDuration matches "step_time" and "elapsed time per iteration". They are the only times that are series.
func isStepDuration(label []byte) bool {
	if !bytes.Contains(label, []byte("ime")) { // a quick way out, for "time" and "Time"
		return false
	}
	var buffer [64]byte
	words := appendWords(buffer[:0], label)
	for _, name := range stepDurations {
		if before, found := bytes.CutSuffix(words, []byte(name)); found {
			return len(before) == 0 || before[len(before)-1] == ' ' && !bytes.Contains(before, []byte("remaining"))
		}
	}
	return false
}

var stepDurations = []string{"step time", "iter time", "iteration time", "batch time", "time per step", "time per iter", "time per iteration", "time per batch"}

// isInExpression matches the source code that a traceback quotes, as in "loss = 0.5 * error".
func isInExpression(text []byte, n number) bool {
	rest := text[n.end:]
	if len(rest) < 3 || rest[0] != ' ' || rest[1] != '*' && rest[1] != '+' && rest[1] != '/' && rest[1] != '-' {
		return false
	}
	isIndented := bytes.HasPrefix(text, []byte("  "))
	return isIndented && bytes.HasSuffix(text[:n.start], []byte(" = "))
}
