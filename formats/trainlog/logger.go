package trainlog

import (
	"bytes"
	"slices"
)

var levels = []string{"DEBUG", "INFO", "WARNING", "ERROR", "CRITICAL"}

// namesLogger reports whether a word stands where Python's logging puts the name of a logger or a module.
func namesLogger(text []byte, w word) bool {
	before, after := text[:w.start], text[w.end:]
	next := bytes.TrimLeft(after, " -|:[]")
	if slices.Contains(levels, string(next[:wordLength(next)])) { // "test - INFO - "
		return true
	}
	after, hasColon := bytes.CutPrefix(after, []byte(":"))
	if !hasColon {
		return false
	}
	if slices.ContainsFunc(levels, func(level string) bool { return bytes.HasSuffix(before, []byte(level+":")) }) { // "INFO:test:"
		return true
	}
	// loguru's "test:fit:40 - "
	lineNumber, hasColon := bytes.CutPrefix(bytes.TrimLeft(after, "<>"+letters), []byte(":"))
	end := skipDigits(lineNumber, 0)
	return hasColon && end > 0 && bytes.HasPrefix(lineNumber[end:], []byte(" - "))
}

const letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_"

// loggerMayEvaluate reports whether a logger named "eval" is taken at its word. It is once the training loss has come without that name.
func (r *Reader) loggerMayEvaluate() bool {
	return !r.HeldOutLogger && (r.Basis == basisStated || r.hasCurve())
}

// noteLogger takes a line with the training loss. One point from such a logger may have been an evaluation before training.
func (r *Reader) noteLogger(line *report) {
	if line.hasHeldOutLogger || !r.hasCurve() {
		r.HeldOutLogger = line.hasHeldOutLogger
	}
}
