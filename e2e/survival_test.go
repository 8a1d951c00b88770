package e2e

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"ringside/client"
	"ringside/internal/testcluster"
	"ringside/internal/testenv"
	"ringside/internal/testenv/testdb"
	"ringside/internal/testenv/tests3"
	"ringside/spec"
)

// counting is a run of two ranks that print numbered lines, report numbered points and leave
// their count in an artifact, and a client that follows it by cursor.
type counting struct {
	spec.Run
	following sync.WaitGroup
	streamed  [2]string
	points    []spec.Point
	err       error
}

// startCounting counts to 20, and on until the file "enough" exists. It submits until the server acknowledges.
func startCounting(c *testcluster.Cluster, key string) *counting {
	doc := testcluster.Must(spec.Parse(fmt.Appendf(nil, `
kind: command
nodes: 2
command: |
  echo $RANK >>%s/started-%s
  for ((i = 1; ; i++)); do
    echo "line $i"; echo "{\"step\": $i, \"count$RANK\": $i}" >>$RINGSIDE_METRICS
    [ $i -ge 20 ] && [ -e %[1]s/enough ] && break
    sleep 0.05
  done
  echo "counted $i" | tee $RINGSIDE_ARTIFACTS/count-$RANK
  echo $RANK >>%[1]s/ended-%[2]s`, c.Home, key)))(c.T)
	r := &counting{}
	ctx := c.T.Context()
	testenv.Eventually(c.T, "the run is acknowledged", func() bool {
		r.Run, r.err = c.Client.SubmitOnce(ctx, doc.Spec, key)
		return r.err == nil
	})
	r.Name = key
	connected := make(chan struct{})
	r.following.Go(func() { r.follow(ctx, c.Client, sync.OnceFunc(func() { close(connected) })) })
	<-connected
	return r
}

func (r *counting) follow(ctx context.Context, c *client.Client, connected func()) {
	defer connected()
	_, r.err = c.Follow(ctx, r.ID, "", client.Follower{
		Run: func(spec.Run) error {
			connected()
			return nil
		},
		Log: func(chunk spec.LogChunk) error {
			r.streamed[chunk.Rank] += chunk.Text
			return nil
		},
		Metrics: func(m spec.Metrics) error {
			for _, s := range m.Series {
				if s.Name == "count1" {
					r.points = append(r.points, s.Points...)
				}
			}
			return nil
		},
	})
}

func (r *counting) wantAllOnceAndInOrder(t *testing.T, c *testcluster.Cluster) {
	t.Helper()
	run := c.Finish(r.Run, spec.Succeeded)
	started, _ := os.ReadFile(filepath.Join(c.Home, "started-"+r.Name))
	r.following.Wait()
	if r.err != nil {
		t.Fatalf("following run %s: %v", run.ID, r.err)
	}
	if run.Attempt != 1 || len(started) != len("0\n1\n") {
		t.Fatalf("run %s is at attempt %d and started the ranks %q; want each rank once, in one attempt", run.ID, run.Attempt, started)
	}
	for rank := range 2 {
		r.wantRankCounted(t, c, rank)
	}
}

func (r *counting) wantRankCounted(t *testing.T, c *testcluster.Cluster, rank int) {
	t.Helper()
	log := c.Log(r.Run, client.LogQuery{Rank: &rank})
	count := strings.Count(log, "\n") - 1
	if count < 20 {
		t.Errorf("rank %d of run %s counted to %d, want at least 20", rank, r.ID, count)
	}
	var wantLog string
	var wantPoints []spec.Point
	for i := 1; i <= count; i++ {
		wantLog += fmt.Sprintln("line", i)
		wantPoints = append(wantPoints, spec.Point{Step: int64(i), Value: spec.Float(i)})
	}
	wantLog += fmt.Sprintln("counted", count)

	if log != wantLog {
		t.Errorf("rank %d of run %s stored:\n%s\nwant each line up to %d once", rank, r.ID, log, count)
	}
	if r.streamed[rank] != wantLog {
		t.Errorf("rank %d of run %s streamed:\n%s\nwant each line up to %d once", rank, r.ID, r.streamed[rank], count)
	}
	if got := string(c.Artifact(r.Run, fmt.Sprint("count-", rank))); got != fmt.Sprintln("counted", count) {
		t.Errorf("rank %d of run %s left the artifact %q, want its count of %d", rank, r.ID, got, count)
	}
	if stored := c.Series(r.Run, fmt.Sprint("count", rank)); !slices.Equal(stored, wantPoints) {
		t.Errorf("rank %d of run %s stored the points %v, want each up to %d once", rank, r.ID, stored, count)
	}
	if rank == 1 && !slices.Equal(r.points, wantPoints) {
		t.Errorf("rank 1 of run %s streamed the points %v, want each up to %d once", r.ID, r.points, count)
	}
}

