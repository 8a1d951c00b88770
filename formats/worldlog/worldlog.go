// Package worldlog picks one world rank's lines out of the output of a launcher that has started many.
package worldlog

import (
	"bytes"

	"ringside/formats/textfile"
)

// maxPrefixBytes is how much of a line is searched for its prefix.
const maxPrefixBytes = 1024

// Selector reads one process's output, chunk by chunk. It keeps the lines whose prefix names its world rank.
// A redrawing after a carriage return belongs to the same rank as the line, unless it has a prefix of its own.
type Selector struct {
	// SawWorldRank says that some line has named a world rank, this one or another.
	SawWorldRank bool

	rank    int
	task    *int   // the world rank whose own output it is, if it is one's
	head    []byte // the start of a line whose owner is not known yet
	decided bool   // whether the open line's owner is known
	keeps   bool   // whether the open line is the rank's
}

// NewSelector returns a selector that stands at the start of a line.
func NewSelector(worldRank int) *Selector { return &Selector{rank: worldRank} }

// NewTaskSelector is for the output of one of srun's tasks. Its lines are that task's, unless PyTorch's prefix names another rank.
func NewTaskSelector(worldRank, task int) *Selector {
	return &Selector{SawWorldRank: true, rank: worldRank, task: &task}
}

// SkipLine leaves out the rest of the open line. Call it where that line's start is missing.
func (s *Selector) SkipLine() {
	s.head = nil
	s.decided = true
	s.keeps = false
}

// Select returns the rank's part of the next chunk. A line whose prefix spans chunks comes with the later one.
func (s *Selector) Select(chunk []byte) []byte {
	var kept []byte
	for len(chunk) > 0 {
		piece := chunk
		var end byte // 0 while the line is open
		if i := bytes.IndexAny(chunk, "\r\n"); i >= 0 {
			piece = chunk[:i+1]
			end = chunk[i]
		}
		chunk = chunk[len(piece):]

		if !s.decided {
			s.head = append(s.head, piece...)
			if end == 0 && !s.isOwnerKnown() {
				break
			}
			piece = s.head
			s.head = s.head[:0]
			s.decide(piece)
		}
		if s.keeps {
			kept = append(kept, piece...)
		}
		if end != 0 {
			s.decided = false
		}
		if end == '\n' {
			s.keeps = false
		}
	}
	return kept
}

func (s *Selector) decide(head []byte) {
	s.decided = true
	if s.task != nil {
		s.keeps = *s.task == s.rank
		if !bytes.HasPrefix(head, torchPrefix) {
			return
		}
	}
	if rank, named := textfile.WorldRank(head[:min(len(head), maxPrefixBytes)]); named {
		s.SawWorldRank = true
		s.keeps = rank == s.rank
	}
}

var torchPrefix = []byte("[rank")

func (s *Selector) isOwnerKnown() bool {
	mayHavePrefix := bytes.HasPrefix(s.head, torchPrefix) || bytes.HasPrefix(torchPrefix, s.head)
	return s.task != nil && !mayHavePrefix || isPrefixComplete(s.head)
}

// isPrefixComplete reports whether the start of a line already settles whose line it is.
func isPrefixComplete(head []byte) bool {
	if len(head) >= maxPrefixBytes {
		return true
	}
	prefix, rest := textfile.CutPrefix(head)
	if _, named := prefix.WorldRank(); !named {
		return false
	}
	if prefix.Label == textfile.LabelPyTorch {
		return true
	}
	// A launcher's label may yet be followed by a timestamp, a colour or another label, which would overrule it.
	rest = bytes.TrimLeft(rest, " ")
	return len(rest) > 0 && bytes.IndexByte([]byte("[(2\x1b"), rest[0]) < 0
}
