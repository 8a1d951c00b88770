package supervisor

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"ringside/wire"
	"ringside/worker/mask"
	"ringside/worker/spool"
)

func TestTheProbesFileGivesItsSpaceBackAndLosesNoLine(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "steps")
	lines := bytes.Repeat([]byte(strings.Repeat("x", 100<<10)+"\n"), 30)
	if err := os.WriteFile(path, lines, 0o600); err != nil {
		t.Fatal(err)
	}
	startTail(probeTail, path, dir, 0, mask.Masker{}, func() {}).close()

	chunk, err := spool.Read(spool.Dir(dir, 0, wire.StreamProbe), 0, len(lines))
	if err != nil || !bytes.Equal(chunk.Data, lines) {
		t.Errorf("the spool has %d bytes (%v), want the file's %d", len(chunk.Data), err, len(lines))
	}
	info, err := os.Stat(path)
	if err != nil {
		t.Fatal(err)
	}
	if used := info.Sys().(*syscall.Stat_t).Blocks * 512; used > discardBytes {
		t.Errorf("the file still uses %d bytes, want at most %d", used, discardBytes)
	}
}
