// Package terminal has the frames of an interactive session, which pass over a channel
// between a client and a node. A frame is its kind in one byte, the length of its
// payload in four, most significant first, and the payload. A reader skips kinds that it does not know.
package terminal

import (
	"bufio"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"sync"
)

// Kind says what a frame's payload is.
type Kind byte

// The client's frames.
const (
	KindInput  Kind = '0'
	KindEOF    Kind = 'E' // empty; no more input follows
	KindResize Kind = 'R' // a [Size]
)

// KindStart passes only from a worker to its supervisor, and comes first.
const KindStart Kind = 'S'

// The node's frames.
const (
	KindStarted Kind = 'A' // a [Started]
	KindOutput  Kind = '1'
	KindStderr  Kind = '2' // only without a terminal
	KindAlive   Kind = 'P' // empty; it shows a node whose input is backed up that its client has gone
	KindExit    Kind = 'X' // an [Exit]; it comes last, and the client then closes the channel
)

const (
	headerBytes = 5
	// MaxPayload bounds a frame between a client and a node.
	MaxPayload = 1 << 20
	// PieceBytes is how much input or output is read for one frame.
	PieceBytes = 32 << 10
)

// Start is the request with which a session's channel is opened.
type Start struct {
	// Command is empty for a run's shell, whose command is the spec's.
	Command []string `json:"command,omitempty"`
	// Terminal is nil for a process with pipes.
	Terminal *Terminal `json:"terminal,omitempty"`
	// Resume is set by a client that returns to a shell after a lost connection.
	Resume *Started `json:"resume,omitempty"`
}

// Terminal describes the client's terminal.
type Terminal struct {
	Type string `json:"type,omitempty"` // the value of TERM; a shell has it from its spec's env
	Size
}

// Size is a terminal's, in characters.
type Size struct {
	Rows    uint16 `json:"rows"`
	Columns uint16 `json:"columns"`
}

// Started is a client's place in a session.
type Started struct {
	// Client counts the session's clients. Only the latest may resume.
	Client int `json:"client"`
	// Offset is how many bytes of output come before the next frame.
	Offset int64 `json:"offset"`
}

// ExitUnknown is the code of a session that ended before its process did, as with ssh.
const ExitUnknown = 255

// Exit is how a session ended.
type Exit struct {
	Code   int    `json:"code"`             // 128 plus the number, for a signal
	Signal string `json:"signal,omitempty"` // such as SIGKILL
	// Reason is set unless the process ended by itself.
	Reason string `json:"reason,omitempty"`
	// Stopped says that it ended because its run did.
	Stopped bool `json:"stopped,omitempty"`
}

// Writer writes frames. It may be used from any goroutine.
type Writer struct {
	mu     sync.Mutex
	to     io.Writer
	buffer []byte
}

// NewWriter makes one write to w for each frame.
func NewWriter(w io.Writer) *Writer { return &Writer{to: w} }

// Write writes one frame.
func (w *Writer) Write(kind Kind, payload []byte) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.buffer = append(w.buffer[:0], byte(kind))
	w.buffer = binary.BigEndian.AppendUint32(w.buffer, uint32(len(payload)))
	w.buffer = append(w.buffer, payload...)
	_, err := w.to.Write(w.buffer)
	return err
}

// WriteJSON writes a frame whose payload is a value in JSON.
func (w *Writer) WriteJSON(kind Kind, value any) error {
	payload, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return w.Write(kind, payload)
}

// Reader reads frames.
type Reader struct {
	from   *bufio.Reader
	limit  int
	buffer []byte
}

// NewReader refuses a payload of more than limit bytes.
func NewReader(r io.Reader, limit int) *Reader {
	return &Reader{from: bufio.NewReaderSize(r, headerBytes+PieceBytes), limit: limit}
}

// Next returns a frame, whose payload is valid until the next call.
func (r *Reader) Next() (Kind, []byte, error) {
	var header [headerBytes]byte
	if _, err := io.ReadFull(r.from, header[:]); err != nil {
		return 0, nil, err
	}
	size := binary.BigEndian.Uint32(header[1:])
	if int64(size) > int64(r.limit) {
		return 0, nil, fmt.Errorf("a frame of %d bytes is over the limit of %d", size, r.limit)
	}
	if int(size) > cap(r.buffer) {
		r.buffer = make([]byte, size)
	}
	payload := r.buffer[:size]
	if _, err := io.ReadFull(r.from, payload); err != nil {
		return 0, nil, err
	}
	return Kind(header[0]), payload, nil
}

// ReadStart reads the frame that opens a session into value.
func (r *Reader) ReadStart(value any) error {
	kind, payload, err := r.Next()
	if err != nil {
		return err
	}
	if kind != KindStart {
		return fmt.Errorf("the first frame is of kind %q, and must be %q", kind, KindStart)
	}
	if err := json.Unmarshal(payload, value); err != nil {
		return fmt.Errorf("read the first frame: %w", err)
	}
	return nil
}
