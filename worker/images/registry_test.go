package images

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"ringside/internal/testenv/testregistry"
	"ringside/spec"
)

func proxyTo(registry *testregistry.Registry) *httputil.ReverseProxy {
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: registry.Host})
	proxy.FlushInterval = -1
	proxy.ErrorLog = log.New(io.Discard, "", 0)
	return proxy
}

func imageAt(server *httptest.Server, name string) string {
	return spec.ImageScheme + server.Listener.Addr().String() + "/" + name
}

// tokenGate guards a registry as public ones are guarded. Each token is good for one request, so they expire during a pull.
type tokenGate struct {
	registry http.Handler
	tokens   sync.Map
}

func (g *tokenGate) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path == "/token" {
		g.issueToken(w, r)
		return
	}
	if _, valid := g.tokens.LoadAndDelete(r.Header.Get("Authorization")); !valid {
		w.Header().Set("WWW-Authenticate", fmt.Sprintf(`Bearer realm="https://%s/token",service="test"`, r.Host))
		w.WriteHeader(http.StatusUnauthorized)
		return
	}
	g.registry.ServeHTTP(w, r)
}

func (g *tokenGate) issueToken(w http.ResponseWriter, r *http.Request) {
	if user, password, _ := r.BasicAuth(); user != testregistry.User || password != testregistry.Password {
		http.Error(w, `{"errors": [{"code": "DENIED", "message": "bad password `+password+`"}]}`, http.StatusUnauthorized)
		return
	}
	token := rand.Text()
	g.tokens.Store("Bearer "+token, true)
	fmt.Fprintf(w, `{"token": %q}`, token)
}

func TestARegistryWithTLSAndBearerTokens(t *testing.T) {
	t.Parallel()
	registry := testregistry.Start(t)
	push(t, registry, "app:v1")
	server := httptest.NewUnstartedServer(&tokenGate{registry: proxyTo(registry)})
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	as := func(n *node, name, password string) *Request {
		r := n.request(imageAt(server, name))
		r.Login = testregistry.User + ":" + password
		return r
	}

	distrustful := newNode(t, 0)
	distrustful.wantCause(as(distrustful, "app:v1", testregistry.Password), spec.CauseRegistryUnreachable, "unknown authority")

	n := newNode(t, 0)
	n.transport.TLSClientConfig = &tls.Config{RootCAs: x509.NewCertPool()}
	n.transport.TLSClientConfig.RootCAs.AddCert(server.Certificate())
	n.use(as(n, "app:v1", testregistry.Password))
	n.wantConversions(1, "the right login")
	n.wantCause(n.request(imageAt(server, "app:v1")), spec.CauseImageDenied, "wants a login")
	n.wantCause(as(n, "app:v1", "hunter2"), spec.CauseImageDenied, "bad password [password]")
	n.wantCause(as(n, "app:v2", testregistry.Password), spec.CauseImageNotFound, "404")
}

// startBreaking serves a registry, and breaks the connection halfway through the answers that breaks picks.
func startBreaking(t *testing.T, registry *testregistry.Registry, breaks func(*http.Response) bool) *httptest.Server {
	proxy := proxyTo(registry)
	proxy.ModifyResponse = func(response *http.Response) error {
		if response.Request.Method != http.MethodGet || !breaks(response) {
			return nil
		}
		half := io.MultiReader(io.LimitReader(response.Body, response.ContentLength/2), iotest.ErrReader(io.ErrClosedPipe))
		response.Body = struct {
			io.Reader
			io.Closer
		}{half, response.Body}
		return nil
	}
	server := httptest.NewServer(proxy)
	t.Cleanup(server.Close)
	return server
}

func TestADownloadThatBreaksMidway(t *testing.T) {
	t.Parallel()
	registry := testregistry.Start(t)
	push(t, registry, "app:v1")
	isLayer := func(response *http.Response) bool { return response.ContentLength > 100_000 }

	t.Run("starts again", func(t *testing.T) {
		t.Parallel()
		var tries atomic.Int32
		server := startBreaking(t, registry, func(response *http.Response) bool { return isLayer(response) && tries.Add(1) == 1 })
		n := newNode(t, 0)
		n.use(n.request(imageAt(server, "app:v1")))
		if got := tries.Load(); got != 2 {
			t.Errorf("the layer was asked for %d times, want 2", got)
		}
	})
	for name, breaks := range map[string]func(*http.Response) bool{
		"a layer":      isLayer,
		"the manifest": func(response *http.Response) bool { return strings.Contains(response.Request.URL.Path, "/manifests/") },
	} {
		t.Run("is the registry's fault if "+name+" never arrives", func(t *testing.T) {
			t.Parallel()
			n := newNode(t, 0)
			n.wantCause(n.request(imageAt(startBreaking(t, registry, breaks), "app:v1")), spec.CauseRegistryUnreachable, "unexpected EOF")
			if left, _ := filepath.Glob(filepath.Join(n.Dir, "*", "*")); len(left) > 0 {
				t.Errorf("it left %v", left)
			}
		})
	}
}

func TestOnlySilenceEndsASlowDownload(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const sent = "slow"
		ours, theirs := net.Pipe()
		defer theirs.Close()
		go func() {
			for _, letter := range []byte(sent) {
				time.Sleep(maxSilence - time.Second)
				_, _ = theirs.Write([]byte{letter})
			}
		}()
		got, err := io.ReadAll(impatientConn{ours})
		if string(got) != sent || !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("got %q and %v, want %q and a timeout", got, err, sent)
		}
	})
}

func TestAFaultOfTheNodesFilesIsNotPutOnTheImage(t *testing.T) {
	t.Parallel()
	n := newNode(t, 0)
	r := n.request(push(t, testregistry.Start(t), "app:v1"))
	r.Link = filepath.Join(r.Link, "in-a-missing-folder")
	if err := n.Place(t.Context(), r); err == nil || errors.As(err, new(*spec.Cause)) {
		t.Errorf("got %v, want an error without a cause", err)
	}
}

func TestEachSpellingOfDockerHubIsOneRepository(t *testing.T) {
	for _, reference := range []string{"ubuntu", "ubuntu:22.04", "library/ubuntu", "docker.io/ubuntu"} {
		image, _ := spec.ParseImage(spec.ImageScheme + reference)
		source, err := (&Cache{}).openRepository(image, "") // which sends nothing
		if err != nil {
			t.Fatal(err)
		}
		if got, want := source.name(), "index.docker.io/library/ubuntu"; got != want {
			t.Errorf("%s is %s, want %s", reference, got, want)
		}
	}
}
