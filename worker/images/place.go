package images

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"

	"github.com/google/go-containerregistry/pkg/v1/remote"

	"ringside/spec"
)

// Request asks for one image on behalf of one allocation.
type Request struct {
	// Image is as the spec has it.
	Image string
	// User owns the run. Login is USER:PASSWORD for the registry, or empty.
	User, Login string
	// Account is that of the ranks, which must be able to read a .sif. Nil is the worker's.
	Account *syscall.Credential
	// Pin proposes a digest, unless that is empty, and returns the one that holds for the run, if any.
	Pin func(ctx context.Context, digest string) (string, error)
	// Link is the path at which the image is to appear, on the cache's file system. Deleting it ends the image's use.
	Link     string
	Progress *Progress
}

// Place returns when the image is at the request's link. A failure that its user can act on is a [*spec.Cause].
func (c *Cache) Place(ctx context.Context, r *Request) error {
	image, err := spec.ParseImage(r.Image)
	if err != nil {
		return &spec.Cause{Code: spec.CauseBadInput, Evidence: "the image " + err.Error(), Advice: "Correct it, and submit the run again."}
	}
	if image.File != "" {
		return c.placeFile(ctx, r)
	}
	err = c.placeRemote(ctx, r, image)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return explain(r, err)
}

func (c *Cache) placeRemote(ctx context.Context, r *Request, image spec.Image) error {
	r.Progress.begin(spec.PullResolving, 0)
	source, err := c.openRepository(image, r.Login)
	if err != nil {
		return err
	}
	digest, err := pinnedDigest(ctx, r, source)
	if err != nil {
		return err
	}
	key := keyOf(source.name(), digest)

	// The registry is asked even for an image in the cache, since only it knows who may have that.
	err = source.check(ctx, digest)
	if isDenial(err) {
		_ = os.Remove(c.grantFile(key, r.User)) // there may be none
	}
	if err != nil && !c.wasGranted(key, r.User) {
		return fmt.Errorf("%s: %w", digest, err)
	}
	return c.obtain(ctx, key, r, func(ctx context.Context, progress *Progress) error {
		return c.fetch(ctx, key, source, digest, progress)
	})
}

// pinnedDigest resolves the tag only if no node has done so for the run.
func pinnedDigest(ctx context.Context, r *Request, source *repository) (string, error) {
	digest, err := r.Pin(ctx, "")
	if digest != "" || err != nil {
		return digest, err
	}
	found, err := remote.Get(source.reference, source.options(ctx)...)
	if err != nil {
		return "", err
	}
	return r.Pin(ctx, found.Digest.String())
}

// pull is one download, which goes on for as long as any request waits for it.
type pull struct {
	waiters  int
	cancel   context.CancelFunc
	progress Progress
	done     chan struct{}
	err      error // set before done is closed
}

// obtain links the cached image. If there is none, it starts fetch or joins the pull that is under way.
func (c *Cache) obtain(ctx context.Context, key string, r *Request, fetch func(context.Context, *Progress) error) error {
	p, err := c.linkOrJoin(ctx, key, r, fetch)
	if p == nil {
		return err
	}
	defer c.leave(key, p)
	r.Progress.follow(&p.progress)
	select {
	case <-p.done:
	case <-ctx.Done():
		return ctx.Err()
	}
	if p.err != nil {
		return p.err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.link(key, r)
}

// linkOrJoin returns no pull if the image was in the cache.
func (c *Cache) linkOrJoin(ctx context.Context, key string, r *Request, fetch func(context.Context, *Progress) error) (*pull, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.link(key, r); !errors.Is(err, os.ErrNotExist) {
		return nil, err
	}
	if p := c.pulls[key]; p != nil {
		p.waiters++
		return p, nil
	}
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	p := &pull{waiters: 1, cancel: cancel, done: make(chan struct{})}
	p.progress.begin(spec.PullResolving, 0)
	c.pulls[key] = p
	go func() { // the last to leave waits for it
		defer close(p.done)
		p.err = fetch(ctx, &p.progress)
	}()
	return p, nil
}

// leave ends a pull that nothing else waits for.
func (c *Cache) leave(key string, p *pull) {
	c.mu.Lock()
	p.waiters--
	last := p.waiters == 0
	if last {
		delete(c.pulls, key)
	}
	c.mu.Unlock()
	if !last {
		return
	}
	p.cancel()
	<-p.done
	c.Trim()
}
