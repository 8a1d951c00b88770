package channel

import (
	"bytes"
	"crypto/tls"
	"net"
	"sync"

	"github.com/gorilla/websocket"
)

// bulkConn lies beneath TLS, which would otherwise make a system call for each 16 KiB.
// It passes everything straight on until its connection turns out to be a channel's.
type bulkConn struct {
	net.Conn

	input  *growingBuffer // nil until it is a channel's
	unread []byte

	writing sync.Mutex
	held    *bytes.Buffer // nil unless writes are held
}

// BeneathTLS makes channels faster on a connection that TLS may be laid over.
func BeneathTLS(conn net.Conn) net.Conn { return &bulkConn{Conn: conn} }

// Listener applies [BeneathTLS] to each of its connections.
type Listener struct{ net.Listener }

// Accept implements [net.Listener].
func (l Listener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return BeneathTLS(conn), nil
}

// bulkBeneath starts to buffer a websocket's connection. Without TLS, it returns one that holds nothing back.
func bulkBeneath(ws *websocket.Conn) *bulkConn {
	if encrypted, ok := ws.NetConn().(*tls.Conn); ok {
		if c, ok := encrypted.NetConn().(*bulkConn); ok {
			c.input = &growingBuffer{}
			return c
		}
	}
	return &bulkConn{Conn: ws.NetConn()}
}

func (c *bulkConn) Read(p []byte) (int, error) {
	if c.input == nil {
		return c.Conn.Read(p)
	}
	if len(c.unread) == 0 {
		var err error
		c.unread, err = c.input.read(c.Conn)
		if len(c.unread) == 0 {
			return 0, err
		}
	}
	n := copy(p, c.unread)
	c.unread = c.unread[n:]
	return n, nil
}

func (c *bulkConn) Write(p []byte) (int, error) {
	c.writing.Lock()
	defer c.writing.Unlock()
	if c.held != nil {
		return c.held.Write(p)
	}
	return c.Conn.Write(p)
}

var heldBuffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// together sends in one system call all that write writes. Calls may not overlap.
func (c *bulkConn) together(write func() error) error {
	held := heldBuffers.Get().(*bytes.Buffer)
	defer heldBuffers.Put(held)
	defer held.Reset()
	c.writing.Lock()
	c.held = held
	c.writing.Unlock()

	err := write()

	c.writing.Lock()
	defer c.writing.Unlock()
	c.held = nil
	if err != nil {
		return err
	}
	_, err = held.WriteTo(c.Conn)
	return err
}
