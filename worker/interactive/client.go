package interactive

import (
	"encoding/json"
	"net"
	"time"

	"ringside/wire/terminal"
)

const (
	// drainTimeout bounds the last writes to a client that is being disconnected.
	drainTimeout = 2 * time.Second
	// A terminal's input has no end, so Ctrl-D is typed again and again in its place. A single
	// one would be lost on a program that has yet to set the terminal's modes.
	eofPause = 250 * time.Millisecond
	ctrlD    = 4
)

// Client is one connection to a session, after its first frame.
type Client struct {
	conn   net.Conn
	start  terminal.Start
	reader *terminal.Reader
	writer *terminal.Writer
	gone   chan struct{} // closed once nothing more can be read
}

// NewClient takes the reader that has read start from conn.
func NewClient(conn net.Conn, reader *terminal.Reader, start terminal.Start) *Client {
	return &Client{conn: conn, start: start, reader: reader, writer: terminal.NewWriter(conn), gone: make(chan struct{})}
}

// Dismiss ends the connection of a client that gets no session, or no more of it.
func (c *Client) Dismiss(exit terminal.Exit) {
	c.hurry()
	_ = c.writer.WriteJSON(terminal.KindExit, exit) // it may have gone
	c.conn.Close()
}

// hurry sets a deadline on the connection, so that a client that does not read cannot block us.
func (c *Client) hurry() { _ = c.conn.SetDeadline(time.Now().Add(drainTimeout)) }

// passInput returns when the client has gone. It reads on after the process has stopped reading, in order to see that.
func (c *Client) passInput(to *stdio, atEOF func()) {
	defer close(c.gone)
	for {
		kind, payload, err := c.reader.Next()
		if err != nil {
			return
		}
		switch kind {
		case terminal.KindInput:
			_, _ = to.input.Write(payload)
		case terminal.KindEOF:
			atEOF()
		case terminal.KindResize:
			var size terminal.Size
			if json.Unmarshal(payload, &size) == nil {
				to.resize(size)
			}
		}
	}
}

// endInput closes a pipe, or types Ctrl-D at a terminal until the client has gone.
func (c *Client) endInput(to *stdio) {
	if !to.isTerminal() {
		closeAll(to.input)
		return
	}
	for {
		select {
		case <-time.After(eofPause):
			_, _ = to.input.Write([]byte{ctrlD}) // the process may have ended
		case <-c.gone:
			return
		}
	}
}