func TestNothingIsLostOrRepeatedThroughRandomKills(t *testing.T) {
	t.Run("sqlite", func(t *testing.T) {
		t.Parallel()
		killAtRandom(t, testcluster.Start(t, testcluster.Options{}), nil, nil)
	})
	t.Run("postgres", func(t *testing.T) {
		t.Parallel()
		postgres := testdb.OwnServer(t)
		killAtRandom(t, testcluster.Start(t, testcluster.Options{Database: postgres.NewDatabase(t)}), postgres, nil)
	})
	t.Run("sqlite and a folder", func(t *testing.T) {
		t.Parallel()
		killAtRandom(t, testcluster.Start(t, inFolder(t.TempDir(), testcluster.Options{})), nil, nil)
	})
	t.Run("postgres and S3", func(t *testing.T) {
		t.Parallel()
		s3 := tests3.Start(t)
		postgres := testdb.OwnServer(t)
		killAtRandom(t, testcluster.Start(t, onS3(s3, testcluster.Options{Database: postgres.NewDatabase(t)})), postgres, s3)
	})
}

// killAtRandom kills the server and the workers, and also postgres and s3 unless they are nil.
func killAtRandom(t *testing.T, c *testcluster.Cluster, postgres *testdb.Server, s3 *tests3.Server) {
	kills := 8
	if testenv.Full() {
		kills = 50
	}
	rng := rand.New(rand.NewPCG(6, 2))
	steady := startCounting(c, "steady")
	runs := []*counting{steady}
	batch := startBatchWork(t, c)
	for kill := range kills {
		if kill%2 == 0 { // more than there are slots for, so that kills find runs in every state
			runs = append(runs, startCounting(c, fmt.Sprint(kill)))
		}
		c.AwaitLog(steady.Run, "line", strings.Count(c.Log(steady.Run, client.LogQuery{}), "line")+rng.IntN(6))
		switch victim := []string{"server", "server", "node-1", "node-2"}[rng.IntN(4)]; {
		case postgres != nil && kill%5 == 3:
			postgres.Crash()
			postgres.Start(t)
			testenv.Eventually(t, "the server has its database back", func() bool {
				_, err := c.Client.Nodes(t.Context())
				return err == nil
			})
		case s3 != nil && kill%10 == 2:
			s3.Kill()
			s3.Restart(t)
		case victim == "server":
			c.Server.Kill()
			c.StartServer()
		default:
			c.Workers[victim].Kill()
			c.StartWorker(victim)
		}
		if kill == kills/2 { // from here on, new runs also end among the kills
			write(c.Machine, "enough", "")
			c.Finish(steady.Run, spec.Succeeded)
			steady = &counting{Run: c.Submit("{kind: command, priority: 1, command: 'while :; do echo line; sleep 0.03; done'}")}
		}
	}
	for _, run := range runs {
		run.wantAllOnceAndInOrder(t, c)
	}
	acknowledged := len(runs) + 1 + batch.wantEachRunOnce()
	if stored := testcluster.Must(c.Client.Runs(c.Context(), client.RunQuery{Limit: 1000}))(t).Runs; len(stored) != acknowledged {
		t.Errorf("%d runs were acknowledged, and %d are stored", acknowledged, len(stored))
	}
}

func TestAPartitionHealsAndTheServersOwnOutageLosesNoNode(t *testing.T) {
	t.Parallel() // it mostly waits
	testcluster.InOwnNetwork(t, func(n *testcluster.Network) {
		c := testcluster.Start(t, testcluster.Options{Network: n, ServerArgs: []string{"--node-timeout", "4s"}})
		run := startCounting(c, "through")
		c.AwaitLog(run.Run, "line 2\n", 2)
		ports := []string{n.Host("node-1").Port, n.Host("node-2").Port}
		n.Run(fmt.Sprintf("ip link set %s nomaster; ip link set %s nomaster", ports[0], ports[1]))
		c.AwaitNode("node-2", "has been away for over the timeout", func(node spec.Node) bool { return !node.Connected && time.Since(node.LastSeen) > 6*time.Second })
		n.Run(fmt.Sprintf("ip link set %s master br0; ip link set %s master br0", ports[0], ports[1]))
		write(c.Machine, "enough", "")
		run.wantAllOnceAndInOrder(t, c)

		// One node alone is lost, its run moves, and its stale rank is ended when it returns.
		moved := c.AwaitState(c.Submit("{kind: command, max_restarts: 1, command: [sleep, 1000]}"), spec.Running)
		stale := moved.Ranks[0]
		n.Run("ip link set " + n.Host(stale.Node).Port + " nomaster")
		moved = c.AwaitRun(moved, "runs again", func(run spec.Run) bool { return run.Attempt == 2 && run.State == spec.Running })
		if moved.Ranks[0].Node == stale.Node {
			t.Errorf("the run restarted on %s, which is lost", stale.Node)
		}
		if got := moved.Attempts[0].Cause.Code; got != spec.CauseNodeLost {
			t.Errorf("the first attempt's cause is %s, want %s", got, spec.CauseNodeLost)
		}
		if commandLine(stale.PID) == "" {
			t.Error("the stale rank ended while its node was cut off")
		}
		n.Run("ip link set " + n.Host(stale.Node).Port + " master br0")
		c.AwaitNode(stale.Node, "is free", func(node spec.Node) bool { return node.Free == 4 })
		if commandLine(stale.PID) != "" {
			t.Error("the slot is free, but the stale rank runs on")
		}
	})
}

