// Package channel carries the bytes of terminals and tunnels. Between a client and a server each
// channel is one websocket, a [Socket]. Between that server and a worker it is a [Stream], one of
// the many in a [Session]. A reader that stalls holds back its own channel's writer, and no other.
package channel

import (
	"errors"
	"io"
	"net/http"
	"sync"
	"time"

	"ringside/spec"
)

// Conn is one end of a channel.
type Conn interface {
	// Read is for one goroutine. It returns io.EOF once the other end has written all that it will.
	// Any other error says why the channel was closed.
	io.Reader
	// Write may be called from several goroutines, and keeps each call's bytes together.
	io.Writer
	// CloseWrite gives the other end io.EOF, and leaves this one able to read.
	CloseWrite() error
	// Close abandons the channel, with what is unread at either end.
	Close() error
}

const (
	// Grace is how long the last bytes of a channel that is being closed may take.
	Grace = 2 * time.Second
	// maxSilence is how long the other side may send nothing, not even a ping.
	maxSilence = 40 * time.Second
	pingEvery  = 5 * time.Second
	// The least and the most that is read at once.
	minReadBytes = 16 << 10
	maxReadBytes = 128 << 10
	// WriteBufferBytes lets a websocket send the most in one frame.
	WriteBufferBytes = maxReadBytes + 64
)

// WriteBuffers is the pool of websockets' buffers of [WriteBufferBytes].
var WriteBuffers = &sync.Pool{}

// Copy passes bytes on until from ends, and then closes to for writing. It says which side failed.
func Copy(to Conn, from io.Reader) (readErr, writeErr error) {
	var buffer growingBuffer
	for {
		piece, readErr := buffer.read(from)
		if len(piece) > 0 {
			if _, err := to.Write(piece); err != nil {
				return nil, err
			}
		}
		if errors.Is(readErr, io.EOF) {
			return nil, to.CloseWrite()
		}
		if readErr != nil {
			return readErr, nil
		}
	}
}

// growingBuffer doubles whenever a read fills it, so that only a busy channel has a large one.
type growingBuffer struct {
	space  []byte
	filled bool
}

// read returns bytes that are valid until the next call.
func (b *growingBuffer) read(from io.Reader) ([]byte, error) {
	if b.space == nil || (b.filled && len(b.space) < maxReadBytes) {
		b.space = make([]byte, max(minReadBytes, 2*len(b.space)))
	}
	n, err := from.Read(b.space)
	b.filled = n == len(b.space)
	return b.space[:n], err
}

// lastMessage is what ends a channel, for an error or for none.
func lastMessage(err error) spec.ChannelMessage {
	if err == nil {
		return spec.ChannelMessage{Done: true}
	}
	problem, ok := errors.AsType[*spec.Problem](err)
	if !ok {
		problem = &spec.Problem{Title: http.StatusText(http.StatusConflict), Status: http.StatusConflict, Detail: err.Error()}
	}
	return spec.ChannelMessage{Problem: problem}
}

// errDone is the cause of a channel's end when nothing went wrong.
var errDone = errors.New("the channel has ended")

// readSome fills p from one websocket message, and reports whether that has ended. TLS
// gives 16 KiB at a time, and passing on such pieces would cost a message for each.
func readSome(message io.Reader, p []byte) (n int, ended bool, err error) {
	for n < len(p) {
		got, err := message.Read(p[n:])
		n += got
		if err == io.EOF {
			return n, true, nil
		}
		if err != nil {
			return n, true, err
		}
	}
	return n, false, nil
}
