// Package echo keeps the tasks' output that srun repeats out of the batch script's own log, since each task has a log of its own.
//
// srun writes marked frames into the script's pipe, among the script's own bytes, so the order of the two is kept.
// A frame holds either output, which is then only for the job's file, or the hashes of lines that
// srun has written to some other pipe, and that may come back through a program such as tee.
package echo

import (
	"bytes"
	"encoding/binary"
	"hash"
	"hash/fnv"
	"io"
	"slices"
)

// A frame is the mark, its kind, its length in two bytes, and its data.
const (
	mark        = "\x00\x1b_ringside-echo\x00"
	headerBytes = len(mark) + 3
	// maxData keeps a frame within PIPE_BUF, so no other writer's bytes get into it.
	maxData = (4096 - headerBytes) / hashBytes * hashBytes

	kindOutput   = 'o'
	kindExpected = 'e'

	hashBytes = 8
	lineEnds  = "\r\n"
)

func writeFrame(pipe io.Writer, kind byte, data []byte) error {
	frame := binary.BigEndian.AppendUint16(append([]byte(mark), kind), uint16(len(data)))
	_, err := pipe.Write(append(frame, data...))
	return err
}

// Direct writes to the script's own pipe what is only for the job's file.
type Direct struct{ Pipe io.Writer }

func (d Direct) Write(data []byte) (int, error) {
	for rest := data; len(rest) > 0; {
		size := min(len(rest), maxData)
		if end := bytes.LastIndexByte(rest[:size], '\n'); end >= 0 {
			size = end + 1 // Another srun's frame may come next.
		}
		if err := writeFrame(d.Pipe, kindOutput, rest[:size]); err != nil {
			return len(data) - len(rest), err
		}
		rest = rest[size:]
	}
	return len(data), nil
}

// Announcer writes to some other pipe, and first tells the script's pipes which lines to expect.
type Announcer struct {
	out     io.Writer
	scripts []io.Writer
	line    hash.Hash64
	open    bool
}

// NewAnnouncer returns a writer to out.
func NewAnnouncer(out io.Writer, scripts ...io.Writer) *Announcer {
	a := &Announcer{out: out, scripts: scripts, line: fnv.New64a()}
	a.announce(nil)
	return a
}

func (a *Announcer) Write(data []byte) (int, error) {
	var hashes []byte
	for rest := data; len(rest) > 0; {
		end := bytes.IndexAny(rest, lineEnds)
		a.open = end < 0
		if a.open {
			a.line.Write(rest)
			break
		}
		a.line.Write(rest[:end])
		hashes = a.line.Sum(hashes)
		a.line.Reset()
		rest = rest[end+1:]
	}
	for part := range slices.Chunk(hashes, maxData) {
		a.announce(part)
	}
	return a.out.Write(data)
}

// Finish announces a last line that has no end.
func (a *Announcer) Finish() {
	if a.open {
		a.announce(a.line.Sum(nil))
	}
}

func (a *Announcer) announce(hashes []byte) {
	for _, script := range a.scripts {
		_ = writeFrame(script, kindExpected, hashes) // At worst the log has those lines twice.
	}
}
