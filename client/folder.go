package client

import (
	"archive/tar"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/format/gitignore"

	"ringside/spec"
)

// packer writes a folder as a tar.gz that depends only on names, contents and
// execute bits, so that the same code is the same blob.
type packer struct {
	entries *tar.Writer
	code    bool // whether it leaves out what git would
	bytes   int64
	count   int
}

func packFolder(w io.Writer, dir string, code bool) error {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return err
	}
	zipped, _ := gzip.NewWriterLevel(w, gzip.BestSpeed) // the level is valid
	p := &packer{entries: tar.NewWriter(zipped), code: code}
	if err := p.add(dir, "", inheritedPatterns(dir)); err != nil {
		return err
	}
	return errors.Join(p.entries.Close(), zipped.Close())
}

func split(path string) []string { return strings.Split(filepath.ToSlash(path), "/") }

// inheritedPatterns has those that the repository around a folder sets above it. If they
// ignore the folder itself, its user has asked for it all the same, and they are dropped.
func inheritedPatterns(dir string) []gitignore.Pattern {
	var patterns []gitignore.Pattern
	for above := dir; above != filepath.Dir(above); above = filepath.Dir(above) {
		if above != dir {
			patterns = append(readPatterns(above, ".gitignore"), patterns...)
		}
		if _, err := os.Lstat(filepath.Join(above, ".git")); err == nil {
			if patterns = append(readPatterns(above, ".git/info/exclude"), patterns...); !gitignore.NewMatcher(patterns).Match(split(dir), true) {
				return patterns
			}
			break
		}
	}
	return nil
}

func readPatterns(dir, name string) (patterns []gitignore.Pattern) {
	text, _ := os.ReadFile(filepath.Join(dir, name)) // most folders have none
	for line := range strings.Lines(strings.TrimPrefix(string(text), "\uFEFF")) {
		if line = strings.TrimRight(line, "\r\n"); strings.TrimSpace(line) != "" && line[0] != '#' {
			patterns = append(patterns, gitignore.ParsePattern(line, split(dir)))
		}
	}
	return patterns
}

// add packs what is in dir, under names that start with prefix.
func (p *packer) add(dir, prefix string, patterns []gitignore.Pattern) error {
	entries, err := os.ReadDir(dir)
	patterns = slices.Concat(patterns, readPatterns(dir, ".gitignore"))
	for i := 0; i < len(entries) && err == nil; i++ {
		entry := entries[i]
		path, name := filepath.Join(dir, entry.Name()), prefix+entry.Name()
		if p.code && (entry.Name() == ".git" || gitignore.NewMatcher(patterns).Match(split(path), entry.IsDir())) {
			continue
		}
		if err = p.addEntry(path, name); err == nil && entry.IsDir() {
			err = p.add(path, name+"/", patterns)
		}
	}
	return err
}

func (p *packer) addEntry(path, name string) error {
	info, err := os.Lstat(path)
	if err != nil {
		return err
	}
	if target, err := os.Stat(path); !p.code && err == nil && target.Mode().IsRegular() { // data is often links into a cache
		info = target
	}
	header := &tar.Header{Name: name, Mode: 0o644}
	if info.Mode()&0o100 != 0 {
		header.Mode = 0o755
	}
	switch info.Mode().Type() {
	case 0:
		header.Size = info.Size()
	case fs.ModeDir:
		header.Typeflag = tar.TypeDir
	case fs.ModeSymlink:
		header.Typeflag = tar.TypeSymlink
		if header.Linkname, err = os.Readlink(path); err != nil {
			return err
		}
	default:
		return nil // a socket or a pipe means nothing on another machine
	}
	if p.bytes, p.count = p.bytes+header.Size, p.count+1; p.bytes > spec.MaxFolderBytes || p.count > spec.MaxFolderEntries {
		return fmt.Errorf("at %s it passes the limit of %viB or %d entries; list data in .gitignore, and keep it on shared storage",
			name, spec.Size(spec.MaxFolderBytes), spec.MaxFolderEntries)
	}
	if err := p.entries.WriteHeader(header); err != nil || header.Size == 0 {
		return err
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	if _, err := io.CopyN(p.entries, file, header.Size); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}
