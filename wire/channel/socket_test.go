package channel

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gorilla/websocket"
)

// hijackable is as much of a response as an upgrade uses.
type hijackable struct {
	http.ResponseWriter
	conn net.Conn
}

func (h hijackable) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	return h.conn, bufio.NewReadWriter(bufio.NewReader(h.conn), bufio.NewWriter(h.conn)), nil
}

// connect makes a websocket in memory, where a test's clock can run ahead.
func connect(t *testing.T) (server *Socket, client *websocket.Conn) {
	near, far := net.Pipe()
	upgraded := make(chan *websocket.Conn)
	go func() {
		request, _ := http.ReadRequest(bufio.NewReader(far)) // The dialer reports what goes wrong.
		conn, _ := new(websocket.Upgrader).Upgrade(hijackable{conn: far}, request, nil)
		upgraded <- conn
	}()
	dialer := websocket.Dialer{NetDialContext: func(context.Context, string, string) (net.Conn, error) { return near, nil }}
	client, response, err := dialer.Dial("ws://127.0.0.1", nil)
	if err != nil {
		t.Fatal(err)
	}
	_ = response.Body.Close()
	server = NewSocket(<-upgraded)
	t.Cleanup(func() {
		_ = server.Close()
		_ = client.Close()
	})
	return server, client
}

func TestASilentClientIsDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server, _ := connect(t)
		began := time.Now()
		_, err := server.Read(make([]byte, 1))
		if waited := time.Since(began); !errors.Is(err, ErrLost) || waited != 40*time.Second {
			t.Errorf("got %v after %v, want a lost connection after 40s", err, waited)
		}
	})
}

func TestAClientWithNothingToSayStays(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server, conn := connect(t)
		client := NewSocket(conn)
		defer client.Close()
		go func() { _ = client.Wait() }()
		time.AfterFunc(10*time.Minute+time.Second, func() {
			_, _ = client.Write([]byte("late"))
			_ = client.CloseWrite()
		})
		if got, err := io.ReadAll(server); err != nil || string(got) != "late" {
			t.Errorf("got %q and %v, want what was written after ten minutes", got, err)
		}
	})
}

func TestPingsDoNotPutOffTheRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server, conn := connect(t)
		client := NewSocket(conn)
		defer client.Close()
		go func() { _ = client.Wait() }()
		defer time.AfterFunc(time.Hour, func() { _ = server.Close() }).Stop()
		began := time.Now()
		_, err := server.Request()
		if waited := time.Since(began); err == nil || waited != 40*time.Second {
			t.Errorf("got %v after %v, want an error after 40s", err, waited)
		}
	})
}
