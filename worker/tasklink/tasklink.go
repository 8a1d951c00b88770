// Package tasklink is the connection between srun and one of its tasks, which the task's supervisor dials.
// It carries input, output, signals and the exit, so none of those waits for the server.
package tasklink

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/big"
	"net"
	"strconv"
)

// Kind says what a frame holds.
type Kind byte

// The frames that a supervisor sends. Hello, with the task's id, is the first, and Exit holds a wire.Exit in JSON.
const (
	Hello Kind = iota + 1
	Stdout
	Stderr
	// Taken answers each Input, once the task's pipe has it.
	Taken
	Exit
)

// The frames that srun sends. An empty Input is the end of it. Signal and End hold a signal's number in one byte.
const (
	Input Kind = iota + 16
	Signal
	// End is a signal with which srun itself stops the task.
	End
)

// maxData bounds one frame. Masks may make a piece of output much longer than it was.
const maxData = 4 << 20

// Frame is one message.
type Frame struct {
	Kind Kind
	Data []byte
}

// Conn is either end. One goroutine may send while another receives.
type Conn struct{ *tls.Conn }

// Send writes a frame.
func (c Conn) Send(f Frame) error {
	header := binary.BigEndian.AppendUint32([]byte{byte(f.Kind)}, uint32(len(f.Data)))
	_, err := c.Write(append(header, f.Data...))
	return err
}

// Receive reads the next frame.
func (c Conn) Receive() (Frame, error) {
	var header [5]byte
	if _, err := io.ReadFull(c, header[:]); err != nil {
		return Frame{}, err
	}
	size := binary.BigEndian.Uint32(header[1:])
	if size > maxData {
		return Frame{}, fmt.Errorf("a frame of %d bytes is over the limit of %d", size, maxData)
	}
	f := Frame{Kind: Kind(header[0]), Data: make([]byte, size)}
	_, err := io.ReadFull(c, f.Data)
	return f, err
}

// Drop closes the connection at once, whatever is unsent.
func (c Conn) Drop() { _ = c.NetConn().Close() }

// NewSeed makes the secret of one step.
func NewSeed() []byte {
	seed := make([]byte, ed25519.SeedSize)
	_, _ = rand.Read(seed) // it never fails
	return seed
}

// Key is a step's key. Each end accepts only a peer that proves to have it too.
type Key struct{ config *tls.Config }

// NewKey derives the key from a seed.
func NewKey(seed []byte) (Key, error) {
	if len(seed) != ed25519.SeedSize {
		return Key{}, errors.New("the step has no key")
	}
	private := ed25519.NewKeyFromSeed(seed)
	public := private.Public().(ed25519.PublicKey)
	template := &x509.Certificate{SerialNumber: big.NewInt(1)}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	if err != nil {
		return Key{}, err
	}
	return Key{&tls.Config{
		MinVersion:             tls.VersionTLS13,
		Certificates:           []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: private}},
		ClientAuth:             tls.RequireAnyClientCert,
		SessionTicketsDisabled: true,
		InsecureSkipVerify:     true, // The key is checked below, and there is no CA or name to check.
		VerifyConnection: func(state tls.ConnectionState) error {
			if len(state.PeerCertificates) == 0 || !public.Equal(state.PeerCertificates[0].PublicKey) {
				return errors.New("the other end is not of this step")
			}
			return nil
		},
	}}, nil
}

// Dial connects a task to its srun.
func (k Key) Dial(ctx context.Context, address string, task int) (Conn, error) {
	dialed, err := (&tls.Dialer{Config: k.config}).DialContext(ctx, "tcp", address)
	if err != nil {
		return Conn{}, err
	}
	conn := Conn{dialed.(*tls.Conn)}
	if err := conn.Send(Frame{Hello, []byte(strconv.Itoa(task))}); err != nil {
		conn.Drop()
		return Conn{}, err
	}
	return conn, nil
}

// Greet finds out which task has connected. The caller closes the connection.
func (k Key) Greet(ctx context.Context, accepted net.Conn) (conn Conn, task int, err error) {
	conn = Conn{tls.Server(accepted, k.config)}
	if err := conn.HandshakeContext(ctx); err != nil {
		return conn, 0, err
	}
	hello, err := conn.Receive()
	if err != nil {
		return conn, 0, err
	}
	task, err = strconv.Atoi(string(hello.Data))
	return conn, task, err
}
