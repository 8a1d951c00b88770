package uplink

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"ringside/wire"
)

// startRelay returns the URL of a relay for attempt "a", in front of a server with this handler.
func startRelay(t *testing.T, handler http.HandlerFunc) string {
	t.Helper()
	backend := httptest.NewServer(handler)
	t.Cleanup(backend.Close)
	server, err := New(backend.URL, "worker-token", nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(server.Close)
	server.Identify("node-1", "id")
	relay := httptest.NewServer(server.Relay("a"))
	t.Cleanup(relay.Close)
	return relay.URL
}

type result struct {
	status int
	header http.Header
	body   []byte
}

func call(t *testing.T, method, address string, header http.Header, body []byte) (result, error) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, address, bytes.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	request.Header = header
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return result{}, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	return result{response.StatusCode, response.Header, answer}, err
}

func TestRelayAddsTheTokenAndPassesOnlyTheHeadersOfAFile(t *testing.T) {
	t.Parallel()
	received := make(chan *http.Request, 1)
	relay := startRelay(t, func(w http.ResponseWriter, r *http.Request) {
		received <- r
		w.Header().Set("Content-Range", "bytes 2-3/4")
		w.Header().Set("Set-Cookie", "session=1")
		w.WriteHeader(http.StatusPartialContent)
	})
	header := http.Header{"Range": {"bytes=2-"}, "Cookie": {"mine=1"}}
	got, err := call(t, http.MethodGet, relay+"/checkpoint/file?name=a+b", header, nil)
	if err != nil || got.status != http.StatusPartialContent {
		t.Fatalf("got status %d and error %v, want 206", got.status, err)
	}
	request := <-received
	for _, c := range []struct{ what, got, want string }{
		{"the address", request.RequestURI, wire.AttemptPath("a") + "/checkpoint/file?name=a+b"},
		{"Authorization", request.Header.Get("Authorization"), "Bearer worker-token"},
		{wire.WorkerHeader, request.Header.Get(wire.WorkerHeader), "node-1/id"},
		{"Range", request.Header.Get("Range"), "bytes=2-"},
		{"Cookie", request.Header.Get("Cookie"), ""},
		{"Content-Range", got.header.Get("Content-Range"), "bytes 2-3/4"},
		{"Set-Cookie", got.header.Get("Set-Cookie"), ""},
	} {
		if c.got != c.want {
			t.Errorf("%s is %q, want %q", c.what, c.got, c.want)
		}
	}
}

func TestRelayDeliversALargeUploadOrItsRefusal(t *testing.T) {
	t.Parallel()
	file := bytes.Repeat([]byte("weights "), 1<<20)
	relay := startRelay(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Get("name") == "late" {
			w.WriteHeader(http.StatusConflict)
			return
		}
		if body, _ := io.ReadAll(r.Body); !bytes.Equal(body, file) {
			t.Errorf("the server got %d bytes, want the file's %d", len(body), len(file))
		}
		w.WriteHeader(http.StatusNoContent)
	})
	for name, want := range map[string]int{"model": http.StatusNoContent, "late": http.StatusConflict} {
		got, err := call(t, http.MethodPut, relay+"/checkpoint?name="+name, http.Header{}, file)
		if err != nil || got.status != want {
			t.Errorf("%s: got status %d and error %v, want %d", name, got.status, err, want)
		}
	}
}

func TestRelayNeverPassesOffAPartOfAResponseAsTheWhole(t *testing.T) {
	t.Parallel()
	relay := startRelay(t, func(w http.ResponseWriter, _ *http.Request) {
		_, _ = w.Write(make([]byte, 64<<10))
		panic(http.ErrAbortHandler)
	})
	if got, err := call(t, http.MethodGet, relay+"/checkpoint/file", http.Header{}, nil); err == nil {
		t.Errorf("a file that broke off gave status %d and %d bytes, want an error", got.status, len(got.body))
	}
	if got, err := call(t, http.MethodGet, relay+"/keys", http.Header{}, nil); got.status != http.StatusBadGateway {
		t.Errorf("keys that broke off gave status %d and error %v, want 502", got.status, err)
	}
}
