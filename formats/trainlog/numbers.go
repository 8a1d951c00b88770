package trainlog

import (
	"math"
	"strconv"
	"strings"
)

// numberLength measures the number that text, which is not empty, starts with. It is 0 if there is none.
func numberLength(text []byte) int {
	start := 0
	if text[0] == '-' || text[0] == '+' {
		start = 1
	}
	if start < len(text) && isLetter(text[start]) {
		return nonfiniteLength(text, start)
	}
	size := skipDigits(text, start)
	if size+1 < len(text) && text[size] == '.' && isDigit(text[size+1]) {
		size = skipDigits(text, size+1)
		if size < len(text) && text[size] == '.' {
			return size
		}
	}
	if size == start {
		return 0
	}
	return size + exponentLength(text[size:])
}

// exponentLength measures the "e-05" that text starts with, or the ".e-05" of NumPy's "1.e-05".
func exponentLength(text []byte) int {
	at := 0
	if len(text) > 2 && text[0] == '.' && (text[2] == '-' || text[2] == '+') {
		at++
	}
	if at+1 >= len(text) || text[at]|0x20 != 'e' {
		return 0
	}
	at++
	if text[at] == '-' || text[at] == '+' {
		at++
	}
	if end := skipDigits(text, at); end > at {
		return end
	}
	return 0
}

// nonfiniteLength is where a "nan" or an "inf" at start ends, or 0 if there is none.
func nonfiniteLength(text []byte, start int) int {
	end := start
	for end < len(text) && isLetter(text[end]) {
		end++
	}
	for _, word := range []string{"nan", "inf", "infinity"} {
		if end-start == len(word) && strings.EqualFold(string(text[start:end]), word) {
			return end
		}
	}
	return 0
}

// parseNumber reads what numberLength measured.
func parseNumber(text []byte) float64 {
	if text[len(text)-1]|0x20 == 'n' {
		return math.NaN() // C prints -nan, which ParseFloat refuses
	}
	value, _ := strconv.ParseFloat(string(text), 64) // out of range is an infinity
	return value
}

func skipDigits(text []byte, at int) int {
	for at < len(text) && isDigit(text[at]) {
		at++
	}
	return at
}

func isWhole(text []byte) bool { return skipDigits(text, 0) == len(text) }
func isDigit(c byte) bool      { return c >= '0' && c <= '9' }
func isLetter(c byte) bool     { return c|0x20 >= 'a' && c|0x20 <= 'z' || c == '_' }
func isJoiner(c byte) bool     { return c == '-' || c == '/' || c == '.' || c == '@' }

func isStep(n float64) bool { return n >= 0 && n <= lastStep && n == math.Trunc(n) }
