package keep

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"ringside/spec"
	"ringside/wire"
)

// Server takes an allocation's files. Each call lasts until the server has answered.
type Server interface {
	Artifact(ctx context.Context, name string, content *io.SectionReader) error
	Keep(ctx context.Context, folder int, name string, info wire.FileInfo, content *io.SectionReader) error
	EndKeeping(ctx context.Context, end wire.KeptEnd) error
}

// Changes is what an allocation's ranks wrote. Upload them, hold the rest, and close them.
type Changes struct {
	plan    *Plan
	files   []*change
	sources []source
	// unread is the first error from scanning the folders. With one, some files may be missing.
	unread error
}

// source is a work folder, or RINGSIDE_ARTIFACTS if folder is nil.
type source struct {
	root   *os.Root
	folder *Folder
}

type change struct {
	source
	name string
	info fs.FileInfo
	// refusal is why it is not on the server.
	refusal error
}

// Changes finds the files to save.
func (p *Plan) Changes() *Changes {
	c := &Changes{plan: p}
	c.scan(p.Artifacts, nil, nil)
	picks := newFilter(p.Patterns)
	for i := range p.Folders {
		c.scan(p.Folders[i].Path, &p.Folders[i], picks)
	}
	c.applyLimits()
	return c
}

func (c *Changes) scan(dir string, folder *Folder, picks *filter) {
	if info, err := os.Lstat(dir); err != nil || !info.IsDir() {
		return // the ranks deleted it, or put a link to somewhere else in its place
	}
	if picks.mayUnlock() {
		_ = os.Chmod(dir, 0o700) // if this fails and matters, so does the open
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		c.unread = cmp.Or(c.unread, err)
		return
	}
	from := source{root, folder}
	c.sources = append(c.sources, from)
	err = walk(root, ".", picks, func(name string, info fs.FileInfo) {
		if folder == nil && isLink(info) {
			return // a link is not an artifact
		}
		if folder != nil && folder.Before[name] == stampOf(info) {
			return // the ranks did not change it
		}
		c.files = append(c.files, &change{source: from, name: name, info: info})
	})
	c.unread = cmp.Or(c.unread, err)
}

// applyLimits sorts the files, newest first, and refuses those that are past a limit.
func (c *Changes) applyLimits() {
	// If not all fit, the latest checkpoint is worth the most.
	slices.SortStableFunc(c.files, func(a, b *change) int {
		return cmp.Or(b.info.ModTime().Compare(a.info.ModTime()), strings.Compare(a.name, b.name))
	})
	bytes := c.plan.MaxBytes
	files := c.plan.MaxFiles
	overLimit := fmt.Errorf("this node uploads at most %s in %d files of its work folder", spec.Size(bytes>>20<<20), files)
	for _, file := range c.files {
		switch size := file.info.Size(); {
		case size > wire.MaxArtifactBytes:
			file.refusal = fmt.Errorf("its %d bytes are over the limit of %s", size, spec.Size(wire.MaxArtifactBytes))
		case file.folder == nil: // the other limits are only for work folders
		case size > bytes || files == 0:
			file.refusal = overLimit
		default:
			bytes -= size
			files--
		}
	}
}

// Upload sends what it can, until ctx ends.
func (c *Changes) Upload(ctx context.Context, server Server) {
	var group errgroup.Group
	group.SetLimit(transfers)
	for _, file := range c.files {
		if file.refusal == nil {
			group.Go(func() error {
				file.refusal = file.upload(ctx, server)
				return nil
			})
		}
	}
	_ = group.Wait() // each file has its own error
}

func (c *change) upload(ctx context.Context, server Server) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	content, err := c.open()
	if err != nil {
		return err
	}
	defer content.close()
	if c.folder == nil {
		return server.Artifact(ctx, c.name, content.SectionReader)
	}
	return server.Keep(ctx, c.folder.Number, c.name, c.describe(), content.SectionReader)
}

// portable makes a link's target relative if it lies in the work folder, whose path changes with each attempt.
func (c *change) portable(target string) string {
	if !filepath.IsAbs(target) {
		return target
	}
	// Ranks may know the folder by another path, through a link.
	for dir := filepath.Clean(target); dir != "/"; dir = filepath.Dir(dir) {
		if isSameFolder(dir, c.folder.Path) {
			relative, _ := filepath.Rel(filepath.Join(dir, filepath.Dir(c.name)), target) // both are absolute
			return relative
		}
	}
	return target
}

