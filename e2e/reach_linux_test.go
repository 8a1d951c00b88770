package e2e

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"testing"

	"ringside/client"
	"ringside/internal/testcluster"
	"ringside/spec"
)

func TestEachNodeOfARunCanBeReachedByName(t *testing.T) {
	t.Parallel()
	cluster := testcluster.Start(t, testcluster.Options{Slots: 8})
	subtest := subtestsOn(t, cluster)
	const where = `echo $RINGSIDE_NODE $GROUP_RANK $RANK.`

	subtest("under launch: leader, where it has no process", func(t *testing.T, c *testcluster.Cluster) {
		run := startSleeper(c, "nodes: 2, ranks_per_node: 2, launch: leader, hosts: [node-1, node-2]")
		other := map[string]string{"node-1": "node-2", "node-2": "node-1"}[run.Ranks[0].Node]
		wantExit(t, c.Run("exec", run.ID, "--node", other, "--", where), 0, other+" 1 .")
		wantExit(t, c.Run("exec", "-t", run.ID, "--node", other, "--", where), 0, other+" 1 .")
		echo := serveTCP(t, "127.0.0.1", echoThenSign)
		_, address := startForward(c.Machine, run.ID, echo, "--node", other)
		wantEcho(t, address, 100)
		wantText(t, c.MustRun("audit"), fmt.Sprint(other, ": port ", echo))
		wantExit(t, c.Run("forward", run.ID, "0:80", "--rank", "2"), 2, "use --node with one of", other)
		c.AwaitState(run, spec.Running)
	})

	subtest("beside its first rank that still runs", func(t *testing.T, c *testcluster.Cluster) {
		run := c.Submit(`{kind: command, nodes: 2, ranks_per_node: 2, command: '[ $RANK = 2 ] || exec sleep 1000'}`)
		run = c.AwaitRun(run, "has lost rank 2", func(now spec.Run) bool {
			return now.State == spec.Running && now.Ranks[2].ExitCode != nil && now.Ranks[3].State == spec.RankRunning
		})
		node := run.Ranks[3].Node
		wantExit(t, c.Run("exec", run.ID, "--node", node, "--", where), 0, node+" 1 3.")
		wantExit(t, c.Run("exec", "-i", run.ID, "--node", node, "--", where), 0, node+" 1 3.")
		wantExit(t, c.Run("exec", run.ID, "--node", "node-3", "--", "true"), 2, "is not one of the run's nodes", node)
	})
}

func TestAServerThatNeverAnswersCanBeGivenUp(t *testing.T) {
	t.Parallel()
	asked := make(chan struct{}, 2)
	server := fmt.Sprint("http://127.0.0.1:", serveTCP(t, "127.0.0.1", func(conn *net.TCPConn) {
		_, _ = conn.Read(make([]byte, 1))
		asked <- struct{}{}
		_, _ = io.Copy(io.Discard, conn)
	}))
	m := testcluster.NewMachine(t)
	m.Env = append(m.Env, "RINGSIDE_SERVER="+server, "RINGSIDE_TOKEN="+testcluster.AdminToken)
	p := m.StartInTerminal(t, "exec", "-it", "1")
	<-asked
	p.Type("\x03")
	p.WantExit(130)

	c := testcluster.Must(client.New(client.Config{Server: server, Token: testcluster.AdminToken}))(t)
	defer c.Close()
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		<-asked
		cancel()
	}()
	if err := c.CheckChannel(ctx, "1", client.Destination{}, spec.ChannelForward); !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled opening ended with %v", err)
	}
}
