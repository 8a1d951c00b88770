package worker

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gorilla/websocket"

	"ringside/internal/testenv"
	"ringside/spec"
	"ringside/wire"
)

func TestAnAllocationThatAnOlderWorkerStartedKeepsAllItsFiles(t *testing.T) {
	n := startNode(t)
	kept := make(chan string, 8)
	n.mux.HandleFunc("PUT "+wire.AttemptPath("a")+wire.KeptPath, func(_ http.ResponseWriter, r *http.Request) { kept <- r.URL.Query().Get("name") })
	allocation := scripts("a", "echo ready; "+untilGo)
	allocation.RunKey = "run"
	n.assign(allocation)
	n.awaitLines("a", 0, 1)
	n.stop()
	if err := os.Remove(n.dir("a", planFile)); err != nil {
		t.Fatal(err)
	}
	n.touch("a", "go")
	n.start()
	n.awaitDone("a")
	if len(kept) != 1 || <-kept != "go" {
		t.Error("the work folder's one file was not uploaded")
	}
}

func TestAServerWithAFullDiskHasFilesHeld(t *testing.T) {
	n := startNode(t)
	n.mux.HandleFunc("PUT "+wire.AttemptPath("a")+"/", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusInsufficientStorage) })
	n.mux.HandleFunc("POST "+wire.AttemptPath("a")+wire.KeptPath, func(http.ResponseWriter, *http.Request) {})
	allocation := scripts("a", "echo 1 >$RINGSIDE_ARTIFACTS/out")
	allocation.RunKey = "run"
	status := n.run(allocation)
	if status.Cause != nil {
		t.Errorf("the allocation failed with %+v, though its file is held", status.Cause)
	}
	if status.Held == nil || status.Held.Files != 1 || !strings.Contains(status.Held.Reason, "507") {
		t.Errorf("the allocation holds %+v, want one file and the server's answer", status.Held)
	}
}

func TestAFrameThatTheWorkerCannotReadLeavesItConnected(t *testing.T) {
	n := startNode(t)
	n.awaitEmpty()
	n.mu.Lock()
	for _, frame := range []string{"{", `{"assignment": 7}`, `{"pad": "` + strings.Repeat("x", wire.MaxMessageBytes) + `"}`} {
		_ = n.conn.WriteMessage(websocket.TextMessage, []byte(frame))
	}
	n.mu.Unlock()
	wantExits(t, n.run(scripts("a", "true")), "0")
	if hellos := get(n.fakeServer, &n.hellos); len(hellos) != 1 {
		t.Errorf("the worker joined %d times", len(hellos))
	}
}

func TestSecretsCannotBlowUpASpec(t *testing.T) {
	allocation := scripts("a", "true")
	allocation.Spec.Env = map[string]string{"V": strings.Repeat(spec.SecretMask("BIG"), 100)}
	allocation.Masked = map[string]string{"BIG": strings.Repeat("s", 60_000)}
	wantCause(t, startNode(t).run(allocation).Cause, spec.CauseBadInput, "over the limit of 512K")
}

func TestAServerTooOldToSayWhereFilesAreHeldHasTheRunFail(t *testing.T) {
	n := startNode(t)
	n.mux.HandleFunc(wire.AttemptPath("a")+"/", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusInsufficientStorage) })
	wantCause(t, n.run(scripts("a", "echo 1 >$RINGSIDE_ARTIFACTS/out")).Cause, spec.CauseBadInput, "held/a")
}

func TestALinkInPlaceOfTheArtifactsFolderIsReported(t *testing.T) {
	status := startNode(t).run(scripts("a", "rmdir $RINGSIDE_ARTIFACTS; ln -s $PWD $RINGSIDE_ARTIFACTS"))
	if len(status.Warnings) != 1 {
		t.Fatalf("the allocation has the warnings %+v, want one", status.Warnings)
	}
	wantCause(t, &status.Warnings[0], spec.CauseBadInput, "replaced by a link")
}

func TestFilesThatCannotEvenBeHeldGoWithTheirRun(t *testing.T) {
	n := startNode(t)
	held := filepath.Join(filepath.Dir(filepath.Dir(n.dir("a"))), "held", "run")
	allocation := scripts("a", "truncate -s 5G model; mkdir -p "+filepath.Dir(held)+"; touch "+held)
	allocation.RunKey = "run"
	if status := n.run(allocation); status.Held == nil || status.Held.Path != n.dir("a") {
		t.Fatalf("the allocation holds %+v, want its own folder", status.Held)
	}
	if err := os.Remove(held); err != nil {
		t.Fatal(err)
	}
	n.mu.Lock()
	_ = n.conn.WriteJSON(wire.FromServer{Assignment: &wire.Assignment{Allocations: []wire.Allocation{}, Discard: []string{"run"}}})
	n.mu.Unlock()
	testenv.Eventually(t, "the folder is gone", func() bool {
		_, err := os.Stat(n.dir("a"))
		return err != nil
	})
}
