package images

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"ringside/spec"
)

const (
	dialTimeout = 15 * time.Second
	// maxSilence is the only limit on a download, so a slow one goes on for as long as bytes arrive.
	maxSilence = 2 * time.Minute
)

// repository is one user's access to one repository. The worker's own Docker and Apptainer logins are never used.
type repository struct {
	reference name.Reference
	login     authn.Authenticator
	transport http.RoundTripper
}

func (c *Cache) openRepository(image spec.Image, login string) (*repository, error) {
	var options []name.Option
	if allowsPlainHTTP(c.PlainHTTP, image.Registry) {
		options = append(options, name.Insecure)
	}
	parsed, err := name.ParseReference(image.Reference, options...)
	if err != nil {
		return nil, err
	}
	r := &repository{reference: parsed, login: authn.Anonymous, transport: tlsOnly{c.transport, c.PlainHTTP}}
	if login == "" {
		return r, nil
	}
	user, password, found := strings.Cut(strings.TrimSpace(strings.TrimPrefix(login, "\uFEFF")), ":")
	if !found {
		return nil, &spec.Cause{Code: spec.CauseBadInput, Evidence: "the secret that image_login names is not USER:PASSWORD",
			Advice: "Store it again with `ringside secret set`, with a colon between the user and the password or token."}
	}
	r.login = &authn.Basic{Username: user, Password: password}
	return r, nil
}

func (r *repository) name() string { return r.reference.Context().Name() }

func (r *repository) at(digest string) name.Digest { return r.reference.Context().Digest(digest) }

func (r *repository) options(ctx context.Context) []remote.Option {
	return []remote.Option{
		remote.WithContext(ctx), remote.WithAuth(r.login), remote.WithTransport(r.transport), remote.WithUserAgent("ringside"),
		remote.WithPlatform(v1.Platform{OS: "linux", Architecture: runtime.GOARCH}),
	}
}

// check asks whether the login may have a digest. Registries do not count such a request against their limits on pulls.
func (r *repository) check(ctx context.Context, digest string) error {
	_, err := remote.Head(r.at(digest), r.options(ctx)...)
	if err != nil && statusOf(err) != 0 { // Only the answer to a GET says why, and some registries take no other.
		_, err = remote.Get(r.at(digest), r.options(ctx)...)
	}
	return err
}

// tlsOnly keeps logins off the wire. Left alone, the library falls back to plain HTTP for any private address.
type tlsOnly struct {
	next   http.RoundTripper
	except []string
}

func (t tlsOnly) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.URL.Scheme != "https" && !allowsPlainHTTP(t.except, request.URL.Host) {
		return nil, fmt.Errorf("the worker uses plain HTTP only with --insecure-registry %s", request.URL.Host)
	}
	return t.next.RoundTrip(request)
}

func allowsPlainHTTP(allowed []string, hostPort string) bool {
	host, _, err := net.SplitHostPort(hostPort)
	if err != nil {
		host = hostPort
	}
	address, _ := netip.ParseAddr(host) // a name is not a loopback address
	return host == "localhost" || address.IsLoopback() || slices.Contains(allowed, hostPort)
}

func newTransport() *http.Transport {
	dialer := &net.Dialer{Timeout: dialTimeout}
	return &http.Transport{
		Proxy: http.ProxyFromEnvironment, TLSHandshakeTimeout: dialTimeout, IdleConnTimeout: 30 * time.Second,
		DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := dialer.DialContext(ctx, network, address)
			if err != nil {
				return nil, err
			}
			return impatientConn{conn}, nil
		},
	}
}

// impatientConn fails a read that gets nothing for maxSilence.
type impatientConn struct{ net.Conn }

func (c impatientConn) Read(buffer []byte) (int, error) {
	if err := c.SetReadDeadline(time.Now().Add(maxSilence)); err != nil {
		return 0, err
	}
	return c.Conn.Read(buffer)
}
