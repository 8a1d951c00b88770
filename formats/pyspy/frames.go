package pyspy

import (
	"regexp"
	"strconv"
	"strings"

	"ringside/spec"
)

var faultHandlerLine = regexp.MustCompile(`^  File "(.+)", line (\d+|\?\?\?) in (.+)\n$`)

// FaultHandler reads the stack of one thread, as faulthandler writes it.
func FaultHandler(dump string) Stack {
	var stack Stack
	for line := range strings.Lines(dump) {
		if match := faultHandlerLine.FindStringSubmatch(line); match != nil {
			stack = append(stack, Frame{File: unescape(match[1]), Line: match[2], Function: unescape(match[3])})
		}
	}
	return stack
}

var escaped = regexp.MustCompile(`\\(x[0-9a-f]{2}|u[0-9a-f]{4}|U[0-9a-f]{8})`)

// unescape restores the characters that faulthandler writes as their code points.
func unescape(text string) string {
	return escaped.ReplaceAllStringFunc(text, func(escape string) string {
		code, _ := strconv.ParseInt(escape[2:], 16, 32) // too large a number becomes the replacement character
		return string(rune(code))
	})
}

// Frames is the stack in the form that the probe reports.
func (s Stack) Frames() []spec.StackFrame {
	var frames []spec.StackFrame
	for _, f := range s {
		line, _ := strconv.Atoi(f.Line) // 0 stands for unknown
		frames = append(frames, spec.StackFrame{File: f.File, Line: line, Function: f.Function, Library: f.isLibrary() && !isScript(f.File)})
	}
	return frames
}

// isScript reports whether a file's name stands for a script given with -c or on standard input.
func isScript(file string) bool { return file == "<string>" || file == "<stdin>" }

// FromFrames undoes [Stack.Frames].
func FromFrames(frames []spec.StackFrame) Stack {
	var stack Stack
	for _, f := range frames {
		stack = append(stack, Frame{Function: f.Function, File: f.File, Line: strconv.Itoa(f.Line)})
	}
	return stack
}
