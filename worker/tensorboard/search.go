package tensorboard

import (
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"ringside/formats/tfevents"
)

// Bounds on one search. Its work is counted in entries listed, and opening a folder counts as folderWork of them.
const (
	maxDepth   = 10
	folderWork = 50
	// likelyWork is for folders that have changed during the attempt, or are named like logs.
	likelyWork = 300_000
	// Any other folder matters only if one below it has changed. The work for those grows with the time that the attempt has lasted.
	leastOtherWork     = 2_000
	otherWorkPerSecond = 10_000
	mostOtherWork      = 100_000

	// Only so many entries are listed of a changed folder, and of another.
	changedEntries   = 50_000
	unchangedEntries = 1_000
	// crowd is more subfolders than a folder of code or logs mostly has. Such a folder is probably a data set.
	crowd = 100
)

var (
	// checkoutMarks are found at the top of what git or Hugging Face's hub has downloaded.
	checkoutMarks = []string{".git", ".gitattributes"}
	logWords      = []string{"log", "run", "tb", "tensorboard", "summar", "out", "exp", "result"}
)

// candidate is a file with an event file's name, or a folder on the way to one.
type candidate struct {
	top  *Folder
	path string
	// relative starts at the top folder's name.
	relative string
	// inCheckout says that it may have been downloaded, as the logs in a model's repository are.
	inCheckout bool
	depth      int
}

func (c candidate) child(name string) candidate {
	c.path = filepath.Join(c.path, name)
	c.relative = path.Join(c.relative, name)
	c.depth++
	return c
}

// searcher visits folders breadth first, and the likeliest kind first.
type searcher struct {
	cutoff                 func(path string) time.Time
	likely, other, crowded []candidate
	found                  []candidate
}

// search lists the event files that may be new, at a cost that is bounded whatever the folders hold.
// It follows no link below the top folders. A folder that last changed before its cutoff has no new file.
func search(folders []Folder, cutoff func(path string) time.Time, elapsed time.Duration) []candidate {
	s := &searcher{cutoff: cutoff}
	for i, folder := range folders {
		s.likely = append(s.likely, candidate{top: &folders[i], path: folder.Path, relative: folder.Name})
	}
	likelyLeft := likelyWork
	otherLeft := min(leastOtherWork+int(elapsed.Seconds()*otherWorkPerSecond), mostOtherWork)
	for {
		switch {
		case len(s.likely) > 0 && likelyLeft > 0:
			likelyLeft -= s.visit(pop(&s.likely))
		case len(s.other) > 0 && otherLeft > 0:
			otherLeft -= s.visit(pop(&s.other))
		case len(s.crowded) > 0 && otherLeft > 0:
			otherLeft -= s.visit(pop(&s.crowded))
		default:
			return s.found
		}
	}
}

func pop(queue *[]candidate) candidate {
	first := (*queue)[0]
	*queue = (*queue)[1:]
	return first
}

// visit lists one folder, and returns the work that it took.
func (s *searcher) visit(folder candidate) int {
	entries, changed := s.list(folder)
	work := folderWork + len(entries)
	if slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return slices.Contains(checkoutMarks, entry.Name()) }) {
		folder.inCheckout = true
	}
	var subfolders []fs.DirEntry
	for _, entry := range entries {
		name := entry.Name()
		switch {
		case entry.Type().IsRegular() && changed && tfevents.IsFileName(name):
			s.found = append(s.found, folder.child(name))
		case entry.IsDir() && folder.depth < maxDepth && tfevents.MayHaveFiles(name):
			subfolders = append(subfolders, entry)
		}
	}
	crowded := len(subfolders) > crowd
	for _, entry := range subfolders {
		child := folder.child(entry.Name())
		switch {
		case crowded && !changed:
			s.crowded = append(s.crowded, child)
		case !crowded && isNamedLikeLogs(entry.Name()), s.hasChanged(child):
			s.likely = append(s.likely, child)
		case crowded:
			s.crowded = append(s.crowded, child)
		default:
			s.other = append(s.other, child)
		}
	}
	return work
}

// list gives nothing for a folder that cannot be read. Ranks could not have written to it either.
func (s *searcher) list(folder candidate) (entries []fs.DirEntry, changed bool) {
	opened, err := os.OpenFile(folder.path, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return nil, false
	}
	defer opened.Close()
	info, err := opened.Stat()
	if err != nil {
		return nil, false
	}
	changed = !info.ModTime().Before(s.cutoff(folder.path))
	limit := unchangedEntries
	if changed {
		limit = changedEntries
	}
	entries, _ = opened.ReadDir(limit) // What was listed before an error still counts.
	slices.SortFunc(entries, func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
	return entries, changed
}

func (s *searcher) hasChanged(folder candidate) bool {
	info, err := os.Lstat(folder.path)
	return err == nil && !info.ModTime().Before(s.cutoff(folder.path))
}

func isNamedLikeLogs(name string) bool {
	name = strings.ToLower(name)
	return slices.ContainsFunc(logWords, func(word string) bool { return strings.Contains(name, word) })
}
