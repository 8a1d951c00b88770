package cli

import (
	"io"
	"syscall"
)

// escapeReader passes on what is typed, and calls leave for "~." at the start of a line. "~~" there is one tilde.
type escapeReader struct {
	keys    io.Reader
	leave   func()
	midLine bool
	tilde   bool   // it is held back until the next key
	passed  []byte // not yet read
}

func (e *escapeReader) Read(buffer []byte) (int, error) {
	for len(e.passed) == 0 {
		n, err := e.keys.Read(buffer)
		for _, key := range buffer[:n] {
			e.take(key)
		}
		if err != nil && len(e.passed) == 0 {
			return 0, signalled(syscall.SIGHUP) // A raw terminal has no end of input, so it has been closed.
		}
	}
	n := copy(buffer, e.passed)
	e.passed = e.passed[n:]
	return n, nil
}

func (e *escapeReader) take(key byte) {
	const ctrlC = 3
	afterTilde := e.tilde
	e.tilde = false
	switch {
	case afterTilde && key == '.':
		e.leave()
	case afterTilde && key != '~':
		e.passed = append(e.passed, '~', key)
	case !e.midLine && key == '~':
		e.tilde = true
	default:
		e.passed = append(e.passed, key)
	}
	e.midLine = key != '\r' && key != '\n' && key != ctrlC
}
