// Package client is the Go client of Ringside's API. An error that the server
// sent is a [*spec.Problem].
package client

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"ringside/spec"
)

// DefaultServer is where `ringside up` and `ringside server` listen unless told otherwise.
const DefaultServer = "http://127.0.0.1:7464"

// Config says which server to call, and as whom.
type Config struct {
	Server string // a URL, or HOST:PORT; default [DefaultServer]
	Token  string
	TLS    *tls.Config // nil for the system's roots
	// Patience is how long a stream, or [Client.Exec], goes on reconnecting to a server that has gone. Default: one minute.
	Patience time.Duration
	// Progress, if set, is called repeatedly while a file or folder is uploaded.
	Progress func(path string, sent, size int64)
}

// Client calls one server. It may be used from any goroutine.
type Client struct {
	config Config
	base   *url.URL
	http   *http.Client
}

const dialTimeout = 10 * time.Second

// New checks the configuration. It does not call the server.
func New(config Config) (*Client, error) {
	address := strings.TrimSpace(cmp.Or(config.Server, DefaultServer))
	if !strings.Contains(address, "://") {
		address = "http://" + address
	}
	base, err := url.Parse(strings.TrimRight(address, "/"))
	if err != nil || base.Host == "" || (base.Scheme != "http" && base.Scheme != "https") {
		return nil, fmt.Errorf("%q is not a server's address; use one such as %s", config.Server, DefaultServer)
	}
	config.Token = strings.TrimSpace(config.Token)
	config.Patience = cmp.Or(config.Patience, time.Minute)
	transport := &http.Transport{
		Proxy:                 http.ProxyFromEnvironment,
		DialContext:           (&net.Dialer{Timeout: dialTimeout}).DialContext,
		TLSClientConfig:       config.TLS,
		TLSHandshakeTimeout:   dialTimeout,
		ResponseHeaderTimeout: 2 * time.Minute,
		MaxIdleConnsPerHost:   16,
		IdleConnTimeout:       time.Minute,
	}
	return &Client{config: config, base: base, http: &http.Client{Transport: transport}}, nil
}

// Server is the server's URL.
func (c *Client) Server() string { return c.base.String() }

// Close closes the connections that are idle.
func (c *Client) Close() { c.http.CloseIdleConnections() }

// request is one call. Its path is below /api/v1, and already escaped.
type request struct {
	method, path string
	query        url.Values
	header       http.Header
	body         io.Reader
	size         int64 // of body, if net/http cannot tell
}

func (c *Client) url(path string, query url.Values) string {
	return strings.TrimSuffix(c.Server()+"/api/v1"+path+"?"+query.Encode(), "?")
}

func (c *Client) authorisation() http.Header {
	if c.config.Token == "" {
		return http.Header{}
	}
	return http.Header{"Authorization": {"Bearer " + c.config.Token}}
}

// open makes a call, and returns the body of a successful answer.
func (c *Client) open(ctx context.Context, r request) (io.ReadCloser, error) {
	response, err := c.do(ctx, r)
	if err != nil {
		return nil, err
	}
	return response.Body, nil
}

func (c *Client) do(ctx context.Context, r request) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, r.method, c.url(r.path, r.query), r.body)
	if err != nil {
		return nil, err
	}
	req.ContentLength = cmp.Or(r.size, req.ContentLength)
	req.Header = c.authorisation()
	maps.Copy(req.Header, r.header)
	response, err := c.http.Do(req)
	if err != nil {
		return nil, c.unreachable(err)
	}
	if response.StatusCode >= http.StatusMultipleChoices {
		defer response.Body.Close()
		return nil, c.problem(response)
	}
	return response, nil
}

// ErrUnreachable is wrapped by the error of a call that got no answer.
var ErrUnreachable = errors.New("cannot reach the server")

func (c *Client) unreachable(err error) error {
	if urlErr, ok := errors.AsType[*url.Error](err); ok {
		err = urlErr.Err
	}
	if errors.Is(err, context.Canceled) {
		return err
	}
	return fmt.Errorf("%w at %s: %w", ErrUnreachable, c.Server(), err)
}

// problem reads the error in a response. A proxy, or a program that is not Ringside, may have sent anything.
func (c *Client) problem(response *http.Response) *spec.Problem {
	problem := &spec.Problem{}
	err := json.NewDecoder(io.LimitReader(response.Body, 1<<20)).Decode(problem)
	if err != nil || problem.Detail == "" {
		problem = &spec.Problem{Title: http.StatusText(response.StatusCode),
			Detail: fmt.Sprintf("%s answered %s, and not in Ringside's words; check the address", c.Server(), response.Status)}
	}
	problem.Status = response.StatusCode
	return problem
}

// Status is the HTTP status of an error that the server sent, or 0 for any other.
func Status(err error) int {
	if problem, ok := errors.AsType[*spec.Problem](err); ok {
		return problem.Status
	}
	return 0
}

// call makes a call that answers with JSON.
func call[T any](ctx context.Context, c *Client, r request) (answer T, err error) {
	body, err := c.open(ctx, r)
	if err != nil {
		return answer, err
	}
	defer body.Close()
	data, err := io.ReadAll(body)
	if err != nil {
		return answer, c.unreachable(err)
	}
	if len(data) > 0 {
		if err := json.Unmarshal(data, &answer); err != nil {
			return answer, fmt.Errorf("read the answer of %s: %w", c.Server(), err)
		}
	}
	return answer, nil
}

func get[T any](ctx context.Context, c *Client, path string, query url.Values) (T, error) {
	return call[T](ctx, c, request{method: http.MethodGet, path: path, query: query})
}

func (c *Client) delete(ctx context.Context, path string) error {
	_, err := call[struct{}](ctx, c, request{method: http.MethodDelete, path: path})
	return err
}

func (c *Client) put(ctx context.Context, path string, value any) error {
	_, err := send[struct{}](ctx, c, http.MethodPut, path, nil, value)
	return err
}

func post[T any](ctx context.Context, c *Client, path string, header http.Header, value any) (T, error) {
	return send[T](ctx, c, http.MethodPost, path, header, value)
}

func send[T any](ctx context.Context, c *Client, method, path string, header http.Header, value any) (answer T, err error) {
	r := request{method: method, path: path, header: http.Header{"Content-Type": {"application/json"}}}
	maps.Copy(r.header, header)
	if value != nil {
		data, err := json.Marshal(value)
		if err != nil {
			return answer, err
		}
		r.body = bytes.NewReader(data)
	}
	return call[T](ctx, c, r)
}
