package worker

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"

	"ringside/internal/testenv"
	"ringside/spec"
	"ringside/wire"
	"ringside/worker/proc"
)

func ref(content string) spec.Path {
	return spec.Path(fmt.Sprintf("%s%x", spec.BlobPrefix, sha256.Sum256([]byte(content))))
}

func training(id string, init spec.Path) wire.Allocation {
	allocation := builtIn(id, "true")
	allocation.Spec.Kind = spec.KindTrain
	allocation.Spec.Train = &spec.Train{Init: init}
	return allocation
}

func TestInputsAreVerifiedAndFetchedOnce(t *testing.T) {
	n := startNode(t)
	var downloads atomic.Int32
	n.mux.HandleFunc("GET "+wire.BlobPath+string(ref("weights")), func(w http.ResponseWriter, _ *http.Request) {
		switch downloads.Add(1) {
		case 1:
			w.WriteHeader(http.StatusBadGateway)
		case 2:
			fmt.Fprint(w, "damaged on the way")
		default:
			fmt.Fprint(w, "weights")
		}
	})
	for _, id := range []string{"a", "b"} {
		wantExits(t, n.run(training(id, ref("weights"))), "0")
		job := n.job(id)
		if got, err := os.ReadFile(job.File(ref("weights"))); string(got) != "weights" {
			t.Errorf("the input of %s is %q (%v), want weights", id, got, err)
		}
		if got := downloads.Load(); got != 3 {
			t.Errorf("after %s there were %d downloads, want 3", id, got)
		}
	}
	status := n.run(training("c", ref("unknown")))
	wantExits(t, status)
	wantCause(t, status.Cause, spec.CauseMissingPath, "404")
}

func TestStopInterruptsADownload(t *testing.T) {
	n := startNode(t)
	asked := make(chan struct{})
	n.mux.HandleFunc(wire.BlobPath, func(_ http.ResponseWriter, r *http.Request) {
		close(asked)
		<-r.Context().Done()
	})
	n.assign(training("a", ref("slow")))
	<-asked
	if status := n.run(stopped(training("a", ref("slow")))); status.Cause != nil || len(status.Processes) > 0 {
		t.Errorf("got %+v", status)
	}
}

func TestArtifactsAreStoredBeforeDoneOrHeld(t *testing.T) {
	testenv.NeedTool(t, "truncate")
	n := startNode(t)
	var mu sync.Mutex
	stored := map[string]string{}
	tries := 0
	n.mux.HandleFunc("PUT "+wire.AttemptPath("a")+wire.ArtifactsPath, func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		name := r.URL.Query().Get("name")
		tries++
		if tries == 1 {
			panic(http.ErrAbortHandler)
		}
		if name == "refused" {
			http.Error(w, `{"detail": "over the quota"}`, http.StatusRequestEntityTooLarge)
			return
		}
		body, _ := io.ReadAll(r.Body)
		stored[r.URL.Query().Get("node")+":"+name] = string(body)
		w.WriteHeader(http.StatusNoContent)
	})
	allocation := scripts("a", `mkdir outside; echo private >outside/file; cd "$RINGSIDE_ARTIFACTS"
		mkdir sub; echo deep >'sub/a b&c'; touch empty; mkfifo pipe; ln -s ../work/outside folder; ln -s ../work/outside/file link
		truncate -s 5G huge; truncate -s 8M refused`)
	allocation.RunKey = "run"
	allocation.Spec.Keep = []string{}
	status := n.run(allocation)
	if held := status.Held; status.Cause != nil || held == nil || held.Files != 2 || held.Bytes != 5<<30+8<<20 {
		t.Fatalf("the allocation has the cause %v and holds %+v, want none and the two large files", status.Cause, held)
	}
	if _, err := os.Stat(filepath.Join(status.Held.Path, "attempt-1/artifacts/refused")); err != nil {
		t.Error(err)
	}
	mu.Lock()
	defer mu.Unlock()
	if diff := cmp.Diff(map[string]string{"node-1:empty": "", "node-1:sub/a b&c": "deep\n"}, stored); diff != "" {
		t.Error(diff)
	}
}

func TestRankGetsItsJobAndARelayToItsOwnKeys(t *testing.T) {
	n := startNode(t)
	n.mux.HandleFunc(wire.AttemptPath("a")+"/", func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		switch r.URL.Query().Get("key") {
		case "ended":
			w.WriteHeader(http.StatusConflict)
		case "cut":
			panic(http.ErrAbortHandler)
		default:
			fmt.Fprintf(w, "%s %s %s", r.Method, r.URL.RawQuery, body)
		}
	})
	allocation := builtIn("a", untilGo)
	allocation.Processes[0].Rank = 5
	allocation.Processes[0].LocalRank = 1
	n.assign(allocation)
	job := n.job("a")
	want := wire.Job{
		Version: wire.JobVersion, RunID: "run-a", Attempt: 1, Spec: allocation.Spec, Device: spec.DeviceCPU, Rank: 5, LocalRank: 1,
		Node: "node-1", Address: "127.0.0.1", Socket: n.dir("a", relaySocket), Artifacts: n.dir("a", artifactsFolder),
	}
	if diff := cmp.Diff(want, job); diff != "" {
		t.Error(diff)
	}
	if info, err := os.Stat(job.Socket); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the socket is %v (%v)", info, err)
	}

	client := http.Client{Transport: &http.Transport{
		DisableKeepAlives: true,
		DialContext:       func(context.Context, string, string) (net.Conn, error) { return proc.Dial(job.Socket) },
	}}
	check := func(method, path, body, want string) {
		t.Helper()
		request, _ := http.NewRequest(method, "http://worker"+path, strings.NewReader(body))
		response, err := client.Do(request)
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		answer, _ := io.ReadAll(response.Body)
		if got := fmt.Sprintf("%d %s", response.StatusCode, answer); !strings.HasPrefix(got, want) {
			t.Errorf("%s %s gave %q; want %q", method, path, got, want)
		}
	}
	check(http.MethodPut, "/keys?key=k", "value", "200 PUT key=k value")
	check(http.MethodPut, "/keys?key=ended", "", "409")
	check(http.MethodPut, "/keys?key=cut", "", "502")
	check(http.MethodPut, "/keys?key=k", strings.Repeat("v", wire.MaxValueBytes+1), "413")
	check(http.MethodPut, "/artifacts?name=x", "", "404")
	n.stop()
	n.start()
	n.await("a", "is adopted", isListed)
	testenv.Eventually(t, "the socket is back", func() bool { // its file comes a moment before it listens
		conn, err := proc.Dial(job.Socket)
		return err == nil && conn.Close() == nil
	})
	check(http.MethodGet, "/keys?count=2&prefix=p", "", "200 GET count=2&prefix=p")
	set(n.fakeServer, &n.away, true)
	check(http.MethodGet, "/keys", "", "503")
}
