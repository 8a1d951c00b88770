package objects

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/minio/minio-go/v7/pkg/s3utils"
)

const (
	// requestTimeout bounds one put or read, or the deletion of one page of keys.
	requestTimeout = 30 * time.Second
	// keysPerPage is the most that S3 lists or deletes in one request.
	keysPerPage = 1000
	// idleConnections is enough that parallel reads do not keep opening new ones.
	idleConnections = 128
)

// bucket keeps objects in S3, or in a server that speaks its protocol.
type bucket struct {
	client   *minio.Client
	name     string
	prefix   string // empty, or ending in a slash
	location string
}

func openBucket(location *url.URL) (Store, error) {
	if location.User != nil {
		return nil, errors.New("takes no credentials in its URL; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
	}
	if err := s3utils.CheckValidBucketName(location.Host); err != nil {
		return nil, fmt.Errorf("names the bucket %q: %w; use s3://BUCKET/PREFIX, with ?endpoint=URL for a server other than AWS", location.Host, err)
	}
	options, err := url.ParseQuery(location.RawQuery)
	if err != nil {
		return nil, fmt.Errorf("has options that cannot be read: %w", err)
	}
	for name := range options {
		if name != "endpoint" && name != "region" && name != "credentials" {
			return nil, fmt.Errorf("has the unknown option %q; use endpoint, region or credentials", name)
		}
	}
	endpoint, err := findEndpoint(options.Get("endpoint"))
	if err != nil {
		return nil, err
	}
	keys, err := findCredentials(options.Get("credentials"))
	if err != nil {
		return nil, err
	}
	transport, err := minio.DefaultTransport(endpoint.Scheme == "https")
	if err != nil {
		return nil, err
	}
	transport.MaxIdleConnsPerHost = idleConnections
	client, err := minio.New(endpoint.Host, &minio.Options{
		Creds:     keys,
		Transport: transport,
		Secure:    endpoint.Scheme == "https",
		Region:    cmp.Or(options.Get("region"), os.Getenv("AWS_REGION"), os.Getenv("AWS_DEFAULT_REGION")),
		// Callers try again for as long as an outage lasts, so it should be reported soon.
		MaxRetries: 2,
	})
	if err != nil {
		return nil, fmt.Errorf("has an endpoint that cannot be used: %w", err)
	}

	b := &bucket{client: client, name: location.Host}
	if prefix := strings.Trim(location.Path, "/"); prefix != "" {
		b.prefix = prefix + "/"
	}
	shown := url.URL{Scheme: "s3", Host: b.name, Path: strings.TrimSuffix("/"+b.prefix, "/")}
	if endpoint.Host != awsHost {
		shown.RawQuery = "endpoint=" + endpoint.Scheme + "://" + endpoint.Host
	}
	b.location = shown.String()
	return b, nil
}

const awsHost = "s3.amazonaws.com"

func findEndpoint(given string) (*url.URL, error) {
	endpoint, err := url.Parse(cmp.Or(given, os.Getenv("AWS_ENDPOINT_URL_S3"), os.Getenv("AWS_ENDPOINT_URL"), "https://"+awsHost))
	isHTTP := err == nil && (endpoint.Scheme == "http" || endpoint.Scheme == "https")
	if !isHTTP || endpoint.Host == "" || endpoint.User != nil || strings.Trim(endpoint.Path, "/") != "" {
		return nil, errors.New("needs an endpoint of the form http://HOST:PORT or https://HOST, in ?endpoint= or AWS_ENDPOINT_URL")
	}
	return endpoint, nil
}

// findCredentials asks for the machine's role, which may mean its metadata service, only when told to.
func findCredentials(source string) (*credentials.Credentials, error) {
	if source == "role" {
		return credentials.NewIAM(""), nil
	}
	if source != "" {
		return nil, errors.New("takes only credentials=role; leave that out to use AWS_ACCESS_KEY_ID or ~/.aws/credentials")
	}
	keys := credentials.NewChainCredentials([]credentials.Provider{&credentials.EnvAWS{}, &credentials.FileAWSCredentials{}})
	found, err := keys.GetWithContext(nil)
	if err != nil || found.SignerType.IsAnonymous() {
		return nil, errors.New("found no credentials for S3; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, " +
			"or add ?credentials=role to use this machine's IAM role")
	}
	return keys, nil
}

func (b *bucket) String() string { return b.location }

// Prepare has nothing to do, since S3 has no folders.
func (b *bucket) Prepare(context.Context, string) error { return nil }

func (b *bucket) Put(ctx context.Context, key string, data []byte) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	// The MD5 has the server check the body, and costs less than signing it in pieces.
	options := minio.PutObjectOptions{DisableMultipart: true, SendContentMd5: true, DisableContentSha256: true}
	_, err := b.client.PutObject(ctx, b.name, b.prefix+key, bytes.NewReader(data), int64(len(data)), options)
	return err
}

func (b *bucket) Read(ctx context.Context, key string, offset, size int64) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	var options minio.GetObjectOptions
	if err := options.SetRange(offset, offset+size-1); err != nil {
		return nil, err
	}
	body, _, _, err := minio.Core{Client: b.client}.GetObject(ctx, b.name, b.prefix+key, options)
	switch code := minio.ToErrorResponse(err).Code; {
	case code == minio.NoSuchKey:
		return nil, ErrMissing
	case code == minio.InvalidRange: // the object ends before the offset
		return nil, nil
	case err != nil:
		return nil, err
	}
	defer body.Close()
	data := bytes.NewBuffer(make([]byte, 0, size+bytes.MinRead))
	if _, err := data.ReadFrom(io.LimitReader(body, size)); err != nil {
		return nil, err
	}
	return data.Bytes(), nil
}

func (b *bucket) Delete(ctx context.Context, keys []string) error {
	var single []string
	for _, key := range keys {
		if !strings.HasSuffix(key, "/") {
			single = append(single, b.prefix+key)
			continue
		}
		if err := b.deleteUnder(ctx, b.prefix+key); err != nil {
			return err
		}
	}
	return b.deleteNamed(ctx, single)
}

func (b *bucket) deleteUnder(ctx context.Context, prefix string) error {
	for {
		names, err := b.firstPage(ctx, prefix)
		if err != nil {
			return err
		}
		if err := b.deleteNamed(ctx, names); err != nil {
			return err
		}
		if len(names) < keysPerPage {
			return nil
		}
	}
}

func (b *bucket) firstPage(ctx context.Context, prefix string) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	var names []string
	for object := range b.client.ListObjectsIter(ctx, b.name, minio.ListObjectsOptions{Prefix: prefix, Recursive: true}) {
		if object.Err != nil {
			return nil, object.Err
		}
		names = append(names, object.Key)
		if len(names) == keysPerPage {
			break
		}
	}
	return names, ctx.Err() // a listing that is cancelled ends as if it were complete
}

func (b *bucket) deleteNamed(ctx context.Context, names []string) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	doomed := make(chan minio.ObjectInfo, len(names))
	for _, name := range names {
		doomed <- minio.ObjectInfo{Key: name}
	}
	close(doomed)
	// The channel has to be drained, or the client's goroutines never end.
	var first error
	for failure := range b.client.RemoveObjects(ctx, b.name, doomed, minio.RemoveObjectsOptions{}) {
		first = cmp.Or(first, failure.Err)
	}
	return cmp.Or(first, ctx.Err())
}
