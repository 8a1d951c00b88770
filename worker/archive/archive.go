// Package archive unpacks uploaded folders.
package archive

import (
	"archive/tar"
	"bufio"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"ringside/spec"
)

// backdating is subtracted from each file's time, so that any later write changes it, however coarse the file system's clock.
const backdating = 2 * time.Second

// Limits bounds what one archive unpacks to.
type Limits struct {
	Bytes   int64
	Entries int
}

// Is reports whether a file starts as a tar.gz does.
func Is(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	_, err = gzip.NewReader(file)
	return err == nil
}

// Record is a value in the global PAX header that a tar.gz starts with, or empty.
func Record(path, key string) string {
	file, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer file.Close()
	unzipped, err := gzip.NewReader(file)
	if err != nil {
		return ""
	}
	header, err := tar.NewReader(unzipped).Next()
	if err != nil {
		return ""
	}
	return header.PAXRecords[key]
}

// Unpack fills the folder dir from a tar.gz, and skips the names in present.
// Nothing is written outside dir, by any name or through any link.
func Unpack(ctx context.Context, path, dir string, limits Limits, present map[string]bool) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	unzipped, err := gzip.NewReader(bufio.NewReaderSize(file, 1<<16))
	if err != nil {
		return fmt.Errorf("it is not a tar.gz: %w", err)
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	entries := tar.NewReader(unzipped)
	left := limits
	for ctx.Err() == nil {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return fmt.Errorf("it is damaged, or not a tar.gz: %w", err)
		}
		left.Entries--
		if left.Entries < 0 || header.Size > left.Bytes {
			return fmt.Errorf("it unpacks to more than %viB or %d entries", spec.Size(limits.Bytes), limits.Entries)
		}
		left.Bytes -= max(header.Size, 0)
		if present[filepath.Clean(header.Name)] {
			continue
		}
		if err := place(root, header, entries); err != nil {
			return fmt.Errorf("%.200q: %w", header.Name, err)
		}
	}
	return ctx.Err()
}

func place(root *os.Root, header *tar.Header, content io.Reader) error {
	name := filepath.Clean(header.Name)
	switch {
	case header.Typeflag == tar.TypeXGlobalHeader: // as git archive writes
		return nil
	case !filepath.IsLocal(name):
		return errors.New("the name leads outside the folder")
	case header.Typeflag == tar.TypeDir:
		return root.MkdirAll(name, 0o755)
	}
	if err := root.MkdirAll(filepath.Dir(name), 0o755); err != nil {
		return err
	}
	_ = root.Remove(name) // of two entries with one name the later counts
	switch header.Typeflag {
	case tar.TypeSymlink:
		return root.Symlink(header.Linkname, name)
	case tar.TypeLink:
		return root.Link(header.Linkname, name)
	case tar.TypeReg, tar.TypeGNUSparse:
		file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, fs.FileMode(header.Mode)&0o755|0o600)
		if err != nil {
			return err
		}
		_, err = io.Copy(file, content)
		return errors.Join(err, file.Close(), root.Chtimes(name, time.Time{}, time.Now().Add(-backdating)))
	}
	return errors.New("it is neither a file, a folder nor a link")
}
