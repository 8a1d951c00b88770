package keep

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"math/rand/v2"
	"net/http"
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

// running is an attempt whose snapshots are taken by a test's clock. It is also their server.
type running struct {
	*run
	plan      *Plan
	snapshots *Snapshots
	now       time.Time
	open      map[string]bool
	// duringUpload is called before each file's bytes are read.
	duringUpload func()

	mu      sync.Mutex
	blobs   map[spec.Path]string
	uploads int
	saved   []map[string]string
	reused  []string
}

func startRunning(t *testing.T) *running {
	r := &running{run: newRun(t), now: time.Unix(1e9, 0), open: map[string]bool{}, blobs: map[spec.Path]string{}, duringUpload: func() {}}
	r.maxBytes = 1 << 30
	r.plan = r.start()
	r.startWorker()
	return r
}

func (r *running) startWorker() {
	r.snapshots = NewSnapshots(SnapshotConfig{Plan: r.plan, Server: r, Interval: time.Second, Log: slog.New(slog.DiscardHandler),
		OpenForWriting: func() []string { return slices.Collect(maps.Keys(r.open)) }})
}

func (r *running) Stage(_ context.Context, _ int64, content *io.SectionReader) (spec.Path, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.duringUpload()
	data, err := io.ReadAll(content)
	ref := refOf(content)
	r.blobs[ref] = string(data)
	r.uploads++
	return ref, err
}

func (r *running) SaveSnapshot(_ context.Context, snapshot wire.Snapshot) error {
	files := map[string]string{}
	for _, file := range snapshot.Files {
		data, has := r.blobs[file.Ref]
		if !has {
			return &spec.Problem{Status: http.StatusConflict}
		}
		files[file.Name] = data
	}
	r.saved = append(r.saved, files)
	return nil
}

func (r *running) KeepStaged(_ context.Context, file wire.SnapshotFile) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.reused = append(r.reused, file.Name)
	return nil
}

func (r *running) path(name string) string {
	dir, err := filepath.EvalSymlinks(r.plan.Folders[0].Path)
	must(r.T, err)
	return filepath.Join(dir, name)
}

// put writes a file in place, and dates it by the test's clock.
func (r *running) put(name, content string) {
	r.write(r.plan, name, content)
	r.now = r.now.Add(time.Millisecond)
	must(r.T, os.Chtimes(r.path(name), time.Time{}, r.now))
}

func (r *running) add(name, content string) { r.put(name, r.read(r.plan, name)+content) }

// pass lets time go by, and calls each of meanwhile before each look.
func (r *running) pass(d time.Duration, meanwhile ...func()) {
	for range d / lookInterval {
		for _, do := range meanwhile {
			do()
		}
		r.now = r.now.Add(lookInterval)
		r.snapshots.step(r.Context(), r.now)
		// A busy machine must not lengthen the rest after a snapshot.
		if latest := r.now.Add(time.Second); r.snapshots.notBefore.After(latest) {
			r.snapshots.notBefore = latest
		}
	}
}

func (r *running) wantSaved(want ...map[string]string) {
	r.Helper()
	if diff := cmp.Diff(want, r.saved); diff != "" {
		r.Fatalf("the snapshots differ (-want +got):\n%s", diff)
	}
}

func TestACheckpointOfSeveralFilesIsSentWholeWhileLogsGrow(t *testing.T) {
	r := startRunning(t)
	r.open[r.path("runs/events.out.tfevents.1.host")] = true
	logs := func() {
		r.add("train.log", "step\n")
		r.add("runs/events.out.tfevents.1.host", "\x00")
	}
	save := func(step string, gap time.Duration) {
		for _, name := range []string{"model", "optimizer", "state"} {
			r.put("checkpoint-"+step+"/"+name, name+step)
			r.pass(gap, logs)
		}
		r.put("latest", step)
		r.pass(time.Second, logs)
	}
	save("5", 1500*time.Millisecond)
	r.pass(2*time.Second, logs)
	first := map[string]string{"checkpoint-5/model": "model5", "checkpoint-5/optimizer": "optimizer5", "checkpoint-5/state": "state5", "latest": "5"}
	r.wantSaved(first)

	// The first checkpoint shows how many files one has, so the next may take its time.
	r.put("checkpoint-10/model", "model10")
	r.pass(30*time.Second, logs)
	save("10", time.Second)
	must(t, os.RemoveAll(r.path("checkpoint-5")))
	r.pass(3*time.Second, logs)
	r.wantSaved(first, map[string]string{"checkpoint-10/model": "model10", "checkpoint-10/optimizer": "optimizer10", "checkpoint-10/state": "state10", "latest": "10"})
}

func TestASaveThatStandsStillWithAFileOpenIsNotSent(t *testing.T) {
	r := startRunning(t)
	r.put("model", "old")
	r.put("optimizer", "old")
	r.pass(3 * time.Second)
	r.put("model", "new")
	r.put("optimizer", "n")
	r.open[r.path("optimizer")] = true
	r.pass(time.Minute)
	r.startWorker()
	r.pass(time.Minute)
	old := map[string]string{"model": "old", "optimizer": "old"}
	r.wantSaved(old)

	r.add("optimizer", "ew")
	clear(r.open)
	r.pass(3 * time.Second)
	r.wantSaved(old, map[string]string{"model": "new", "optimizer": "new"})
}

