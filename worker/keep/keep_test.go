package keep

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"ringside/spec"
	"ringside/wire"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// server keeps the latest version of each file, as the real one does for one node. A reference is the content itself.
type server struct {
	mu      sync.Mutex
	carried map[string]wire.KeptFile
	fresh   map[string]wire.KeptFile
}

func (s *server) Artifact(context.Context, string, *io.SectionReader) error {
	return errors.New("refused")
}

func (s *server) Keep(_ context.Context, _ int, name string, info wire.FileInfo, content *io.SectionReader) error {
	data, err := io.ReadAll(content)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.fresh[name] = wire.KeptFile{Name: name, Ref: spec.Path(data), FileInfo: info}
	return err
}

func (s *server) EndKeeping(_ context.Context, end wire.KeptEnd) error {
	for _, name := range end.Replaced[0] {
		delete(s.carried, name)
	}
	maps.Copy(s.carried, s.fresh)
	return nil
}

// run is the attempts of one run on one node.
type run struct {
	*testing.T
	server   server
	held     Held
	patterns []string
	maxBytes int64
	writes   int
}

func newRun(t *testing.T) *run {
	return &run{T: t, server: server{carried: map[string]wire.KeptFile{}}, held: Held{Dir: t.TempDir()}, maxBytes: 1 << 20}
}

func (r *run) start() *Plan {
	r.server.fresh = map[string]wire.KeptFile{}
	plan := &Plan{RunKey: "run", Artifacts: r.TempDir(), Folders: []Folder{{Path: r.TempDir(), HeldAs: "workdir"}}, Patterns: r.patterns, MaxBytes: r.maxBytes, MaxFiles: 100}
	var overlay []wire.KeptFile
	for _, name := range slices.Sorted(maps.Keys(r.server.carried)) {
		overlay = append(overlay, r.server.carried[name])
	}
	download := func(_ context.Context, ref spec.Path, file *os.File) error {
		_, err := file.WriteString(string(ref))
		return err
	}
	must(r.T, plan.Prepare(r.Context(), &plan.Folders[0], overlay, download, &r.held))
	return plan
}

func (r *run) save(plan *Plan) {
	changes := plan.Changes()
	defer changes.Close()
	changes.Upload(r.Context(), &r.server)
	must(r.T, changes.PassOn(r.Context(), &r.server))
	_, err := changes.Hold(&r.held, false)
	must(r.T, err)
}

// write gives each file a later time than the last.
func (r *run) write(plan *Plan, name, content string) {
	path := filepath.Join(plan.Folders[0].Path, name)
	r.writes++
	must(r.T, os.MkdirAll(filepath.Dir(path), 0o755))
	must(r.T, os.WriteFile(path, []byte(content), 0o644))
	must(r.T, os.Chtimes(path, time.Time{}, time.Unix(int64(r.writes), 0)))
}

func (r *run) read(plan *Plan, name string) string {
	content, _ := os.ReadFile(filepath.Join(plan.Folders[0].Path, name))
	return string(content)
}

func TestEachAttemptFindsTheLatestOfEveryFileWhetherUploadedOrHeld(t *testing.T) {
	held := 0
	for seed := range uint64(20) {
		rng := rand.New(rand.NewPCG(seed, 0))
		r := newRun(t)
		r.maxBytes = 40
		latest := map[string]string{}
		for attempt := range 6 {
			plan := r.start()
			for name, want := range latest {
				if got := r.read(plan, name); got != want {
					t.Fatalf("seed %d, attempt %d: %s has %q, want %q", seed, attempt, name, got, want)
				}
			}
			for range rng.IntN(5) {
				name := fmt.Sprintf("d%d/f\xff%d", rng.IntN(2), rng.IntN(3))
				if rng.IntN(3) == 0 {
					_ = os.Remove(filepath.Join(plan.Folders[0].Path, name))
					delete(latest, name)
				}
				if rng.IntN(4) > 0 {
					latest[name] = fmt.Sprint(r.writes, strings.Repeat("x", rng.IntN(50)))
					r.write(plan, name, latest[name])
				}
			}
			// A worker that dies before it has noted the end does it all again.
			path := filepath.Join(t.TempDir(), "plan")
			must(t, plan.Write(path))
			for range 1 + rng.IntN(2) {
				stored, err := ReadPlan(path)
				must(t, err)
				r.save(stored)
			}
			held += int(r.held.Bytes())
		}
	}
	if held == 0 {
		t.Error("nothing was ever held")
	}
}

func TestKeepPicksFilesAsGitignoreDoesAndLeavesOutCaches(t *testing.T) {
	files := []string{"a.log", "a.pyc", "out/model", "out/__pycache__/b", "src/out/c", ".cache/d", "env/pyvenv.cfg", "env/lib"}
	for patterns, want := range map[string]string{
		"":              "a.log out/model src/out/c",
		".":             "a.log out/model src/out/c",
		"out/**":        "out/model",
		"./out":         "out/model",
		"out/":          "out/model src/out/c",
		"!*.log":        "out/model src/out/c",
		"out !src":      "out/model",
		".cache env/**": ".cache/d env/lib env/pyvenv.cfg",
	} {
		r := newRun(t)
		r.patterns = strings.Fields(patterns)
		plan := r.start()
		for _, name := range files {
			r.write(plan, name, "")
		}
		r.save(plan)
		if got := strings.Join(slices.Sorted(maps.Keys(r.server.carried)), " "); got != want {
			t.Errorf("%q keeps %q, want %q", patterns, got, want)
		}
	}
}

func TestNothingOutsideTheWorkFolderIsReadOrWritten(t *testing.T) {
	r := newRun(t)
	outside := t.TempDir()
	must(t, os.WriteFile(filepath.Join(outside, "private"), []byte("secret"), 0o600))
	plan := r.start()
	must(t, os.Symlink(outside, filepath.Join(plan.Folders[0].Path, "out")))
	r.save(plan)
	if diff := cmp.Diff([]string{"out"}, slices.Collect(maps.Keys(r.server.carried))); diff != "" {
		t.Error(diff)
	}
	// Another node had a folder by that name.
	r.server.carried["out/private"] = wire.KeptFile{Name: "out/private", Ref: "theirs"}
	if got := r.read(r.start(), "out/private"); got != "theirs" {
		t.Errorf("the other node's file has %q", got)
	}
	if got, _ := os.ReadFile(filepath.Join(outside, "private")); string(got) != "secret" {
		t.Errorf("the file outside now has %q", got)
	}
}

func TestAStrandedFolderCountsAmongTheHeldFiles(t *testing.T) {
	held := Held{Dir: t.TempDir()}
	stranded := t.TempDir()
	must(t, os.WriteFile(filepath.Join(stranded, "model"), []byte("weights"), 0o600))
	held.Strand("run", stranded)
	if got := held.Bytes(); got != 7 {
		t.Errorf("the node holds %d bytes, want 7", got)
	}
}
