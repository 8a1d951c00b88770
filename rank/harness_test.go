package rank

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"ringside/internal/testenv"
	"ringside/rank/collective"
	"ringside/rank/collective/collectivetest"
	"ringside/rank/device"
	"ringside/spec"
	"ringside/wire"
)

// backendVariable makes the test binary a rank, with the back end that it names.
const backendVariable = "RINGSIDE_TEST_BACKEND"

var backends = map[string]Backend{
	"cpu":   CPU,
	"panic": func(*wire.Job, collective.Rendezvous) (device.Device, collective.Transport, error) { panic("boom") },
	"error": func(*wire.Job, collective.Rendezvous) (device.Device, collective.Transport, error) {
		return nil, nil, errors.New(strings.Repeat("no luck ", wire.MaxEventBytes/4))
	},
	"late": func(*wire.Job, collective.Rendezvous) (device.Device, collective.Transport, error) {
		ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
		fmt.Println("failing")
		<-ctx.Done()
		stop() // returns once Main has been handed the signal too
		return nil, nil, &spec.Cause{Code: spec.CauseGPUECC}
	},
	"stuck": func(*wire.Job, collective.Rendezvous) (device.Device, collective.Transport, error) {
		fmt.Println("stuck")
		select {}
	},
}

func TestMain(m *testing.M) {
	if backend := backends[os.Getenv(backendVariable)]; backend != nil {
		os.Exit(Main(os.Args[1], backend))
	}
	os.Exit(m.Run())
}

// keys serves a rendezvous as the worker's socket does.
type keys struct{ collectivetest.Rendezvous }

func (k *keys) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	if r.Method == http.MethodPut {
		value, _ := io.ReadAll(r.Body)
		_ = k.Put(r.Context(), query.Get("key"), value)
		w.WriteHeader(http.StatusNoContent)
		return
	}
	// Waits end early, as they may, so that ranks have to ask again.
	ctx, cancel := context.WithTimeout(r.Context(), wire.MaxKeyWait/1000)
	defer cancel()
	count, _ := strconv.Atoi(query.Get("count"))
	values, err := k.Await(ctx, query.Get("prefix"), count)
	if err != nil {
		values, _ = k.Await(ctx, query.Get("prefix"), 0)
	}
	_ = json.NewEncoder(w).Encode(wire.Keys{Values: values})
}

// serve answers on a socket that then appears at path, however long that is.
func serve(t *testing.T, path string, handler http.Handler) {
	t.Helper()
	short, err := os.MkdirTemp("", "")
	if err != nil {
		t.Fatal(err)
	}
	defer os.RemoveAll(short)
	listener, err := net.Listen("unix", filepath.Join(short, "s"))
	if err != nil {
		t.Fatal(err)
	}
	if err := os.Rename(listener.Addr().String(), path); err != nil {
		t.Fatal(err)
	}
	server := &http.Server{Handler: handler}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { server.Close() })
}

// jobsFor makes a job for each rank of a spec, all with one worker's socket.
func jobsFor(t *testing.T, yaml string) []wire.Job {
	t.Helper()
	doc, err := spec.Parse([]byte(yaml))
	if err != nil {
		t.Fatal(err)
	}
	socket := filepath.Join(t.TempDir(), "socket")
	serve(t, socket, new(keys))
	jobs := make([]wire.Job, doc.Spec.Ranks())
	for rank := range jobs {
		jobs[rank] = wire.Job{
			Version: wire.JobVersion, Spec: doc.Spec, Device: spec.DeviceCPU, Rank: rank, Socket: socket, Address: "127.0.0.1",
			Node: fmt.Sprint("node-", rank/doc.Spec.RanksPerNode), Artifacts: t.TempDir(),
		}
	}
	return jobs
}

// process is a rank, with its job, log and events in one folder.
type process struct {
	*exec.Cmd
	t      *testing.T
	folder string
}

func start(t *testing.T, backend string, job any) *process {
	t.Helper()
	p := &process{t: t, folder: t.TempDir()}
	create := func(name string) *os.File {
		f, err := os.Create(filepath.Join(p.folder, name))
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { f.Close() })
		return f
	}
	jobFile, log := create("job"), create("log")
	p.Cmd = exec.Command(os.Args[0], jobFile.Name())
	p.Env = append(os.Environ(), backendVariable+"="+backend, "GORACE=atexit_sleep_ms=0")
	p.Stdout = log
	p.Stderr = log
	p.ExtraFiles = []*os.File{create("events")}
	if err := errors.Join(json.NewEncoder(jobFile).Encode(job), p.Start()); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = p.Process.Kill()
		_ = p.Wait()
	})
	return p
}

func startAll(t *testing.T, jobs []wire.Job) (ranks []*process) {
	for _, job := range jobs {
		ranks = append(ranks, start(t, "cpu", job))
	}
	return ranks
}

func (p *process) read(name string) string {
	data, err := os.ReadFile(filepath.Join(p.folder, name))
	if err != nil {
		p.t.Fatal(err)
	}
	return string(data)
}

func (p *process) await(name, text string) {
	p.t.Helper()
	testenv.Eventually(p.t, text+" in the rank's "+name, func() bool { return strings.Contains(p.read(name), text) })
}

// mustExit waits for the rank to end with code, and returns its cause, if it gave one.
func (p *process) mustExit(code int) spec.Cause {
	p.t.Helper()
	var cause *spec.Cause
	_ = p.Wait()
	if p.ProcessState.ExitCode() != code {
		p.t.Fatalf("the rank ended with %v, not code %d:\n%.4000s", p.ProcessState, code, p.read("log"))
	}
	for line := range strings.Lines(p.read("events")) {
		var event wire.Event
		if err := json.Unmarshal([]byte(line), &event); err != nil {
			p.t.Fatal(err)
		}
		cause = event.Cause
	}
	if (cause != nil) != (code == exitFailed) {
		p.t.Fatalf("exit code %d came with the cause %v", code, cause)
	}
	return *cmp.Or(cause, &spec.Cause{})
}
