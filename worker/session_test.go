package worker

import (
	"crypto/tls"
	"crypto/x509"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"ringside/internal/testenv"
	"ringside/spec"
	"ringside/wire"
)

func TestHelloDescribesTheNodeAndKeepsItsID(t *testing.T) {
	n := newNode(t)
	n.config.Version = "1.2.3"
	n.config.Labels = map[string]string{"rack": "a", "instance_type": "mine"}
	n.start()
	n.awaitEmpty()
	n.stop()
	n.config.Advertise = "node-1.example"
	n.start()
	n.awaitEmpty()

	hellos := get(n.fakeServer, &n.hellos)
	first := hellos[0]
	second := hellos[1]
	if first.WorkerID == "" {
		t.Error("the hello has no worker id")
	}
	for _, field := range []struct {
		name      string
		got, want any
	}{
		{"the protocol", first.Protocol, wire.Version},
		{"the name", first.Name, "node-1"},
		{"the version", first.Version, "1.2.3"},
		{"the address", first.Address, "127.0.0.1"},
		{"the device", first.Device, spec.DeviceCPU},
		{"the number of slots", first.Slots, 4},
		{"the label rack", first.Labels["rack"], "a"},
		{"the label instance_type", first.Labels["instance_type"], "mine"},
		{"the id after a restart", second.WorkerID, first.WorkerID},
		{"the advertised address", second.Address, "node-1.example"},
	} {
		if field.got != field.want {
			t.Errorf("%s is %v, want %v", field.name, field.got, field.want)
		}
	}
}

func TestRunFailsOnWhatRetryingCannotFix(t *testing.T) {
	for want, change := range map[string]func(*node){
		"the name is taken":   func(n *node) { n.refusal = "the name is taken" },
		"unknown token":       func(n *node) { n.config.Token = "wrong" },
		"needs a token":       func(n *node) { n.config.Token = "" },
		"is not a URL":        func(n *node) { n.config.Server = strings.TrimPrefix(n.url, "http://") },
		"cannot be a node's":  func(n *node) { n.config.Name = "a b" },
		"cannot have -1":      func(n *node) { n.config.Slots = -1 },
		"not on this machine": func(n *node) { n.config.GPUs = []int{0} },
		"open the program":    func(n *node) { n.config.Executable = filepath.Join(n.config.DataDir, "absent") },
		"another worker is using": func(n *node) {
			n.start()
			n.awaitEmpty()
		},
		"a newer ringside": func(n *node) {
			_ = os.MkdirAll(n.dir("a"), 0o700)
			_ = os.WriteFile(n.dir("a", "journal"), []byte(`{"header": {"version": 99}}`), 0o600)
		},
	} {
		t.Run(want, func(t *testing.T) {
			n := newNode(t)
			change(n)
			if err := Run(t.Context(), n.config); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want an error with %q", err, want)
			}
		})
	}
}

func TestServerIsVerifiedOverTLS(t *testing.T) {
	n := newNode(t)
	secure := httptest.NewUnstartedServer(n.mux)
	secure.Config.ErrorLog = log.New(io.Discard, "", 0)
	secure.StartTLS()
	defer secure.Close()
	n.config.Server = secure.URL
	if err := Run(t.Context(), n.config); err == nil || !strings.Contains(err.Error(), "--ca") {
		t.Errorf("with an unknown CA, got %v", err)
	}
	n.config.TLS = &tls.Config{RootCAs: x509.NewCertPool()}
	n.config.TLS.RootCAs.AddCert(secure.Certificate())
	n.start()
	wantExits(t, n.run(scripts("a", "true")), "0")
	n.stop()
	n.config.Server = n.url
}

func TestWorkerSendsHeartbeatsAndLeavesASilentServer(t *testing.T) {
	n := newNode(t)
	n.heartbeat = 10 * time.Millisecond
	n.start()
	testenv.Eventually(t, "it has sent heartbeats and dialled again", func() bool {
		return get(n.fakeServer, &n.beats) > 0 && len(get(n.fakeServer, &n.hellos)) > 1
	})
	set(n.fakeServer, &n.heartbeat, time.Minute)
}

func TestAllocationWithAnUnsafeIDIsIgnored(t *testing.T) {
	n := startNode(t)
	n.assign(scripts("..", "true"), scripts("", "true"), scripts("x/y", "true"), scripts("a", "true"))
	n.awaitDone("a")
	if report := get(n.fakeServer, &n.report); len(report.Allocations) != 1 {
		t.Errorf("the worker holds %+v", report.Allocations)
	}
}