func TestFilesThatNeverRestHoldUpOnlyTheFirstSeconds(t *testing.T) {
	r := startRunning(t)
	r.open[r.path("metrics.db")] = true
	restless := func() {
		r.add("history", "step\n")
		r.put("metrics.db", r.now.String())
		r.put("heartbeat", "alive")
	}
	r.pass(writeTime+time.Second, restless)
	r.put("model", "weights")
	r.pass(quietTime+time.Second, restless)
	r.saved = r.saved[max(len(r.saved)-1, 0):]
	r.wantSaved(map[string]string{"model": "weights", "heartbeat": "alive"})
}

func TestHeartbeatsThatStopDuringASaveHoldUpNoSnapshotAfterIt(t *testing.T) {
	r := startRunning(t)
	beat := func() {
		r.put("heartbeat-0", "alive")
		r.put("heartbeat-1", "alive")
	}
	r.pass(repeatTime+time.Second, beat)
	r.put("model", "weights")
	r.pass(1500 * time.Millisecond)
	r.put("optimizer", "moments")
	r.pass(quietTime+time.Second, beat)
	r.saved = r.saved[max(len(r.saved)-1, 0):]
	r.wantSaved(map[string]string{"model": "weights", "optimizer": "moments", "heartbeat-0": "alive", "heartbeat-1": "alive"})
}

func TestAFileThatChangesWhenItIsAboutToBeReadHoldsUpNoOther(t *testing.T) {
	r := startRunning(t)
	r.snapshots.OpenForWriting = func() []string {
		r.put("heartbeat", "alive")
		return nil
	}
	r.put("model", "weights")
	r.pass(repeatTime + 5*time.Second)
	r.wantSaved(map[string]string{"model": "weights"})
}

func TestEverySnapshotOfAScriptThatSavesAllTheTimeIsOfOneStep(t *testing.T) {
	for seed := range uint64(6) {
		rng := rand.New(rand.NewPCG(seed, 1))
		r := startRunning(t)
		within := time.Duration(rng.IntN(2)) * lookInterval
		between := 4*within + time.Duration(1+rng.IntN(3))*lookInterval
		for step := 0; r.now.Before(time.Unix(1e9+15, 0)); step++ {
			// The state grows with each save, as one with a history of losses does.
			r.put("model", fmt.Sprint(step))
			r.pass(within)
			r.put("state", "["+strings.Repeat("0,", step)+"]")
			r.pass(between)
		}
		if len(r.saved) == 0 {
			t.Errorf("seed %d: no snapshot was sent", seed)
		}
		for _, files := range r.saved {
			if step := fmt.Sprint(strings.Count(files["state"], ",")); files["model"] != step || files["state"] == "" {
				t.Errorf("seed %d: a snapshot has the model of step %q and the state of step %s", seed, files["model"], step)
			}
		}
	}
}

func TestAFileThatIsOverwrittenDuringItsUploadIsNotPassedOn(t *testing.T) {
	r := startRunning(t)
	r.put("model", "")
	must(t, os.Truncate(r.path("model"), copiedBytes+1))
	r.duringUpload = sync.OnceFunc(func() { r.put("model", "new") })
	r.pass(6 * time.Second)
	if r.uploads != 2 {
		t.Fatalf("there were %d uploads, want the broken one and the next", r.uploads)
	}
	r.wantSaved(map[string]string{"model": "new"})
}

func TestACheckpointThatIsDeletedOrTooLargeLeavesTheLastSnapshot(t *testing.T) {
	r := startRunning(t)
	r.plan.MaxBytes = 20
	r.put("config", "lr")
	r.put("a/model", "small")
	r.pass(5 * time.Second)
	must(t, os.RemoveAll(r.path("a")))
	r.pass(5 * time.Second)
	r.put("b/model", strings.Repeat("large", 10))
	r.put("b/state", "small")
	r.pass(5 * time.Second)
	r.wantSaved(map[string]string{"config": "lr", "a/model": "small"})
}

func TestSnapshotsHaveOnlyWhatKeepPicks(t *testing.T) {
	r := startRunning(t)
	r.plan.Patterns = []string{"out/**"}
	r.put("data/shard", "text")
	r.put("out/model", "weights")
	must(t, os.Symlink(r.path("out/model"), r.path("out/latest")))
	r.pass(3 * time.Second)
	r.wantSaved(map[string]string{"out/model": "weights", "out/latest": "model"})
}

func TestOnlyWhatTheServerLacksIsSentAgain(t *testing.T) {
	r := startRunning(t)
	r.put("same", "1")
	r.put("mapped", "2")
	r.pass(3 * time.Second)
	r.put("new", "3")
	r.pass(3 * time.Second)
	if r.uploads != 3 {
		t.Errorf("two snapshots took %d uploads, want 3", r.uploads)
	}

	clear(r.blobs) // as when the database is restored
	r.put("new", "4")
	r.pass(5 * time.Second)
	r.saved = r.saved[2:]
	r.wantSaved(map[string]string{"same": "1", "mapped": "2", "new": "4"})

	info, err := os.Stat(r.path("mapped"))
	must(t, err)
	r.put("mapped", "5")
	must(t, os.Chtimes(r.path("mapped"), time.Time{}, info.ModTime()))
	r.put("last", "6")
	changes := r.plan.Changes()
	defer changes.Close()
	changes.Upload(t.Context(), r.snapshots.Reusing(&r.server))
	if diff := cmp.Diff([]string{"new", "same"}, slices.Sorted(slices.Values(r.reused))); diff != "" {
		t.Errorf("the reused files differ (-want +got):\n%s", diff)
	}
	if diff := cmp.Diff([]string{"last", "mapped"}, slices.Sorted(maps.Keys(r.server.fresh))); diff != "" {
		t.Errorf("the files that were sent at the end differ (-want +got):\n%s", diff)
	}
}
