package objects

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"ringside/internal/testenv/tests3"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, location string) Store {
	t.Helper()
	s, err := Open(location)
	must(t, err)
	return s
}

// setAWS replaces the developer's AWS settings with the given ones.
func setAWS(t *testing.T, entries ...string) {
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "AWS_") {
			t.Setenv(name, "")
		}
	}
	t.Setenv("HOME", t.TempDir())
	for _, entry := range entries {
		name, value, _ := strings.Cut(entry, "=")
		t.Setenv(name, value)
	}
}

// checkContract tests what every store has to do.
func checkContract(t *testing.T, s Store) {
	ctx := t.Context()
	must(t, s.Prepare(ctx, "top"))
	for _, key := range []string{"top/1/a", "top/1/deep/b", "top/10/a", "top/c", "top/d"} {
		must(t, s.Put(ctx, key, []byte("0123456789")))
	}
	for _, read := range []struct {
		offset, size int64
		want         string
	}{{0, 10, "0123456789"}, {0, 1, "0"}, {3, 4, "3456"}, {8, 5, "89"}, {20, 5, ""}} {
		got, err := s.Read(ctx, "top/c", read.offset, read.size)
		if err != nil || string(got) != read.want {
			t.Errorf("%d bytes from %d: got %q (%v), want %q", read.size, read.offset, got, err, read.want)
		}
	}

	must(t, s.Delete(ctx, []string{"top/1/", "top/c", "top/never", "top/nothing/"}))
	for key, want := range map[string]error{"top/1/a": ErrMissing, "top/1/deep/b": ErrMissing, "top/c": ErrMissing, "top/10/a": nil, "top/d": nil} {
		if _, err := s.Read(ctx, key, 0, 1); !errors.Is(err, want) {
			t.Errorf("reading %s after the deletion gave %v, want %v", key, err, want)
		}
	}
}

func TestAFolderStoresReadsAndDeletes(t *testing.T) {
	checkContract(t, open(t, "file://"+t.TempDir()+"/new%20folder"))
}

func TestAFolderThatIsNotMountedIsNotFilled(t *testing.T) {
	dir := t.TempDir()
	s := open(t, "file://"+dir)
	must(t, s.Prepare(t.Context(), "top"))
	must(t, os.Remove(filepath.Join(dir, "top")))
	if err := s.Put(t.Context(), "top/runs/a", []byte("a")); err == nil {
		t.Error("a put into the empty mount point succeeded")
	}
	if err := s.Delete(t.Context(), []string{"top/runs/"}); err == nil {
		t.Error("a deletion in the empty mount point counted as done")
	}
}

func TestABucket(t *testing.T) {
	server := tests3.Start(t)
	setAWS(t, append(tests3.Env(), "AWS_ENDPOINT_URL="+server.Endpoint())...)
	s := open(t, "s3://ringside/some/prefix/")

	t.Run("stores, reads and deletes", func(t *testing.T) {
		checkContract(t, s)
		got := server.Keys(t, "some/prefix")
		if want := []string{"top/10/a", "top/d"}; !slices.Equal(got, want) {
			t.Errorf("the prefix has %v, want %v", got, want)
		}
	})
	t.Run("deletes more than a page", func(t *testing.T) {
		var puts errgroup.Group
		puts.SetLimit(8)
		for i := range keysPerPage + 5 {
			puts.Go(func() error { return s.Put(t.Context(), fmt.Sprint("many/", i), nil) })
		}
		must(t, puts.Wait())
		must(t, s.Delete(t.Context(), []string{"many/"}))
		if left := server.Keys(t, "some/prefix/many"); len(left) > 0 {
			t.Errorf("%d objects are left", len(left))
		}
	})
	t.Run("does not take a refusal for a missing object", func(t *testing.T) {
		t.Setenv("AWS_SECRET_ACCESS_KEY", "wrong")
		_, err := open(t, server.URL("some/prefix")).Read(t.Context(), "top/d", 0, 1)
		if err == nil || !strings.Contains(err.Error(), "signature") {
			t.Errorf("got %v, want a complaint about the signature", err)
		}
	})
	t.Run("reports an outage", func(t *testing.T) {
		server.Kill()
		if _, err := s.Read(t.Context(), "top/d", 0, 1); err == nil || errors.Is(err, ErrMissing) {
			t.Errorf("a read gave %v", err)
		}
		for _, key := range []string{"top/d", "top/"} {
			if err := s.Delete(t.Context(), []string{key}); err == nil {
				t.Errorf("the deletion of %s counted as done", key)
			}
		}
	})
}

func TestABadLocationIsRefusedWithTheWayOut(t *testing.T) {
	setAWS(t, "AWS_ENDPOINT_URL=http://127.0.0.1:1")
	for location, want := range map[string]string{
		"/var/objects":                      "file:///DIR or s3://BUCKET/PREFIX",
		"gs://bucket":                       "file:///DIR or s3://BUCKET/PREFIX",
		"file://var/objects":                "absolute path",
		"file:objects":                      "absolute path",
		"file:///objects?sync=no":           "no options",
		"file:///a#b":                       "%23",
		"s3:///prefix":                      "use s3://BUCKET/PREFIX",
		"s3://key:hunter2@bucket":           "no credentials in its URL",
		"s3://key:hunter2@bucket/%zz":       "is not a URL",
		"s3://bucket?endpont=x":             `unknown option "endpont"`,
		"s3://bucket?endpoint=127.0.0.1:90": "http://HOST:PORT",
		"s3://bucket?credentials=keys":      "credentials=role",
		"s3://bucket":                       "AWS_ACCESS_KEY_ID",
	} {
		_, err := Open(location)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, want %q and no secret", location, err, want)
		}
	}
}

func TestARoleIsUsedOnlyWhenAskedFor(t *testing.T) {
	// One stand-in is both the container's source of credentials and S3.
	signatures := make(chan string, 1)
	standIn := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/role" {
			fmt.Fprint(w, `{"AccessKeyId": "key-of-the-role", "SecretAccessKey": "secret", "Expiration": "2999-01-01T00:00:00Z"}`)
			return
		}
		signatures <- r.Header.Get("Authorization")
	}))
	defer standIn.Close()
	setAWS(t, "AWS_ENDPOINT_URL="+standIn.URL, "AWS_REGION=eu-west-9", "AWS_CONTAINER_CREDENTIALS_FULL_URI="+standIn.URL+"/role")

	if _, err := Open("s3://bucket"); err == nil {
		t.Error("the role was used without credentials=role")
	}
	must(t, open(t, "s3://bucket?credentials=role").Put(t.Context(), "a", []byte("a")))
	if got := <-signatures; !strings.Contains(got, "key-of-the-role/") || !strings.Contains(got, "/eu-west-9/") {
		t.Errorf("the request was signed as %s, want the role's key and AWS_REGION", got)
	}
}
