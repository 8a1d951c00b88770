package supervisor

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"ringside/worker/proc"
)

// Client is the worker's end of one supervisor. The supervisor holds its socket
// open for as long as it has the allocation, so a refused connection means that it has gone.
type Client struct {
	dir  string
	conn *net.UnixConn // made ahead, for a supervisor that was just started
	// These are nil for an adopted one.
	member *member
	pool   *Pool
}

// Adopt returns a client of the supervisor that was started in dir, alive or not,
// and its records so far. If there are no records, it has started nothing and never will.
func Adopt(ctx context.Context, dir string) (*Client, []Record, error) {
	// A supervisor that is just starting either has an order, and writes its journal, or exits when a worker hangs up.
	listening := true
	for ctx.Err() == nil {
		records, err := readJournal(dir)
		if err != nil {
			return nil, nil, err
		}
		if len(records) > 0 || !listening {
			return &Client{dir: dir}, records, nil
		}
		listening = connectAndHangUp(ctx, dir)
	}
	return nil, nil, ctx.Err()
}

// connectAndHangUp gives no order, and waits until the supervisor has noticed. It reports whether one was listening.
func connectAndHangUp(ctx context.Context, dir string) (listening bool) {
	conn, err := proc.Dial(filepath.Join(dir, socketFile))
	if err != nil {
		return false
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	_ = conn.CloseWrite() // fails only on a closed connection, as the read will
	_, _ = conn.Read(make([]byte, 1))
	return true
}

// Handler is the allocation that a supervisor works for.
type Handler interface {
	// Order is what should be running, or nil if there is nothing to say.
	Order() *Order
	// Apply takes each record, some more than once. It may be called concurrently with Order.
	Apply(Record)
}

// Follow passes on the handler's order, now and after each signal on changed, and
// hands it the records. It returns nil once the supervisor has finished or died.
func (c *Client) Follow(ctx context.Context, h Handler, changed <-chan struct{}) error {
	for conn := c.conn; ; conn = nil {
		var err error
		if conn == nil {
			conn, err = proc.Dial(filepath.Join(c.dir, socketFile))
		}
		var pause time.Duration
		switch {
		case errors.Is(err, syscall.ECONNREFUSED), errors.Is(err, fs.ErrNotExist):
			records, err := readJournal(c.dir)
			for _, r := range records {
				h.Apply(r)
			}
			return err
		case err != nil:
			pause = time.Second // we are out of descriptors or memory; the supervisor may be fine
		case converse(ctx, conn, h, changed):
			return nil
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause):
		}
	}
}

// converse uses one connection until it ends, and reports whether the supervisor finished.
func converse(ctx context.Context, conn net.Conn, h Handler, changed <-chan struct{}) (finished bool) {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		decoder := json.NewDecoder(conn)
		for !finished {
			var r Record
			if decoder.Decode(&r) != nil {
				return
			}
			h.Apply(r)
			finished = r.Finished
		}
	}()
	encoder := json.NewEncoder(conn)
	select {
	case <-changed: // The first order covers it.
	default:
	}
	for {
		if order := h.Order(); order != nil {
			_ = encoder.Encode(order) // the reader sees a broken connection too, after the last record
		}
		select {
		case <-changed:
		case <-ended:
			return finished
		}
	}
}

// Release hands a supervisor that has finished back to its pool.
func (c *Client) Release() {
	if c.member == nil {
		return
	}
	if _, err := c.member.control.Read(make([]byte, 1)); err != nil { // it exited, so it cannot be reused
		c.member.kill()
		return
	}
	c.pool.put(c.member)
}

// Reap waits for a supervisor that has died, and describes how it died, if that is known.
func (c *Client) Reap() string {
	var facts []string
	said, _ := os.ReadFile(filepath.Join(c.dir, stderrFile))
	if c.member != nil {
		c.member.control.Close()
		if err := c.member.cmd.Wait(); err != nil {
			facts = append(facts, err.Error())
		}
		said = append(c.member.said.Bytes(), said...)
	}
	if line, _, _ := strings.Cut(strings.TrimSpace(string(said)), "\n"); line != "" {
		facts = append(facts, fmt.Sprintf("%.300s", line))
	}
	return strings.Join(facts, "; ")
}

// Leave lets the supervisor run on without us.
func (c *Client) Leave() {
	if c.member != nil {
		c.member.control.Close()
		_ = c.member.cmd.Process.Release()
	}
}
