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
	"strings"

	"ringside/internal/ignore"
	"ringside/spec"
)

// packer writes a folder as a tar.gz that depends only on names, contents and
// execute bits, so that the same code is the same blob.
type packer struct {
	entries   *tar.Writer
	dir       string
	isWorkdir bool // and so is code, which goes without what git ignores
	bytes     int64
	count     int
}

// maxRulesBytes is well within what a tar reader takes of a header.
const maxRulesBytes = 256 << 10

func packFolder(w io.Writer, dir string, isWorkdir bool) error {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return err
	}
	zipped, _ := gzip.NewWriterLevel(w, gzip.BestSpeed) // It fails only for an invalid level.
	p := &packer{entries: tar.NewWriter(zipped), dir: dir, isWorkdir: isWorkdir}
	rules := ignore.Inherited(dir)
	// With these and the folder's own .gitignore files, a worker can say why a path is missing.
	if encoded := rules.Encode(); isWorkdir && len(rules.Lines) > 0 && len(encoded) <= maxRulesBytes {
		header := &tar.Header{Typeflag: tar.TypeXGlobalHeader, PAXRecords: map[string]string{ignore.Record: encoded}}
		if err := p.entries.WriteHeader(header); err != nil {
			return err
		}
	}
	if err := p.add(".", rules); err != nil {
		return err
	}
	return errors.Join(p.entries.Close(), zipped.Close())
}

// add packs what is in one folder of the upload.
func (p *packer) add(folder string, rules ignore.Rules) error {
	entries, err := os.ReadDir(filepath.Join(p.dir, folder))
	if err != nil {
		return err
	}
	rules = rules.Enter(os.DirFS(p.dir), folder)
	for _, entry := range entries {
		name := filepath.Join(folder, entry.Name())
		if strings.HasPrefix(entry.Name(), spec.MarkerPrefix) {
			continue // another submission's, which is about to go
		}
		if p.isWorkdir && (entry.Name() == ".git" || rules.Match(name, entry.IsDir()) != "") {
			continue
		}
		if err := p.addEntry(filepath.Join(p.dir, name), name); err != nil {
			return err
		}
		if !entry.IsDir() {
			continue
		}
		if err := p.add(name, rules); err != nil {
			return err
		}
	}
	return nil
}

func (p *packer) addEntry(path, name string) error {
	info, err := os.Lstat(path)
	if err != nil {
		return err
	}
	// A folder of data often holds links into a cache, so it takes the files that they point to.
	if !p.isWorkdir {
		if target, err := os.Stat(path); err == nil && target.Mode().IsRegular() {
			info = target
		}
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
		header.Linkname, err = os.Readlink(path)
		if err != nil {
			return err
		}
	default:
		return nil // A socket or a pipe is of no use on another machine.
	}
	p.bytes += header.Size
	p.count++
	if p.bytes > spec.MaxFolderBytes || p.count > spec.MaxFolderEntries {
		return fmt.Errorf("at %s it passes the limit of %viB or %d entries; list data in .gitignore, and keep it on shared storage",
			name, spec.Size(spec.MaxFolderBytes), spec.MaxFolderEntries)
	}
	if err := p.entries.WriteHeader(header); err != nil {
		return err
	}
	if header.Size == 0 {
		return nil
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
