package images

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"sync"
	"syscall"

	"ringside/spec"
	"ringside/worker/proc"
)

// A .sif has its magic after a first line of 32 bytes.
const (
	sifMagic       = "SIF_MAGIC"
	sifMagicOffset = 32
)

// placeFile links a .sif in place, once it is known to be the one that the run's other nodes and attempts use.
func (c *Cache) placeFile(ctx context.Context, r *Request) error {
	file, info, err := openSIF(r.Image, r.Account)
	if err != nil {
		return err
	}
	defer file.Close()
	r.Progress.begin(spec.PullReading, info.Size())
	digest, err := c.files.digest(ctx, file, info, r.Progress)
	if err != nil {
		return fmt.Errorf("read %s: %w", r.Image, err)
	}
	pinned, err := r.Pin(ctx, digest)
	if err != nil {
		return err
	}
	if pinned != digest {
		return &spec.Cause{Code: spec.CauseImageMismatch,
			Evidence: fmt.Sprintf("%s is %.19s here, but %.19s on another node or in an earlier attempt", r.Image, digest, pinned),
			Advice:   "Put the same file on every node, give each new build a new name, and submit the run again."}
	}
	return os.Symlink(r.Image, r.Link)
}

func openSIF(path string, account *syscall.Credential) (file *os.File, info fs.FileInfo, err error) {
	open := func() { file, err = os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0) }
	if err := proc.AsAccount(account, open); err != nil {
		return nil, nil, err
	}
	if err != nil {
		return nil, nil, &spec.Cause{Code: spec.CauseImageNotFound, Evidence: fmt.Sprintf("cannot open the image %s: %v", path, errors.Unwrap(err)),
			Advice: "Put it at that path on every node, where the ranks' account can read it."}
	}
	info, err = file.Stat()
	if err != nil || !info.Mode().IsRegular() || !hasSIFMagic(file) {
		file.Close()
		return nil, nil, &spec.Cause{Code: spec.CauseImageUnusable, Evidence: path + " is not a SIF file", Advice: "Make it with `apptainer build` or `apptainer pull`."}
	}
	return file, info, nil
}

func hasSIFMagic(file *os.File) bool {
	magic := make([]byte, len(sifMagic))
	_, err := file.ReadAt(magic, sifMagicOffset)
	return err == nil && string(magic) == sifMagic
}

// maxFileDigests bounds how many files are remembered.
const maxFileDigests = 256

// fileDigests reads each file once, for as long as it is unchanged.
type fileDigests struct {
	mu    sync.Mutex
	known map[string]fileDigest // by path
}

type fileDigest struct {
	info   fs.FileInfo
	digest string
}

func (f *fileDigests) digest(ctx context.Context, file *os.File, info fs.FileInfo, progress *Progress) (string, error) {
	f.mu.Lock()
	old, found := f.known[file.Name()]
	f.mu.Unlock()
	if found && os.SameFile(old.info, info) && old.info.Size() == info.Size() && old.info.ModTime().Equal(info.ModTime()) {
		return old.digest, nil
	}
	hash := sha256.New()
	if _, err := io.CopyBuffer(counted{hash, progress}, cancellable{ctx, file}, make([]byte, 1<<20)); err != nil {
		return "", err
	}
	digest := fmt.Sprintf("sha256:%x", hash.Sum(nil))

	f.mu.Lock()
	defer f.mu.Unlock()
	if f.known == nil || len(f.known) >= maxFileDigests {
		f.known = map[string]fileDigest{}
	}
	f.known[file.Name()] = fileDigest{info, digest}
	return digest, nil
}
