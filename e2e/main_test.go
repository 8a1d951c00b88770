// Package e2e tests Ringside as people use it: real processes, real databases, a real browser.
package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"ringside/internal/testenv/testdb"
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

func decode[T any](t *testing.T, text string) (value T) {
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
