package images

import (
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"ringside/internal/testenv"
	"ringside/internal/testenv/testregistry"
	"ringside/spec"
)

const imageBytes = 1000

// node is a cache whose images are files of imageBytes. The end-to-end tests have Apptainer convert them.
type node struct {
	*Cache
	t           *testing.T
	conversions atomic.Int32
	// proceed, unless it is nil, holds each conversion until it is closed.
	proceed chan struct{}
}

func newNode(t *testing.T, maxBytes int64) *node {
	n := &node{t: t}
	cache, err := Open(Config{Dir: t.TempDir(), MaxBytes: maxBytes, Convert: n.convert})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(cache.Close)
	n.Cache = cache
	return n
}

func (n *node) convert(ctx context.Context, _, sif, _ string) error {
	n.conversions.Add(1)
	if err := os.WriteFile(sif, make([]byte, imageBytes), 0o600); err != nil || n.proceed == nil {
		return err
	}
	select {
	case <-n.proceed:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// request is that of a new run, whose first digest holds.
func (n *node) request(image string) *Request {
	pinned := ""
	pin := func(_ context.Context, digest string) (string, error) {
		if pinned == "" {
			pinned = digest
		}
		return pinned, nil
	}
	return &Request{Image: image, User: "ann", Pin: pin, Link: filepath.Join(n.t.TempDir(), rand.Text()), Progress: &Progress{}}
}

// use places an image, and returns what ends its use.
func (n *node) use(r *Request) (release func()) {
	n.t.Helper()
	if err := n.Place(n.t.Context(), r); err != nil {
		n.t.Fatal(err)
	}
	return func() {
		os.Remove(r.Link)
		n.Trim()
	}
}

func (n *node) wantConversions(want int32, after string) {
	n.t.Helper()
	if got := n.conversions.Load(); got != want {
		n.t.Fatalf("%d pulls after %s, want %d", got, after, want)
	}
}

func (n *node) wantCause(r *Request, code, text string) {
	n.t.Helper()
	err := n.Place(n.t.Context(), r)
	cause, _ := errors.AsType[*spec.Cause](err)
	if cause == nil || cause.Code != code || cause.Advice == "" || !strings.Contains(cause.Evidence, text) {
		n.t.Errorf("got %v, want %s with %q and advice", err, code, text)
	}
	if _, err := os.Lstat(r.Link); err == nil {
		n.t.Errorf("the request that failed with %s has the image", code)
	}
}

func push(t *testing.T, registry *testregistry.Registry, name string) string {
	registry.Push(t, name, testregistry.Image{Files: map[string]string{"/name": name}})
	return spec.ImageScheme + registry.Host + "/" + name
}

func TestRunsShareOnePullWhichOutlastsTheRunThatBeganIt(t *testing.T) {
	t.Parallel()
	image := push(t, testregistry.Start(t), "app:v1")
	n := newNode(t, 0)
	n.proceed = make(chan struct{})
	first, second := n.request(image), n.request(image)
	ctx, cancel := context.WithCancel(t.Context())
	firstEnd, secondEnd := make(chan error), make(chan error)
	go func() { firstEnd <- n.Place(ctx, first) }()
	testenv.Eventually(t, "the pull has begun", func() bool { return n.conversions.Load() == 1 })
	go func() { secondEnd <- n.Place(t.Context(), second) }()
	testenv.Eventually(t, "the second run sees that pull's progress", func() bool {
		now := second.Progress.Now()
		return now != nil && now.Step == spec.PullConverting
	})
	cancel()
	if err := <-firstEnd; !errors.Is(err, context.Canceled) {
		t.Errorf("the cancelled run got %v", err)
	}
	close(n.proceed)
	if err := <-secondEnd; err != nil {
		t.Fatal(err)
	}
	n.use(n.request(image))
	n.wantConversions(1, "three runs")
}

func TestACancelledPullLeavesNoFile(t *testing.T) {
	t.Parallel()
	image := push(t, testregistry.Start(t), "app:v1")
	n := newNode(t, 0)
	n.proceed = make(chan struct{})
	ctx, cancel := context.WithCancel(t.Context())
	var pulling sync.WaitGroup
	pulling.Go(func() { _ = n.Place(ctx, n.request(image)) })
	testenv.Eventually(t, "the pull has begun", func() bool { return n.conversions.Load() == 1 })
	cancel()
	pulling.Wait()
	if left, _ := filepath.Glob(filepath.Join(n.Dir, "*", "*")); len(left) > 0 {
		t.Errorf("it left %v", left)
	}
	close(n.proceed)
	n.use(n.request(image))
	n.wantConversions(2, "a second try")
}

func TestTheCacheEvictsTheLeastRecentlyUsedImageThatIsNotInUse(t *testing.T) {
	t.Parallel()
	registry := testregistry.Start(t)
	held, old, recent, fresh := push(t, registry, "app:held"), push(t, registry, "app:old"), push(t, registry, "app:recent"), push(t, registry, "app:fresh")
	n := newNode(t, 3*imageBytes)
	n.use(n.request(held))
	for _, image := range []string{recent, old, recent, fresh} {
		n.use(n.request(image))()
	}
	n.wantConversions(4, "four images")
	n.use(n.request(recent))()
	n.wantConversions(4, "the image that was used again")
	n.use(n.request(old))()
	n.wantConversions(5, "the image that was evicted")

	// A new worker knows nothing of the runs, and has a bound that nothing fits.
	n.MaxBytes = 1
	n.Cache, _ = Open(n.Config)
	if kept, _ := filepath.Glob(n.path("*", imageFile)); len(kept) != 1 {
		t.Errorf("the cache keeps %v, want one image", kept)
	}
	n.use(n.request(held))
	n.wantConversions(5, "the image that is in use")
}

func TestACachedPrivateImageGoesOnlyToThoseWhomTheRegistryAdmits(t *testing.T) {
	t.Parallel()
	registry := testregistry.StartPrivate(t)
	image := push(t, registry, "app:v1")
	n := newNode(t, 0)
	owners := n.request(image)
	owners.Login = "\uFEFF" + testregistry.User + ":" + testregistry.Password + "\r\n"
	n.use(owners)()
	// These requests have the digest, as a restart does, so none needs the registry to resolve it.
	as := func(user, login string) *Request {
		r := n.request(image)
		r.Pin = owners.Pin
		r.User = user
		r.Login = login
		return r
	}
	n.wantCause(as("bob", ""), spec.CauseImageDenied, "wants a login")
	n.wantCause(as("bob", testregistry.User+":wrong"), spec.CauseImageDenied, "refused the login")
	n.wantCause(as("bob", "only-a-token"), spec.CauseBadInput, "USER:PASSWORD")
	n.use(as("cat", owners.Login))
	n.wantCause(as("cat", testregistry.User+":expired"), spec.CauseImageDenied, "refused the login")

	registry.Stop()
	n.use(as("ann", owners.Login))
	n.wantCause(as("bob", ""), spec.CauseRegistryUnreachable, "connection refused")
	n.wantCause(as("cat", ""), spec.CauseRegistryUnreachable, "connection refused")
	n.wantConversions(1, "all requests")
}

func TestAnIndexIsPinnedWholeAndAnotherArchitectureIsRefused(t *testing.T) {
	t.Parallel()
	registry := testregistry.Start(t)
	foreign := testregistry.Image{Architecture: "s390x"}
	index := registry.Push(t, "app:both", foreign, testregistry.Image{})
	registry.Push(t, "app:foreign", foreign)
	n := newNode(t, 0)
	r := n.request(spec.ImageScheme + registry.Host + "/app:both")
	n.use(r)
	if pinned, _ := r.Pin(t.Context(), ""); pinned != index {
		t.Errorf("pinned %s, want the index %s", pinned, index)
	}
	n.wantCause(n.request(spec.ImageScheme+registry.Host+"/app:foreign"), spec.CauseImageUnusable, "linux/s390x")
}

func TestASIFMustBeTheSameOnEveryNode(t *testing.T) {
	n := newNode(t, 0)
	path := filepath.Join(t.TempDir(), "app.sif")
	write := func(content string) {
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	n.wantCause(n.request(path), spec.CauseImageNotFound, "no such file")
	write("<html>a page that was saved by mistake, in place of an image</html>")
	n.wantCause(n.request(path), spec.CauseImageUnusable, "not a SIF")
	header := strings.Repeat(" ", sifMagicOffset) + sifMagic
	write(header + "one build")
	first := n.request(path)
	n.use(first)
	write(header + "another build")
	second := n.request(path)
	second.Pin = first.Pin
	n.wantCause(second, spec.CauseImageMismatch, "on another node")
}

type countingTransport struct{ requests int }

func (c *countingTransport) RoundTrip(*http.Request) (*http.Response, error) {
	c.requests++
	return nil, errors.New("nothing is sent")
}

func TestPlainHTTPGoesOnlyToLoopbackAndToRegistriesThatTheWorkerNames(t *testing.T) {
	for url, want := range map[string]int{
		"https://reg.test/v2/": 1, "http://127.0.0.1:5000/v2/": 1, "http://named.test:5000/v2/": 1,
		"http://reg.test/v2/": 0, "http://named.test:5001/v2/": 0, "http://localhost.test/v2/": 0,
	} {
		next := &countingTransport{}
		request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
		_, _ = tlsOnly{next, []string{"named.test:5000"}}.RoundTrip(request) //nolint:bodyclose // there is no response
		if next.requests != want {
			t.Errorf("%s: %d requests were passed on, want %d", url, next.requests, want)
		}
	}
}
