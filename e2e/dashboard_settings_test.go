package e2e

import (
	"encoding/pem"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"testing/iotest"

	"ringside/internal/testcluster"
)

func TestDashboardSettingsStoreWhatWasMeantAndSayWhatHappened(t *testing.T) {
	t.Parallel()
	b := needBrowser(t)
	objects := t.TempDir()
	c := testcluster.Start(t, inFolder(objects, testcluster.Options{Workers: 1}))
	c.Env = append(c.Env, "OBJECTS="+objects)
	wantPassed(t, b.start(c.Machine, "settings.js", c.URL))
}

func TestDashboardSignsInAndStreamsBehindATLSProxy(t *testing.T) {
	t.Parallel()
	b := needBrowser(t)
	m := testcluster.NewMachine(t)
	m.Env = append(m.Env, "RINGSIDE_ADMIN_TOKEN="+testcluster.AdminToken, "RINGSIDE_TOKEN="+testcluster.AdminToken)
	up := m.Start("up", "--workers", "1", "--listen", "127.0.0.1:0")
	link := up.Await(`Open (\S+)(/signin\S+)\n\n.*any number of times, for 12 hours`)

	proxy := startTLSProxy(t, testcluster.Must(url.Parse(link[1]))(t))
	ca := filepath.Join(m.Home, "proxy.pem")
	if err := os.WriteFile(ca, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: proxy.Certificate().Raw}), 0o600); err != nil {
		t.Fatal(err)
	}
	m.Env = append(m.Env, "NODE_EXTRA_CA_CERTS="+ca)
	wantPassed(t, b.start(m, "proxy.js", proxy.URL+link[2]))
}

// startTLSProxy serves HTTPS in front of a server, and breaks off every backup. It passes the browser's Host on
// until it gets POST /rewrite-host, and then sends the server's own, as nginx does by default.
func startTLSProxy(t *testing.T, server *url.URL) *httptest.Server {
	t.Helper()
	var rewritesHost atomic.Bool
	mux := http.NewServeMux()
	mux.HandleFunc("POST /rewrite-host", func(http.ResponseWriter, *http.Request) { rewritesHost.Store(true) })
	mux.Handle("/", &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(server)
			r.SetXForwarded()
			if !rewritesHost.Load() {
				r.Out.Host = r.In.Host
				r.Out.Header.Del("X-Forwarded-Host")
			}
		},
		ModifyResponse: func(response *http.Response) error {
			if response.Request.URL.Path == "/api/v1/backup" {
				response.Body = breakOff(response.Body, response.ContentLength/2)
			}
			return nil
		},
	})
	proxy := httptest.NewUnstartedServer(mux)
	proxy.EnableHTTP2 = true
	proxy.StartTLS()
	t.Cleanup(proxy.Close)
	return proxy
}

func breakOff(body io.ReadCloser, after int64) io.ReadCloser {
	return struct {
		io.Reader
		io.Closer
	}{io.MultiReader(io.LimitReader(body, after), iotest.ErrReader(io.ErrUnexpectedEOF)), body}
}
