package e2e

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"ringside/client"
	"ringside/internal/testcluster"
	"ringside/internal/testenv"
	"ringside/spec"
)

const idleSpec = "kind: command\ncommand: [sleep, infinity]\n"

// serveTCP answers on a free port of a loopback address until the test ends. The test's loopback is also the nodes'.
func serveTCP(t *testing.T, host string, handle func(*net.TCPConn)) (port int) {
	t.Helper()
	listener := testcluster.Must(net.ListenTCP("tcp", &net.TCPAddr{IP: net.ParseIP(host)}))(t)
	var handlers sync.WaitGroup
	handlers.Go(func() {
		for {
			conn, err := listener.AcceptTCP()
			if err != nil {
				return
			}
			handlers.Go(func() {
				defer conn.Close()
				defer closeAtEnd(t, conn)()
				handle(conn)
			})
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		handlers.Wait()
	})
	return listener.Addr().(*net.TCPAddr).Port
}

func closeAtEnd(t *testing.T, conn net.Conn) (stop func() bool) {
	return context.AfterFunc(t.Context(), func() { _ = conn.Close() })
}

// echoThenSign sends back what it receives, and then "end" once its input has ended.
func echoThenSign(conn *net.TCPConn) {
	_, _ = io.Copy(conn, conn)
	_, _ = conn.Write([]byte("end"))
}

// startForward returns once `ringside forward` listens, and its address.
func startForward(m *testcluster.Machine, run string, port int, args ...string) (*testcluster.Process, string) {
	m.T.Helper()
	forward := m.Start(append([]string{"forward", run, fmt.Sprint("0:", port)}, args...)...)
	return forward, forward.Await(`Forwarding (127\.0\.0\.1:\d+) `)[1]
}

func dialTCP(t *testing.T, address string) *net.TCPConn {
	t.Helper()
	conn := testcluster.Must(net.Dial("tcp", address))(t)
	_ = conn.SetDeadline(time.Now().Add(testenv.Patience))
	t.Cleanup(func() { _ = conn.Close() })
	return conn.(*net.TCPConn)
}

// echoRandom sends seeded bytes to [echoThenSign] in pieces of any size, half closes, and checks the whole answer.
func echoRandom(address string, seed byte, size int) error {
	conn, err := net.Dial("tcp", address)
	if err != nil {
		return err
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(testenv.Patience))
	source := rand.NewChaCha8([32]byte{seed})
	sent := make([]byte, size)
	_, _ = source.Read(sent)
	var sending errgroup.Group
	sending.Go(func() error {
		for piece := range slices.Chunk(sent, 1+rand.New(source).IntN(200_000)) {
			if _, err := conn.Write(piece); err != nil {
				return err
			}
		}
		return conn.(*net.TCPConn).CloseWrite()
	})
	got, err := io.ReadAll(conn)
	if err := errors.Join(err, sending.Wait()); err != nil {
		return err
	}
	if !bytes.Equal(got, append(sent, "end"...)) {
		return fmt.Errorf("seed %d: got %d bytes that differ from the %d sent and the last word", seed, len(got), size)
	}
	return nil
}

func wantEcho(t *testing.T, address string, size int) {
	t.Helper()
	if err := echoRandom(address, 0, size); err != nil {
		t.Fatal(err)
	}
}

// flood writes until that fails, and counts the bytes.
func flood(w io.Writer, count *atomic.Int64) {
	block := make([]byte, 64<<10)
	for {
		n, err := w.Write(block)
		count.Add(int64(n))
		if err != nil {
			return
		}
	}
}

// awaitStall returns a count once it has stopped growing.
func awaitStall(t *testing.T, count *atomic.Int64) int64 {
	t.Helper()
	var last int64
	changed := time.Now()
	testenv.Eventually(t, "the writer is held back", func() bool {
		if now := count.Load(); now != last {
			last = now
			changed = time.Now()
		}
		return last > 0 && time.Since(changed) > 500*time.Millisecond
	})
	return last
}

func openForward(t *testing.T, c *client.Client, run spec.Run, port int) io.ReadWriteCloser {
	t.Helper()
	conn := testcluster.Must(c.OpenChannel(t.Context(), run.ID, client.Destination{}, spec.ChannelForward, spec.Forward{Port: port}))(t)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func wantClosed(t *testing.T, conn io.Reader, reason string) {
	t.Helper()
	if _, err := io.ReadAll(conn); err == nil || !strings.Contains(err.Error(), reason) {
		t.Errorf("the channel ended with %v, want %q", err, reason)
	}
}

func TestForward(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, testcluster.Options{Workers: 1, Slots: 8})
	run := c.AwaitState(c.Submit(idleSpec), spec.Running)
	echo := serveTCP(t, "127.0.0.1", echoThenSign)
	subtest := func(name string, test func(t *testing.T, m *testcluster.Machine)) {
		t.Run(name, func(t *testing.T) { test(t, c.ForSubtest(t).Machine) })
	}

	subtest("many connections keep their bytes, and half close", func(t *testing.T, m *testcluster.Machine) {
		forward, address := startForward(m, run.ID, echo)
		var all errgroup.Group
		for i := range 64 {
			all.Go(func() error { return echoRandom(address, byte(i), i*i*300) })
		}
		if err := all.Wait(); err != nil {
			t.Error(err)
		}
		forward.Signal(syscall.SIGINT)
		if code := forward.Wait(); code != 0 || forward.Stderr.String() != "" {
			t.Errorf("after Ctrl-C it exited with %d, and complained of %q", code, forward.Stderr.String())
		}
		wantText(t, m.MustRun("audit"), "forward", fmt.Sprint("rank 0 on node-1: port ", echo))
	})

	subtest("the node's side may half close first", func(t *testing.T, m *testcluster.Machine) {
		received := make(chan int64, 1)
		_, address := startForward(m, run.ID, serveTCP(t, "127.0.0.1", func(conn *net.TCPConn) {
			_ = conn.CloseWrite()
			// A slow reader leaves bytes on their way when the client has sent its last.
			var total int64
			for range time.Tick(4 * time.Millisecond) {
				n, err := io.CopyN(io.Discard, conn, 64<<10)
				total += n
				if err != nil {
					break
				}
			}
			received <- total
		}))
		conn := dialTCP(t, address)
		testcluster.Must(io.ReadAll(conn))(t)
		testcluster.Must(conn.Write(make([]byte, 16<<20)))(t)
		_ = conn.Close()
		if n := <-received; n != 16<<20 {
			t.Errorf("the node got %d bytes, want %d", n, 16<<20)
		}
	})

	subtest("a hang-up at either end stops the writer at the other", func(t *testing.T, m *testcluster.Machine) {
		var stopped atomic.Bool
		_, address := startForward(m, run.ID, serveTCP(t, "127.0.0.1", func(conn *net.TCPConn) {
			flood(conn, new(atomic.Int64))
			stopped.Store(true)
		}))
		conn := dialTCP(t, address)
		testcluster.Must(conn.Read(make([]byte, 1)))(t)
		_ = conn.Close()
		testenv.Eventually(t, "the node's writer has failed", stopped.Load)

		_, address = startForward(m, run.ID, serveTCP(t, "127.0.0.1", func(*net.TCPConn) {}))
		if _, err := io.Copy(dialTCP(t, address), rand.NewChaCha8([32]byte{})); errors.Is(err, os.ErrDeadlineExceeded) {
			t.Error("the local writer was never stopped")
		}
	})

	subtest("it reaches the IPv6 loopback", func(t *testing.T, m *testcluster.Machine) {
		probe, err := net.Listen("tcp", "[::1]:0")
		if err != nil {
			t.Skip("this machine has no IPv6 loopback")
		}
		_ = probe.Close()
		// Another test's echo may have the same port on 127.0.0.1, so this one says where it was reached.
		_, address := startForward(m, run.ID, serveTCP(t, "::1", func(conn *net.TCPConn) { _, _ = fmt.Fprint(conn, conn.LocalAddr()) }))
		wantText(t, string(testcluster.Must(io.ReadAll(dialTCP(t, address)))(t)), "[::1]:")
	})

	subtest("mistakes name their cause", func(t *testing.T, m *testcluster.Machine) {
		wantExit(t, m.Run("forward", run.ID, strconv.Itoa(echo)), 1, "is in use on this machine", fmt.Sprint("0:", echo))
		wantExit(t, m.Run("forward", run.ID, "0:80", "--rank", "1"), 2, "use 0 to 0")
		for _, ports := range []string{"0", "65536", "http", "80:", "80:other-host:80"} {
			wantExit(t, m.Run("forward", run.ID, ports), 2, "is not [LOCAL:]REMOTE")
		}
		queued := c.Submit(idleSpec + "ranks_per_node: 8\n")
		wantExit(t, m.Run("forward", queued.ID, "0:80"), 1, "is queued")
		m.MustRun("cancel", queued.ID)
		wantExit(t, m.Run("forward", queued.ID, "0:80"), 1, "has ended (cancelled)")

		// The port of a connection's own end is taken, and nothing listens on it.
		silent := dialTCP(t, fmt.Sprint("127.0.0.1:", echo)).LocalAddr().(*net.TCPAddr).Port
		forward, address := startForward(m, run.ID, silent)
		if err := echoRandom(address, 0, 0); err == nil {
			t.Error("a connection to a port with no listener worked")
		}
		forward.Await(fmt.Sprint("nothing listens on port ", silent))
	})

	subtest("a tunnel that leads back to itself says so", func(t *testing.T, m *testcluster.Machine) {
		// It uses up a user's channels, so it has a user of its own.
		token := testcluster.Must(c.Client.CreateToken(c.Context(), spec.Identity{Name: "ada", Role: spec.RoleMember}))(t)
		m.Env = append(m.Env, "RINGSIDE_TOKEN="+token.Token)
		ada := &testcluster.Cluster{Machine: m, Client: c.ClientFor(token.Token)}
		own := ada.AwaitState(ada.Submit(idleSpec), spec.Running)
		free := testcluster.Must(net.Listen("tcp", "127.0.0.1:0"))(t)
		_ = free.Close()
		forward := m.Start("forward", own.ID, strconv.Itoa(free.Addr().(*net.TCPAddr).Port))
		dialTCP(t, forward.Await(`Forwarding (127\.0\.0\.1:\d+) `)[1])
		forward.Await("leads back to itself")
	})

	subtest("the run's end closes its channels", func(t *testing.T, m *testcluster.Machine) {
		wait, open := latch(m, "end")
		short := c.AwaitState(c.Submit("kind: command\ncommand: %q\n", wait), spec.Running)
		forward, _ := startForward(m, short.ID, echo)
		conn := openForward(t, c.Client, short, echo)
		open()
		wantClosed(t, conn, "the run's processes on node-1 have ended")
		wantExit(t, testcluster.Result{Code: forward.Wait(), Stderr: forward.Stderr.String()}, 0, "has ended (succeeded)")
	})

	subtest("Jupyter", func(t *testing.T, m *testcluster.Machine) { runCodeInJupyter(t, c, m) })

	t.Run("new connections work after the server's restart", func(t *testing.T) {
		forward, address := startForward(c.Machine, run.ID, echo)
		held := openForward(t, c.Client, run, echo)
		c.Server.Signal(syscall.SIGTERM)
		wantClosed(t, held, "the server is shutting down")
		c.Server.Wait()
		_ = echoRandom(address, 0, 0)
		forward.Await("cannot reach the server")
		c.StartServer()
		c.AwaitNode("node-1", "is connected", func(node spec.Node) bool { return node.Connected })
		wantEcho(t, address, 1000)
	})
}

// The node timeout is short, so that a heartbeat which waited for a tunnel would end the worker's connection.
func TestAStalledTunnelHoldsBackOnlyItsOwnWriter(t *testing.T) {
	t.Parallel()
	const nodeTimeout = 6 * time.Second
	c := testcluster.Start(t, testcluster.Options{Workers: 1, ServerArgs: []string{"--node-timeout", nodeTimeout.String()}})
	token := testcluster.Must(c.Client.CreateToken(c.Context(), spec.Identity{Name: "admin-2", User: "admin", Role: spec.RoleAdmin}))(t)
	run := c.AwaitState(c.Submit("kind: command\ncommand: while echo tick; do sleep 0.5; done\n"), spec.Running)

	// Both ends write without end, and neither reads.
	var down, up atomic.Int64
	var nodeFreed, clientFreed atomic.Bool
	stalled := openForward(t, c.ClientFor(token.Token), run, serveTCP(t, "127.0.0.1", func(conn *net.TCPConn) {
		flood(conn, &down)
		nodeFreed.Store(true)
	}))
	go func() {
		flood(stalled, &up)
		clientFreed.Store(true)
	}()
	if held := awaitStall(t, &down) + awaitStall(t, &up); held > 256<<20 {
		t.Errorf("%d bytes were taken that nothing has read, which is more than the kernel's buffers hold", held)
	}

	ticks := strings.Count(c.Log(run, client.LogQuery{}), "tick")
	_, address := startForward(c.Machine, run.ID, serveTCP(t, "127.0.0.1", echoThenSign))
	// A third tunnel runs flat out meanwhile.
	saturated := openForward(t, c.Client, run, serveTCP(t, "127.0.0.1", func(conn *net.TCPConn) { _, _ = io.Copy(io.Discard, conn) }))
	go flood(saturated, new(atomic.Int64))
	wantEcho(t, address, 1<<20)
	c.Finish(c.Submit("kind: command\ncommand: [echo, done]\n"), spec.Succeeded)
	_ = saturated.Close()

	c.AwaitLog(run, "tick", ticks+2*int(nodeTimeout.Seconds())+2)
	if log := c.Server.Stderr.String(); strings.Contains(log, "worker disconnected") {
		t.Errorf("the worker lost its connection:\n%s", log)
	}
	if nodeFreed.Load() || clientFreed.Load() {
		t.Fatal("the stalled tunnel was closed")
	}

	if err := c.Client.RevokeToken(c.Context(), token.ID); err != nil {
		t.Fatal(err)
	}
	testenv.Eventually(t, "revoking the token has closed the node's end", nodeFreed.Load)
	testenv.Eventually(t, "revoking the token has closed the client's end", clientFreed.Load)
}
