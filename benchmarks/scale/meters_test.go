package scale

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/prometheus/procfs"

	"ringside/internal/testcluster"
)

// usage is what the server and its database have used so far.
type usage struct {
	serverCPU, postgresCPU float64 // seconds
	written, stored        int64   // bytes
}

// database is a PostgreSQL server, or SQLite if it is zero.
type database struct {
	url string
	pid int
}

func (d database) usage(b *testing.B, c *testcluster.Cluster) usage {
	var u usage
	u.serverCPU, u.written = processUsage(b, c.Server.PID())
	if d.url == "" {
		for _, name := range []string{"ringside.db", "ringside.db-wal"} {
			u.stored += testcluster.Must(os.Stat(filepath.Join(c.ServerDir(), name)))(b).Size()
		}
		return u
	}
	conn := testcluster.Must(pgx.Connect(b.Context(), d.url))(b)
	defer conn.Close(b.Context())
	testcluster.Must(conn.Exec(b.Context(), "CHECKPOINT"))(b) // Pages that are still in memory count as written.
	testcluster.Must(0, conn.QueryRow(b.Context(), "SELECT pg_database_size(current_database())").Scan(&u.stored))(b)
	for _, process := range testcluster.Must(procfs.AllProcs())(b) {
		if stat, err := process.Stat(); err == nil && (stat.PID == d.pid || stat.PPID == d.pid) {
			cpu, written := processUsage(b, stat.PID)
			u.postgresCPU += cpu
			u.written += written
		}
	}
	return u
}

// processUsage includes the children that have ended. It is zero for a process that has just ended itself.
func processUsage(b *testing.B, pid int) (cpu float64, written int64) {
	const ticksPerSecond = 100
	process, err := procfs.NewProc(pid)
	if err != nil {
		return 0, 0
	}
	stat, err := process.Stat()
	if err != nil {
		return 0, 0
	}
	counters, err := process.IO()
	if err != nil {
		b.Log(err)
	}
	return stat.CPUTime() + float64(stat.CUTime+stat.CSTime)/ticksPerSecond, int64(counters.WriteBytes)
}

// follower is `ringside logs -f --rank`, behind a relay that counts what the server sends it.
type follower struct {
	moved  atomic.Int64
	shown  int64
	delays []time.Duration // from the printing of each line to its showing
}

// follow returns once it has shown the job's last step, or ctx has ended.
func (f *follower) follow(ctx context.Context, b *testing.B, c *testcluster.Cluster, runID string, rank int, j *job) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		b.Error(err)
		return
	}
	defer listener.Close()
	go f.relay(listener, strings.TrimPrefix(c.URL, "http://"))

	cmd := c.Command("logs", runID, "-f", "--rank", fmt.Sprint(rank))
	cmd.Env = append(cmd.Env, "RINGSIDE_SERVER=http://"+listener.Addr().String())
	stdout, _ := cmd.StdoutPipe() // It fails only after the start.
	if err := cmd.Start(); err != nil {
		b.Error(err)
		return
	}
	kill := func() { _ = cmd.Process.Kill() }
	defer context.AfterFunc(ctx, kill)()
	for lines := bufio.NewScanner(stdout); len(f.delays) < loadSteps && lines.Scan(); {
		f.shown += int64(len(lines.Bytes()) + 1)
		f.delays = append(f.delays, time.Since(j.printedAt(rank, len(f.delays))))
	}
	kill()
	_ = cmd.Wait()
	// A line that never came has waited at least until now.
	for step := len(f.delays); step < loadSteps; step++ {
		f.delays = append(f.delays, time.Since(j.printedAt(rank, step)))
	}
}

func (f *follower) relay(listener net.Listener, server string) {
	for {
		near, err := listener.Accept()
		if err != nil {
			return
		}
		far, err := net.Dial("tcp", server)
		if err != nil {
			return
		}
		go func() {
			_, _ = io.Copy(far, near)
			far.Close()
		}()
		go func() {
			_, _ = io.Copy(near, io.TeeReader(far, f))
			near.Close()
		}()
	}
}

func (f *follower) Write(data []byte) (int, error) {
	f.moved.Add(int64(len(data)))
	return len(data), nil
}
