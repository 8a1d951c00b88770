package images

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"runtime"

	"github.com/cenkalti/backoff/v5"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"golang.org/x/sync/errgroup"

	"ringside/spec"
	"ringside/worker/datadir"
)

const (
	layersAtOnce = 4
	layerTries   = 4
)

// Converter makes a .sif of an OCI layout. It may write only to that file and in the folder scratch.
type Converter func(ctx context.Context, layout, sif, scratch string) error

// fetch adds an image to the cache. If the disk fills up, it evicts every idle image and tries once more.
func (c *Cache) fetch(ctx context.Context, key string, source *repository, digest string, progress *Progress) error {
	image, err := imageForThisNode(ctx, source, digest)
	if err != nil {
		return err
	}
	err = c.build(ctx, key, image, progress)
	if isFullDisk(err) && c.trimTo(0) {
		return c.build(ctx, key, image, progress)
	}
	return err
}

// imageForThisNode picks this node's architecture, if the digest is that of an index.
func imageForThisNode(ctx context.Context, source *repository, digest string) (v1.Image, error) {
	image, err := remote.Image(source.at(digest), source.options(ctx)...)
	if err != nil {
		return nil, err
	}
	config, err := image.ConfigFile()
	if err != nil {
		return nil, err
	}
	if config.OS != "linux" || config.Architecture != runtime.GOARCH {
		return nil, fmt.Errorf("it is for %.20s/%.20s, and this node is linux/%s", config.OS, config.Architecture, runtime.GOARCH)
	}
	return image, nil
}

func (c *Cache) build(ctx context.Context, key string, image v1.Image, progress *Progress) error {
	unfinished := filepath.Join(c.Dir, partialFolder)
	if err := os.MkdirAll(unfinished, 0o700); err != nil {
		return err
	}
	scratch, err := os.MkdirTemp(unfinished, "")
	if err != nil {
		return err
	}
	defer datadir.RemoveAll(scratch) //nolint:errcheck // the next worker tries again

	blobs := filepath.Join(scratch, "layout")
	if err := download(ctx, image, blobs, progress); err != nil {
		return err
	}
	progress.begin(spec.PullConverting, 0)
	entry := filepath.Join(scratch, "entry")
	if err := os.Mkdir(entry, 0o700); err != nil {
		return err
	}
	sif := filepath.Join(entry, imageFile)
	if err := c.Convert(ctx, blobs, sif, scratch); err != nil {
		return err
	}
	if err := seal(sif); err != nil {
		return err
	}
	return c.admit(entry, key)
}

// seal syncs the file, since one that a power cut left short would be taken as whole.
func seal(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(file.Chmod(0o444), file.Sync(), file.Close())
}

// admit moves a finished entry into the cache, in place of any that is left there.
func (c *Cache) admit(entry, key string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, err := os.Stat(c.path(key, imageFile)); err == nil {
		return nil // a pull that was being cancelled got there first
	}
	if err := os.RemoveAll(filepath.Join(c.Dir, key)); err != nil {
		return err
	}
	return os.Rename(entry, filepath.Join(c.Dir, key))
}

// download writes an image as an OCI layout. The library checks each blob against its digest.
func download(ctx context.Context, image v1.Image, dir string, progress *Progress) error {
	folder, err := layout.Write(dir, empty.Index)
	if err != nil {
		return err
	}
	manifest, err := image.Manifest()
	if err != nil {
		return err
	}
	layers := map[v1.Hash]bool{}
	var total int64
	for _, layer := range manifest.Layers {
		if !layers[layer.Digest] {
			total += layer.Size
		}
		layers[layer.Digest] = true
	}
	progress.begin(spec.PullDownloading, total)

	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(layersAtOnce)
	for digest := range layers {
		group.Go(func() error {
			return downloadLayer(ctx, image, digest, filepath.Join(dir, "blobs", digest.Algorithm, digest.Hex), progress)
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return writeManifest(folder, image)
}

// writeManifest adds all of an image but its layers. The library's AppendImage would ask the registry for each layer again.
func writeManifest(folder layout.Path, image v1.Image) error {
	for _, read := range []func() ([]byte, error){image.RawConfigFile, image.RawManifest} {
		content, err := read()
		if err != nil {
			return err
		}
		digest, _, err := v1.SHA256(bytes.NewReader(content))
		if err != nil {
			return err
		}
		if err := folder.WriteBlob(digest, io.NopCloser(bytes.NewReader(content))); err != nil {
			return err
		}
	}
	descriptor, err := partial.Descriptor(image)
	if err != nil {
		return err
	}
	return folder.AppendDescriptor(*descriptor)
}

// downloadLayer starts again after a connection breaks, but not after a refusal or a fault of the disk.
func downloadLayer(ctx context.Context, image v1.Image, digest v1.Hash, path string, progress *Progress) error {
	layer, err := image.LayerByDigest(digest)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	try := func() (int64, error) {
		written, err := copyLayer(ctx, layer, path, progress)
		if err == nil {
			return written, nil
		}
		progress.add(-written)
		status := statusOf(err)
		if errors.As(err, new(*fs.PathError)) || status != 0 && status < http.StatusInternalServerError && status != http.StatusTooManyRequests {
			return 0, backoff.Permanent(err)
		}
		return 0, brokenDownload{err}
	}
	_, err = backoff.Retry(ctx, try, backoff.WithMaxTries(layerTries), backoff.WithMaxElapsedTime(0))
	return err
}

func copyLayer(ctx context.Context, layer v1.Layer, path string, progress *Progress) (written int64, err error) {
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	content, err := layer.Compressed()
	if err != nil {
		return 0, err
	}
	defer content.Close()
	file, err := os.Create(path)
	if err != nil {
		return 0, err
	}
	written, err = io.Copy(counted{file, progress}, cancellable{ctx, content})
	return written, errors.Join(err, file.Close())
}

// cancellable stops a copy when its context ends.
type cancellable struct {
	ctx  context.Context
	from io.Reader
}

func (c cancellable) Read(buffer []byte) (int, error) {
	if err := c.ctx.Err(); err != nil {
		return 0, err
	}
	return c.from.Read(buffer)
}
