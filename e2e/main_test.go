// Package e2e tests Ringside as people use it: real processes, real databases, a real browser.
package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"ringside/internal/testcluster"
	"ringside/internal/testenv"
	"ringside/internal/testenv/testdb"
	"ringside/spec"
)

func TestMain(m *testing.M) { testdb.Main(m) }

func wantText(t *testing.T, got string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(got, want) {
			t.Errorf("no %q in:\n%s", want, got)
		}
	}
}

func decode[T any](t testing.TB, text string) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%v in:\n%s", err, text)
	}
	return value
}

// commandLine is a process's arguments, without its program; empty if it has ended.
func commandLine(pid int) string {
	data, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
	_, args, _ := strings.Cut(string(data), "\x00")
	return strings.ReplaceAll(args, "\x00", " ")
}

func example(name string) string { return filepath.Join(testenv.Root(), "examples", name) }

// latch is a shell command that waits until open is called.
func latch(m *testcluster.Machine, name string) (wait string, open func()) {
	return fmt.Sprintf("until [ -e %s/%s ]; do sleep 0.02; done", m.Home, name), func() { write(m, name, "") }
}

func wantExit(t *testing.T, result testcluster.Result, code int, texts ...string) {
	t.Helper()
	if result.Code != code {
		t.Errorf("exited with %d, want %d:\n%s%s", result.Code, code, result.Stdout, result.Stderr)
	}
	wantText(t, result.Stdout+result.Stderr, texts...)
}

// wantCause takes a rank of -1 for none.
func wantCause(t *testing.T, run spec.Run, code string, rank int, texts ...string) {
	t.Helper()
	if c := run.Cause; c == nil || c.Code != code || c.Advice == "" || (c.Rank == nil) != (rank < 0) || rank >= 0 && *c.Rank != rank {
		t.Fatalf("want %s on rank %d, got %s", code, rank, run.Reason)
	}
	wantText(t, run.Reason, texts...)
}

func wantPassed(t *testing.T, script *testcluster.Process) {
	t.Helper()
	if code := script.Wait(); code != 0 {
		t.Fatalf("the script exited with %d", code)
	}
	t.Log(script.Stdout.String())
}

func resultOf(p *testcluster.Process) testcluster.Result {
	code := p.Wait()
	return testcluster.Result{Code: code, Stdout: p.Stdout.String(), Stderr: p.Stderr.String()}
}

func wantSame(t *testing.T, what, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("%s is\n%s\nwant\n%s", what, got, want)
	}
}

// subtestsOn returns a function that runs subtests on the cluster. They are not parallel:
// that would queue them behind every other test, while the cluster's runs come to their end.
func subtestsOn(t *testing.T, c *testcluster.Cluster) func(string, func(*testing.T, *testcluster.Cluster)) {
	return func(name string, test func(*testing.T, *testcluster.Cluster)) {
		t.Run(name, func(t *testing.T) { test(t, c.ForSubtest(t)) })
	}
}