func isSameFolder(a, b string) bool {
	first, err := os.Stat(a)
	if err != nil {
		return false
	}
	second, err := os.Stat(b)
	return err == nil && os.SameFile(first, second)
}

// PassOn tells the server that later attempts may have the uploads. It does so even with none, or the attempt would count as partial.
func (c *Changes) PassOn(ctx context.Context, server Server) error {
	if len(c.plan.Folders) == 0 {
		return nil
	}
	end := wire.KeptEnd{Replaced: map[int][]string{}, Held: map[int][]wire.KeptFile{}}
	held := slices.DeleteFunc(slices.Clone(c.files), func(file *change) bool { return file.folder == nil || file.refusal == nil })
	for _, file := range held[:min(len(held), c.plan.MaxFiles)] {
		end.Held[file.folder.Number] = append(end.Held[file.folder.Number], wire.KeptFile{Name: file.name, FileInfo: wire.FileInfo{Modified: file.info.ModTime()}})
	}
	// An older checkpoint on the server stays while any part of a newer one is only on this node.
	if c.unread != nil || len(held) > 0 {
		return server.EndKeeping(ctx, end)
	}
	for _, from := range c.sources {
		if from.folder != nil && len(from.folder.Downloaded) > 0 {
			end.Replaced[from.folder.Number] = from.replaced(from.folder.Downloaded)
		}
	}
	return server.EndKeeping(ctx, end)
}

// replaced picks those of a work folder's files that the ranks changed or deleted.
func (s source) replaced(names []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		before, found := s.folder.Before[name]
		info, err := s.root.Lstat(name)
		unchanged := err == nil && stampOf(info) == before
		return !found || unchanged
	})
}

// Hold moves the files that were not uploaded into the run's held folder, and returns the reason for one of them.
// Set apart if the run has gone on without this attempt: later attempts then don't get these files.
// After an error, some files are still in their folders.
func (c *Changes) Hold(held *Held, apart bool) (reason string, err error) {
	held.mu.Lock()
	defer held.mu.Unlock()
	refused := slices.DeleteFunc(slices.Clone(c.files), func(file *change) bool { return file.refusal == nil })
	hadLinks := slices.ContainsFunc(c.plan.Folders, func(f Folder) bool { return len(f.Linked) > 0 })
	if len(refused) == 0 && !hadLinks {
		return "", c.unread
	}
	store, err := held.create(c.plan.RunKey, c.plan.Owner)
	if err != nil {
		return "", err
	}
	defer store.Close()
	if !apart && c.unread == nil {
		c.dropReplaced(store)
	}
	failure := c.unread
	for _, file := range refused {
		reason = cmp.Or(reason, fmt.Sprintf("%.200q: %.300v", file.name, file.refusal))
		err := carry(unix.Renameat, place{file.root, file.name}, place{store, c.heldName(file, apart)}, c.plan.Owner)
		if !errors.Is(err, fs.ErrNotExist) {
			failure = cmp.Or(failure, err)
		}
	}
	return reason, failure
}

// dropReplaced deletes the held files that the ranks have changed or deleted.
func (c *Changes) dropReplaced(store *os.Root) {
	for _, from := range c.sources {
		if from.folder == nil {
			continue
		}
		for _, name := range from.replaced(from.folder.Linked) {
			heldName := path.Join(from.folder.HeldAs, name)
			_, err := from.root.Lstat(name)
			missing := err != nil
			held, err := store.Lstat(heldName)
			heldChanged := err == nil && stampOf(held) != from.folder.Before[name]
			if missing && heldChanged {
				continue // an earlier worker moved the new version here
			}
			_ = store.Remove(heldName) // at worst it stays until the run is deleted
		}
	}
}

func (c *Changes) heldName(file *change, apart bool) string {
	attempt := fmt.Sprintf("attempt-%d", c.plan.Attempt)
	switch {
	case file.folder == nil:
		return path.Join(attempt, "artifacts", file.name)
	case apart:
		return path.Join(attempt, file.folder.HeldAs, file.name)
	}
	return path.Join(file.folder.HeldAs, file.name)
}

// Close closes the folders.
func (c *Changes) Close() {
	for _, from := range c.sources {
		from.root.Close()
	}
}
