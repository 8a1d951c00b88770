package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"ringside/client"
	"ringside/spec"
	"ringside/wire/channel"
)

// tunnel is one `ringside forward`.
type tunnel struct {
	app           *app
	client        *client.Client
	run           string
	to            client.Destination
	local, remote int

	mu       sync.Mutex
	lastNote string
	notedAt  time.Time
}

func (a *app) forwardCommand() *cobra.Command {
	t := &tunnel{app: a}
	command := a.clientCommand(&cobra.Command{
		Use:   "forward RUN [LOCAL:]REMOTE [--rank N | --node NAME]",
		Short: "Tunnel a local port to a port on a rank's node",
		Long: "Tunnel a port on this machine's loopback to one on the loopback of a running rank's node,\n" +
			"for Jupyter, TensorBoard or a debugger.\n\n" +
			"LOCAL is REMOTE unless given, and 0 picks a free port. It goes on until Ctrl-C or the run's end.",
		Example: "  ringside forward 12 8888\n  ringside forward 12 16006:6006 --rank 8",
		Args:    takes("a run's id", "a port, as in: ringside forward 12 8888"),
	}, func(cmd *cobra.Command, c *client.Client, args []string) error {
		t.client = c
		t.run = args[0]
		if err := t.parsePorts(args[1]); err != nil {
			return err
		}
		ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
		defer stop()
		if err := t.serve(ctx); ctx.Err() == nil {
			return err
		}
		return nil
	})
	command.Flags().IntVar(&t.to.Rank, "rank", 0, "to the node of rank `N`")
	command.Flags().StringVar(&t.to.Node, "node", "", "to the run's node `NAME`, as in a batch job or under launch: leader")
	return command
}

func (t *tunnel) parsePorts(text string) error {
	localText, remoteText, both := strings.Cut(text, ":")
	if !both {
		remoteText = localText
	}
	local, localErr := strconv.ParseUint(localText, 10, 16)
	remote, remoteErr := strconv.ParseUint(remoteText, 10, 16)
	if localErr != nil || remoteErr != nil || remote == 0 {
		return usageErrorf("%q is not [LOCAL:]REMOTE; give ports from 1 to 65535 and no host, such as 8888 or 9999:8888", text)
	}
	t.local = int(local)
	t.remote = int(remote)
	return nil
}

// serve forwards connections until the run ends, the token stops working, or ctx ends.
func (t *tunnel) serve(ctx context.Context) error {
	if err := t.check(ctx); err != nil {
		return err
	}
	listener, err := t.listen()
	if err != nil {
		return err
	}
	node := cmp.Or(t.to.Node, fmt.Sprintf("rank %d's node", t.to.Rank))
	fmt.Fprintf(t.app.stdout, "Forwarding %s to port %d on %s, in run %s. Ctrl-C stops it.\n", listener.Addr(), t.remote, node, t.run)

	var tasks sync.WaitGroup
	defer tasks.Wait()
	defer listener.Close()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	tasks.Go(func() { t.accept(ctx, listener, &tasks) })
	return t.awaitEnd(ctx)
}

// check finds out what it can without connecting to the port, since a debugger may take only one connection.
func (t *tunnel) check(ctx context.Context) error {
	run, err := t.client.Run(ctx, t.run)
	if err != nil {
		return err
	}
	switch {
	case run.State.Ended():
		return fmt.Errorf("run %s has ended (%s), so there is nothing to forward to", run.ID, run.State)
	case run.State == spec.Queued && run.Reason != "":
		return fmt.Errorf("run %s is queued (%s); forward once it is running", run.ID, run.Reason)
	}
	return t.client.CheckChannel(ctx, t.run, t.to, spec.ChannelForward)
}

func (t *tunnel) listen() (*net.TCPListener, error) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: t.local})
	advice := fmt.Sprintf("name another, or 0 for any free one: ringside forward %s 0:%d", t.run, t.remote)
	switch {
	case errors.Is(err, syscall.EADDRINUSE):
		return nil, fmt.Errorf("port %d is in use on this machine; %s", t.local, advice)
	case errors.Is(err, syscall.EACCES):
		return nil, fmt.Errorf("you may not listen on port %d on this machine; %s", t.local, advice)
	}
	return listener, err
}

// awaitEnd waits for a server that is away, however long that takes.
func (t *tunnel) awaitEnd(ctx context.Context) error {
	for ctx.Err() == nil {
		run, err := t.client.Wait(ctx, t.run)
		switch {
		case err == nil && run.State == spec.Succeeded:
			t.note("run " + run.ID + " has ended (succeeded)")
			return nil
		case err == nil:
			return fmt.Errorf("run %s has ended (%s)", run.ID, run.State)
		case client.Status(err)/100 == 4:
			return err
		}
		pause(ctx)
	}
	return ctx.Err()
}

// pause waits before another try.
func pause(ctx context.Context) {
	select {
	case <-time.After(time.Second):
	case <-ctx.Done():
	}
}

func (t *tunnel) accept(ctx context.Context, listener *net.TCPListener, tasks *sync.WaitGroup) {
	for ctx.Err() == nil {
		tcp, err := listener.AcceptTCP()
		if err != nil {
			t.complain(ctx, err) // such as too many open files
			pause(ctx)
			continue
		}
		tasks.Go(func() { t.complain(ctx, t.carry(ctx, tcp)) })
	}
}

func (t *tunnel) carry(ctx context.Context, tcp *net.TCPConn) error {
	socket, err := t.client.OpenChannel(ctx, t.run, t.to, spec.ChannelForward, spec.Forward{Port: t.remote})
	if err != nil {
		_ = tcp.SetLinger(0)
		_ = tcp.Close()
		if client.Status(err) == http.StatusTooManyRequests && t.local == t.remote {
			return fmt.Errorf("refused a connection: %w. If the node is this machine, the tunnel leads back to itself: use the port without one, or forward 0:%d", err, t.remote)
		}
		return fmt.Errorf("refused a connection: %w", err)
	}
	defer socket.Close()
	err = channel.Splice(ctx, socket, tcp)
	if client.Status(err) == 0 && !errors.Is(err, channel.ErrLost) {
		return nil // The program on this machine hung up.
	}
	return fmt.Errorf("closed a connection: %w", err)
}

func (t *tunnel) complain(ctx context.Context, err error) {
	if err != nil && ctx.Err() == nil {
		t.note(err.Error())
	}
}

// note leaves out what it has just said, since a browser makes many connections at once.
func (t *tunnel) note(text string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if text == t.lastNote && time.Since(t.notedAt) < 10*time.Second {
		return
	}
	t.lastNote = text
	t.notedAt = time.Now()
	fmt.Fprintln(t.app.stderr, "ringside:", text)
}
