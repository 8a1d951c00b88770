package testdb

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5"

	"ringside/internal/testenv"
)

// Server is a PostgreSQL server that listens on a Unix socket in its own folder.
type Server struct {
	programs, dir string
	owner         *syscall.Credential // nil unless we are root, which PostgreSQL refuses to run as
	process       *exec.Cmd
	databases     atomic.Int64
	durable       bool
}

func start(t testing.TB, durable bool) *Server {
	t.Helper()
	s := &Server{programs: programs(t), durable: durable}
	var err error
	s.dir, err = os.MkdirTemp("", "ringside-pg")
	if err != nil {
		t.Fatal(err)
	}
	if os.Geteuid() == 0 {
		if err := s.chownToNobody(); err != nil {
			t.Fatal(err)
		}
	}
	if output, err := s.command("initdb", "-D", "data", "-U", "ringside", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync").CombinedOutput(); err != nil {
		t.Fatalf("initdb: %v\n%s", err, output)
	}
	s.Start(t)
	return s
}

func (s *Server) chownToNobody() error {
	nobody, err := user.Lookup("nobody")
	if err != nil {
		return err
	}
	uid, _ := strconv.Atoi(nobody.Uid)
	gid, _ := strconv.Atoi(nobody.Gid)
	s.owner = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
	return os.Chown(s.dir, uid, gid)
}

func (s *Server) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(s.programs, program), args...)
	cmd.Dir = s.dir
	cmd.SysProcAttr = testenv.DieWithUs(syscall.SIGQUIT)
	cmd.SysProcAttr.Credential = s.owner
	return cmd
}

// Start returns once the server answers.
func (s *Server) Start(t testing.TB) {
	t.Helper()
	// Without fsync a commit still outlives the server's crash, though not the machine's.
	s.process = s.command("postgres", "-D", "data", "-k", s.dir, "-c", "listen_addresses=", "-c", fmt.Sprint("fsync=", s.durable), "-c", "max_connections=300")
	if err := s.process.Start(); err != nil {
		t.Fatal(err)
	}
	testenv.Eventually(t, "PostgreSQL answers", func() bool { return s.exec("SELECT 1") == nil })
}

// PID is that of the process from which all the server's others descend.
func (s *Server) PID() int { return s.process.Process.Pid }

// Crash stops the server at once, so that its next start has to recover.
func (s *Server) Crash() {
	if s.process.ProcessState == nil {
		_ = s.process.Process.Signal(syscall.SIGQUIT)
		_ = s.process.Wait()
	}
}

func (s *Server) remove() {
	s.Crash()
	_ = os.RemoveAll(s.dir)
}

// NewDatabase is the URL of an empty database.
func (s *Server) NewDatabase(t testing.TB) string {
	t.Helper()
	name := fmt.Sprint("test", s.databases.Add(1))
	if err := s.exec("CREATE DATABASE " + name); err != nil {
		t.Fatal(err)
	}
	return s.url(name)
}

func (s *Server) url(database string) string {
	return fmt.Sprintf("postgres://ringside@/%s?host=%s", database, s.dir)
}

func (s *Server) exec(statement string) error {
	ctx, cancel := context.WithTimeout(context.Background(), testenv.Patience)
	defer cancel()
	conn, err := pgx.Connect(ctx, s.url("postgres"))
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	_, err = conn.Exec(ctx, statement)
	return err
}
