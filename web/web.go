// Package web serves the dashboard. Its source is in src; its build is
// committed in dist and embedded, so that building Ringside needs no Node.js.
package web

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"embed"
	"fmt"
	"io/fs"
	"mime"
	"net/http"
	"path"
	"strconv"
	"strings"
	"sync"
	"time"
)

//go:embed dist
var dist embed.FS

// policy lets a page load and call its own origin and nothing else. In
// connect-src, 'self' includes that origin's websockets.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; " +
	"connect-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"

// hashedDir holds the files whose names change with their content.
const hashedDir = "assets/"

// Handler serves the dashboard's files, and its index for the URL of any page.
func Handler() http.Handler { return http.HandlerFunc(serve) }

func serve(w http.ResponseWriter, r *http.Request) {
	h := w.Header()
	h.Set("Content-Security-Policy", policy)
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Referrer-Policy", "same-origin")
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		h.Set("Allow", "GET, HEAD")
		http.Error(w, "the dashboard takes only GET and HEAD; the API is under /api/v1", http.StatusMethodNotAllowed)
		return
	}

	name := strings.TrimPrefix(path.Clean("/"+r.URL.Path), "/")
	if files()[name] == nil && isPage(name) {
		name = "index.html"
	}
	f := files()[name]
	if f == nil {
		http.Error(w, "the dashboard has no such file; reload the page", http.StatusNotFound)
		return
	}

	h.Set("Cache-Control", "no-cache")
	if strings.HasPrefix(name, hashedDir) {
		h.Set("Cache-Control", "public, max-age=31536000, immutable")
	}
	h.Set("Content-Type", mime.TypeByExtension(path.Ext(name)))
	h.Add("Vary", "Accept-Encoding")
	body := f.plain
	if acceptsGzip(r.Header.Get("Accept-Encoding")) {
		h.Set("Content-Encoding", "gzip")
		body = f.gzipped
	}
	h.Set("ETag", body.etag)
	http.ServeContent(w, r, name, time.Time{}, bytes.NewReader(body.data))
}

// isPage tells a page's URL from a file's. A dot marks a file only at the top
// level, because a page below it may be named after a host.
func isPage(name string) bool {
	if strings.HasPrefix(name, hashedDir) {
		return false
	}
	return strings.Contains(name, "/") || path.Ext(name) == ""
}

func acceptsGzip(header string) bool {
	for coding := range strings.SplitSeq(header, ",") {
		name, params, err := mime.ParseMediaType(coding)
		if err != nil || name != "gzip" {
			continue
		}
		weight, err := strconv.ParseFloat(params["q"], 64)
		if err != nil {
			return true // No weight means 1.
		}
		return weight > 0
	}
	return false
}

type file struct{ plain, gzipped encoding }

type encoding struct {
	data []byte
	etag string
}

func tagged(data []byte) encoding {
	sum := sha256.Sum256(data)
	return encoding{data, fmt.Sprintf(`"%x"`, sum[:12])}
}

// files compresses the build on the first request, so that commands which
// serve nothing never pay for it.
var files = sync.OnceValue(func() map[string]*file {
	byName := map[string]*file{}
	err := fs.WalkDir(dist, "dist", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := dist.ReadFile(name)
		if err != nil {
			return err
		}
		var packed bytes.Buffer
		zw := gzip.NewWriter(&packed)
		if _, err := zw.Write(data); err != nil {
			return err
		}
		if err := zw.Close(); err != nil {
			return err
		}
		byName[strings.TrimPrefix(name, "dist/")] = &file{tagged(data), tagged(packed.Bytes())}
		return nil
	})
	if err != nil {
		panic(fmt.Errorf("read the embedded dashboard: %w", err)) // It only copies memory, so it cannot fail.
	}
	return byName
})