func TestAKilledSupervisorFailsItsAttemptAndLeavesNoProcess(t *testing.T) {
	c := testcluster.Start(t, testcluster.Options{})
	run := c.Submit(`{kind: command, nodes: 2, command: 'setsid sleep 1000 & echo $PPID; sleep 1000'}`)
	c.AwaitLog(run, "\n", 2)
	_ = syscall.Kill(decode[int](t, c.Log(run, client.LogQuery{Rank: new(1)})), syscall.SIGKILL)
	wantCause(t, c.Finish(run, spec.Failed), spec.CauseExit, -1, "node-2", "supervisor")
	wantNoRanks(t, c)
}

func TestReplacingTheProgramLeavesARunGoing(t *testing.T) {
	c := testcluster.Start(t, testcluster.Options{Workers: -1})
	c.Program = filepath.Join(c.Home, "ringside")
	install := func() {
		if output, err := exec.Command("install", testcluster.Program(t), c.Program).CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, output)
		}
	}
	install()
	c.StartWorker("node-1")
	c.StartWorker("node-2")
	run := startCounting(c, "upgraded")
	c.AwaitLog(run.Run, "line 2\n", 2)
	install()
	c.Server.Signal(syscall.SIGTERM)
	c.Server.Wait()
	c.StartServer()
	for name, worker := range maps.Clone(c.Workers) {
		worker.Signal(syscall.SIGTERM)
		worker.Wait()
		c.StartWorker(name)
	}
	write(c.Machine, "enough", "")
	run.wantAllOnceAndInOrder(t, c)
	wantText(t, c.MustRun("nodes"), strings.Fields(c.MustRun("version"))[1])
	wantExit(t, c.Run("worker", "--name", "node-1", "--data", "another"), 1, "another worker is connected as node-1")
}

func TestAnotherServerTakesOverAndAnyServesEverything(t *testing.T) {
	t.Parallel() // it mostly waits
	first := testcluster.Start(t, testcluster.Options{Database: testdb.Postgres(t), Workers: -1})
	second := first.AnotherServer()
	second.StartWorker("node-1")
	first.StartWorker("node-2")
	wantExit(t, first.Run("worker", "--name", "node-1", "--data", "another"), 1, "another worker is connected as node-1")
	run := first.Finish(first.Submit("{kind: bench, nodes: 2, bench: {max_bytes: 1K}}"), spec.Succeeded)
	wantText(t, second.Log(run, client.LogQuery{}), "0 OK")
	run = second.Finish(second.Submit("{kind: command, hosts: [node-2], command: 'echo kept >$RINGSIDE_ARTIFACTS/file'}"), spec.Succeeded)
	wantText(t, string(second.Artifact(run, "file")), "kept")

	// The follower takes a schedule, whose first group lasts until the follower leads.
	wait, open := latch(second.Machine, "go")
	second.MustRun("schedule", "add", "often", "@every 1s", write(second.Machine, "tick.yaml", "kind: command\nhosts: [node-1]\ncommand: "+wait))
	wantNoSecondGroup(second)

	// The leader is paused, as by a migrating virtual machine, and wakes to find another in its place.
	wantText(t, scrape(first), "ringside_leader 1")
	first.Server.Signal(syscall.SIGSTOP)
	second.Finish(second.Submit("{kind: command, hosts: [node-1], command: 'true'}"), spec.Succeeded)
	wantText(t, scrape(second), "ringside_leader 1")
	wantNoSecondGroup(second)
	open()
	first.Server.Signal(syscall.SIGCONT)
	first.Server.Await("another server leads now")
	wantOneGroupAtATime(first)
	first.Finish(first.Submit("{kind: command, nodes: 2, command: 'true'}"), spec.Succeeded)
}
