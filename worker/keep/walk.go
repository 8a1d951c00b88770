package keep

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"

	"github.com/go-git/go-git/v5/plumbing/format/gitignore"
)

// Caches are made again when they are missing, so they are kept only if a pattern names them.
var (
	cacheFolders = []string{"__pycache__", ".cache", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".triton", ".nv", "kernel_meta"}
	cacheMarkers = []string{"CACHEDIR.TAG", "pyvenv.cfg"}
)

const cacheSuffix = ".pyc"

// filter picks the files of a work folder that are kept. A nil one picks all.
type filter struct {
	wanted  []string // the patterns that are not negations
	matcher gitignore.Matcher
	// inUse says that ranks still run in the folder.
	inUse bool
}

func newFilter(patterns []string) *filter {
	f := &filter{wanted: slices.DeleteFunc(slices.Clone(patterns), func(p string) bool { return strings.HasPrefix(p, "!") })}
	if len(f.wanted) == 0 {
		patterns = slices.Concat([]string{"*"}, patterns)
	}
	var parsed []gitignore.Pattern
	for _, pattern := range patterns {
		if rest, is := strings.CutPrefix(pattern, "./"); is {
			pattern = "/" + rest
		} else if rest, is := strings.CutPrefix(pattern, "!./"); is {
			pattern = "!/" + rest
		}
		if pattern == "." || pattern == "/" {
			pattern = "*"
		}
		parsed = append(parsed, gitignore.ParsePattern(pattern, nil))
	}
	f.matcher = gitignore.NewMatcher(parsed)
	return f
}

// mayUnlock reports whether a folder's permissions may be changed to read it.
func (f *filter) mayUnlock() bool { return f == nil || !f.inUse }

func (f *filter) names(text string) bool {
	return slices.ContainsFunc(f.wanted, func(pattern string) bool { return strings.Contains(pattern, text) })
}

func (f *filter) keeps(name string) bool {
	if f == nil {
		return true
	}
	if strings.HasSuffix(name, cacheSuffix) && !f.names(cacheSuffix) {
		return false
	}
	return f.matcher.Match(strings.Split(name, "/"), false)
}

func (f *filter) enters(root *os.Root, folder string) bool {
	if f == nil || f.names(path.Base(folder)) {
		return true
	}
	marked := slices.ContainsFunc(cacheMarkers, func(marker string) bool {
		_, err := root.Lstat(path.Join(folder, marker))
		return err == nil
	})
	return !marked && !slices.Contains(cacheFolders, path.Base(folder))
}

// walk visits the files and links beneath a folder. It goes on past a folder that cannot be read, and returns that error at the end.
func walk(root *os.Root, folder string, f *filter, visit func(name string, info fs.FileInfo)) error {
	entries, err := readFolder(root, folder)
	for _, info := range entries {
		name := path.Join(folder, info.Name())
		switch {
		case info.IsDir() && f.enters(root, name):
			if info.Mode()&0o700 != 0o700 && f.mayUnlock() {
				_ = root.Chmod(name, info.Mode().Perm()|0o700) // if this fails and matters, so does the read
			}
			err = cmp.Or(err, walk(root, name, f, visit))
		case (info.Mode().IsRegular() || isLink(info)) && f.keeps(name):
			visit(name, info)
		}
	}
	return err
}

func readFolder(root *os.Root, name string) ([]fs.FileInfo, error) {
	folder, err := openFolder(root, name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	return folder.Readdir(0)
}

// openFolder does not block if a pipe has taken the folder's place.
func openFolder(root *os.Root, name string) (*os.File, error) {
	return root.OpenFile(name, os.O_RDONLY|syscall.O_DIRECTORY, 0)
}
