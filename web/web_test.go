package web_test

import (
	"bytes"
	"compress/gzip"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"

	"ringside/web"
)

// request takes its headers as pairs of name and value.
func request(method, target string, headers ...string) *httptest.ResponseRecorder {
	r := httptest.NewRequest(method, target, nil)
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	w := httptest.NewRecorder()
	web.Handler().ServeHTTP(w, r)
	return w
}

func get(target string, headers ...string) *httptest.ResponseRecorder {
	return request(http.MethodGet, target, headers...)
}

// linked lists the URLs that the index loads.
func linked(t *testing.T) []string {
	t.Helper()
	var urls []string
	for _, m := range regexp.MustCompile(`(?:src|href)="([^"]+)"`).FindAllStringSubmatch(get("/").Body.String(), -1) {
		urls = append(urls, m[1])
	}
	if len(urls) == 0 {
		t.Fatal("the index loads nothing")
	}
	return urls
}

func TestEveryPageGetsTheIndex(t *testing.T) {
	index := get("/index.html").Body.String()
	if !strings.Contains(index, "<title>Ringside</title>") {
		t.Fatalf("the index is %q", index)
	}
	for _, page := range []string{"/", "/?signin=expired", "/nodes", "/nodes/", "/runs/abc", "/nodes/gpu-1.example.com"} {
		w := get(page)
		if w.Code != http.StatusOK || w.Body.String() != index {
			t.Errorf("%s: status %d, body %.60q", page, w.Code, w.Body)
		}
		if got := w.Header().Get("Cache-Control"); got != "no-cache" {
			t.Errorf("%s: Cache-Control is %q, so an upgrade would not be seen", page, got)
		}
	}
}

func TestMissingFileIsNotFoundAndNotCached(t *testing.T) {
	for _, name := range []string{"/assets/index-gone.js", "/assets/a/b", "/favicon.ico", "/web.go", "/assets/../package.json"} {
		if w := get(name); w.Code != http.StatusNotFound || w.Header().Get("Cache-Control") != "" {
			t.Errorf("%s: status %d, headers %v", name, w.Code, w.Header())
		}
	}
}

func TestOnlyHashedFilesAreImmutable(t *testing.T) {
	for _, url := range linked(t) {
		w := get(url)
		kind := w.Header().Get("Content-Type")
		if w.Code != http.StatusOK || kind == "" || strings.HasPrefix(kind, "text/html") {
			t.Errorf("%s: status %d, type %q", url, w.Code, kind)
		}
		caching := w.Header().Get("Cache-Control")
		if strings.Contains(caching, "immutable") != strings.HasPrefix(url, "/assets/") {
			t.Errorf("%s: Cache-Control is %q", url, caching)
		}
	}
}

func TestGzipIsSentOnlyToThoseWhoTakeIt(t *testing.T) {
	plain := get("/").Body.Bytes()
	for accept, want := range map[string]bool{
		"": false, "br": false, "gzip;q=0": false, "br, gzip; q=0.0": false,
		"gzip": true, "deflate, GZIP;q=0.5": true, "gzip, deflate, br, zstd": true,
	} {
		w := get("/", "Accept-Encoding", accept)
		if got := w.Header().Get("Content-Encoding") == "gzip"; got != want || w.Header().Get("Vary") != "Accept-Encoding" {
			t.Fatalf("Accept-Encoding %q: headers %v", accept, w.Header())
		}
		var body io.Reader = w.Body
		if want {
			unzipped, err := gzip.NewReader(body)
			if err != nil {
				t.Fatal(err)
			}
			body = unzipped
		}
		if got, err := io.ReadAll(body); err != nil || !bytes.Equal(got, plain) {
			t.Errorf("Accept-Encoding %q: body %.60q, error %v", accept, got, err)
		}
	}
}

func TestUnchangedIndexIsNotSentAgain(t *testing.T) {
	etag := get("/").Header().Get("ETag")
	if w := get("/nodes", "If-None-Match", etag); w.Code != http.StatusNotModified {
		t.Errorf("status %d for the same encoding", w.Code)
	}
	if w := get("/nodes", "If-None-Match", etag, "Accept-Encoding", "gzip"); w.Code != http.StatusOK {
		t.Errorf("status %d for another encoding", w.Code)
	}
}

func TestPolicyNamesNoSourceButTheOrigin(t *testing.T) {
	policy := get("/").Header().Get("Content-Security-Policy")
	for _, want := range []string{"default-src 'none'", "connect-src 'self'", "frame-ancestors 'none'"} {
		if !strings.Contains(policy, want) {
			t.Errorf("%q lacks %q", policy, want)
		}
	}
	for directive := range strings.SplitSeq(policy, ";") {
		for _, source := range strings.Fields(directive)[1:] {
			if source != "'self'" && source != "'none'" {
				t.Errorf("%q allows %s", directive, source)
			}
		}
	}
}

func TestFirstLoadIsLocalAndUnder300kB(t *testing.T) {
	total := 0
	for _, url := range append(linked(t), "/") {
		if !strings.HasPrefix(url, "/") || strings.HasPrefix(url, "//") {
			t.Fatalf("the index loads %s from elsewhere", url)
		}
		total += get(url, "Accept-Encoding", "gzip").Body.Len()
	}
	if total > 300_000 {
		t.Errorf("the first load is %d bytes", total)
	}
}

func TestOnlyReadsAreAllowed(t *testing.T) {
	if w := request(http.MethodPost, "/runs"); w.Code != http.StatusMethodNotAllowed || w.Header().Get("Allow") != "GET, HEAD" {
		t.Errorf("POST: status %d, headers %v", w.Code, w.Header())
	}
	if w := request(http.MethodHead, "/"); w.Code != http.StatusOK || w.Body.Len() != 0 {
		t.Errorf("HEAD: status %d, %d bytes", w.Code, w.Body.Len())
	}
}
