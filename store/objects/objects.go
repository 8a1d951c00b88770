// Package objects keeps bytes under keys, in a folder or in S3. It knows nothing
// of what they mean: the database has the index.
package objects

import (
	"context"
	"errors"
	"fmt"
	"net/url"
)

// ErrMissing means that the store answered, and does not have the bytes that were asked for.
var ErrMissing = errors.New("no such object")

// Store is a folder, or a prefix in a bucket. Keys are paths with slashes.
type Store interface {
	// Prepare makes a top-level folder. Put never does, so that it cannot fill an empty mount point.
	Prepare(ctx context.Context, folder string) error
	// Put stores an object whole or not at all, and returns once it is durable.
	Put(ctx context.Context, key string, data []byte) error
	// Read returns up to size bytes of an object, from offset on. size must be positive.
	Read(ctx context.Context, key string, offset, size int64) ([]byte, error)
	// Delete deletes objects. A key that ends in a slash stands for all under it. A missing one is no error.
	Delete(ctx context.Context, keys []string) error
	// String is the store's URL, which holds no secret.
	String() string
}

// Open reads a file:// or s3:// URL. It does not contact the store.
func Open(location string) (Store, error) {
	parsed, err := url.Parse(location)
	if err != nil {
		// The parser's own error would repeat the URL, which may hold a secret.
		return nil, fmt.Errorf("is not a URL: %w", errors.Unwrap(err))
	}
	if parsed.Fragment != "" {
		return nil, errors.New("has a #; write it as %23")
	}
	switch parsed.Scheme {
	case "file":
		return openFolder(parsed)
	case "s3":
		return openBucket(parsed)
	}
	return nil, errors.New("takes file:///DIR or s3://BUCKET/PREFIX")
}
